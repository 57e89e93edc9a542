//! The programs that a conversation hands the terminal to: the person's own editor, and a `!command`.

use std::io::{self, Write};

use tempfile::NamedTempFile;
use tokio::process::Command;

use super::state::State;
use crate::text::Tone;
use crate::tty::Screen;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Program {
    /// Edits the draft in `$VISUAL` or `$EDITOR`.
    Editor,
    /// Runs a shell command in the session's folder.
    Shell(String),
}

/// Runs the program that `state` has asked for, if any.
pub(crate) async fn run(state: &mut State, screen: &mut impl Screen) -> io::Result<()> {
    match state.program.take() {
        None => {}
        Some(Program::Shell(line)) => {
            let mut canopy = Command::new(canopy_client::invoked_path()?);
            canopy.args(["shell", &state.key.to_string(), &format!("--command={line}")]);
            screen.run_in_terminal(&mut canopy, true).await?;
        }
        Some(Program::Editor) => match edit(state.editor.text(), screen).await? {
            Ok(draft) => state.editor.set(draft),
            Err(why) => {
                state.transcript.note(Tone::Bad, &format!("the draft is as it was, because {why}"))
            }
        },
    }
    Ok(())
}

/// Returns the edited draft, or a message that says why editing failed. The outer error means that
/// the terminal itself failed.
async fn edit(draft: &str, screen: &mut impl Screen) -> io::Result<Result<String, String>> {
    let file = NamedTempFile::with_suffix(".md")
        .and_then(|mut file| file.write_all(draft.as_bytes()).map(|()| file));
    let file = match file {
        Ok(file) => file,
        Err(error) => return Ok(Err(format!("it cannot be saved for the editor: {error}"))),
    };
    // Run the editor through a shell, since `$VISUAL` and `$EDITOR` may hold arguments, as in `code
    // --wait`.
    let mut editor = Command::new("sh");
    editor.args(["-c", r#"eval "${VISUAL:-${EDITOR:-vi}}" '"$1"'"#, "sh"]).arg(file.path());
    if !screen.run_in_terminal(&mut editor, false).await? {
        return Ok(Err("the editor failed; check $VISUAL or $EDITOR".into()));
    }
    Ok(match std::fs::read(file.path()) {
        Ok(text) => {
            let text = String::from_utf8_lossy(&text).replace("\r\n", "\n");
            Ok(text.trim_start_matches('\u{feff}').trim_end().into())
        }
        Err(error) => Err(format!("the editor's file cannot be read: {error}")),
    })
}
