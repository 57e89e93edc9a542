//! Notification Center, through AppleScript.

pub const PROGRAM: &str = "osascript";
pub const ADVICE: &str = "allow notifications from Script Editor in System Settings";

/// The text is the script's arguments, and never part of it. `title` is canopy's own, and no option.
pub fn args(title: &str, body: &str) -> Vec<String> {
    let show = "display notification (item 2 of argv) with title (item 1 of argv)";
    ["-e", "on run argv", "-e", show, "-e", "end run", title, body].map(String::from).into()
}
