//! A dialog or a picker on its own, outside a conversation.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use canopy_wire::Row;
use canopy_wire::choices::Answer;
use canopy_wire::event::Request;
use crossterm::event::KeyCode;
use uuid::Uuid;

use crate::text::{Line, Tone};
use crate::tty::{Key, Terminal};
use crate::widgets::{Dialog, Picker};

const REDRAW_TIME: Duration = Duration::from_millis(50);

/// One request, asked on stderr. Dropping it takes the dialog off the screen.
pub struct Popup {
    terminal: Terminal,
    dialog: Dialog,
}

impl Popup {
    pub fn open(request: Arc<Request>) -> io::Result<Self> {
        // Start a new line, since text that was piped through `tee` may have left the cursor in
        // mid-line.
        io::Write::write_all(&mut io::stderr(), b"\n")?;
        let mut terminal = Terminal::open(io::stderr())?;
        let dialog = Dialog::new(request);
        terminal.draw(dialog.details(), terminal.frame())?;
        Ok(Self { terminal, dialog })
    }

    pub fn request_id(&self) -> &str {
        self.dialog.request_id()
    }

    /// Waits for the person's answer. Returns `None` for Ctrl-C. Cancel safe.
    pub async fn answer(&mut self) -> io::Result<Option<Answer>> {
        loop {
            let mut frame = self.terminal.frame();
            self.dialog.draw(Instant::now(), &mut frame);
            self.terminal.draw(&[], frame)?;
            self.dialog.on_shown(Instant::now(), false);
            let Ok(input) = tokio::time::timeout(REDRAW_TIME, self.terminal.input()).await else {
                continue;
            };
            let Some(input) = input? else { continue };
            if input.key == Key::Ctrl('c') {
                return Ok(None);
            }
            if let Some(answer) = self.dialog.press(input) {
                let chosen = self
                    .dialog
                    .option_name(&answer)
                    .map(|name| Line::new(Tone::Dim, format!("• {name}")));
                self.terminal.draw(chosen.as_slice(), self.terminal.frame())?;
                return Ok(Some(answer));
            }
        }
    }
}

/// The session that the person chose, if any. `now` is in Unix seconds.
pub async fn pick(terminal: &mut Terminal, rows: &[Row], now: u64) -> io::Result<Option<Uuid>> {
    let mut picker = Picker::new(rows, now);
    loop {
        let mut frame = terminal.frame();
        picker.draw(&mut frame);
        terminal.draw(&[], frame)?;
        let chosen = match terminal.input().await?.map(|input| input.key) {
            Some(Key::Plain(KeyCode::Esc) | Key::Ctrl('c' | 'd')) => return Ok(None),
            key => key.and_then(|key| picker.press(key)),
        };
        if chosen.is_some() {
            return Ok(chosen);
        }
    }
}
