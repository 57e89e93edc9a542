//! libnotify's command.

pub const PROGRAM: &str = "notify-send";
pub const ADVICE: &str = "it comes with libnotify, and the daemon must run in a desktop session";

/// The program reads backslashes in a body as escapes, and the desktop then reads it as markup.
pub fn args(title: &str, body: &str) -> Vec<String> {
    let body =
        body.replace('\\', r"\\").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    vec!["--app-name=canopy".into(), "--".into(), title.into(), body]
}
