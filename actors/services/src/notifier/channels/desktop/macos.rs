//! Desktop notifications on macOS, sent to Notification Center through AppleScript.

pub const PROGRAM: &str = "osascript";
pub const ADVICE: &str = "allow notifications from Script Editor in System Settings";

/// Builds the arguments for `osascript`. The text is passed as arguments to the script, never as
/// part of its source. `title` comes from canopy itself, so it never looks like an option.
pub fn args(title: &str, body: &str) -> Vec<String> {
    let show = "display notification (item 2 of argv) with title (item 1 of argv)";
    ["-e", "on run argv", "-e", show, "-e", "end run", title, body].map(String::from).into()
}
