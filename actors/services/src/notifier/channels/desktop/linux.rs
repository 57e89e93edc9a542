//! Desktop notifications on Linux, through libnotify's `notify-send`.

pub const PROGRAM: &str = "notify-send";
pub const ADVICE: &str = "it comes with libnotify, and the daemon must run in a desktop session";

/// Builds the arguments for `notify-send`. The body is escaped twice, because the program treats
/// backslashes as escapes and the desktop then treats the result as markup.
pub fn args(title: &str, body: &str) -> Vec<String> {
    let body =
        body.replace('\\', r"\\").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    vec!["--app-name=canopy".into(), "--".into(), title.into(), body]
}
