//! Desktop notifications on macOS. With `terminal-notifier`, a click opens the session. AppleScript is always
//! there, but a click on its notifications opens only Script Editor.

use std::path::Path;

use tracing::warn;

use super::{Failure, Notice, run};

pub async fn show(notice: &Notice) -> Result<(), Failure> {
    if let Some(program) = canopy_mac::find_program("terminal-notifier") {
        match by_terminal_notifier(&program, notice).await {
            Ok(()) => return Ok(()),
            Err(failure) => warn!("{}; meanwhile a click opens no session", failure.cause()),
        }
    }
    // The text is passed as arguments to the script, never as part of its source. The headline comes from canopy
    // itself, so it never looks like an option.
    let show = "display notification (item 2 of argv) with title (item 1 of argv)";
    let body = format!("{}\n{}", notice.private.title, notice.local_link);
    let args = ["-e", "on run argv", "-e", show, "-e", "end run", notice.headline, &body];
    run("osascript".as_ref(), &args, "allow notifications from Script Editor in System Settings")
        .await
}

async fn by_terminal_notifier(program: &Path, notice: &Notice) -> Result<(), Failure> {
    let subject = notice.subject();
    let message =
        Some(&notice.private.title).filter(|it| !it.trim().is_empty()).unwrap_or(&subject);
    // The program reads each value as a property list or an option, unless it begins with a
    // backslash, which it removes.
    let [title, message, group, link] =
        [notice.headline, message, &subject, &notice.local_link].map(|value| format!("\\{value}"));
    let args = ["-title", &title, "-message", &message, "-group", &group, "-open", &link];
    run(program, &args, "allow notifications from it in System Settings").await
}
