//! Keys, each with the time that it was read.

use std::io;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossterm::event::{
    self, Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

/// How often the reading thread checks whether it should stop.
const POLL_TIME: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Char(char),
    Ctrl(char),
    Alt(KeyCode),
    Plain(KeyCode),
    Paste(String),
    Mouse(Mouse),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mouse {
    Click { column: u16, row: u16 },
    Wheel { up: bool },
}

#[derive(Clone, Debug)]
pub struct Input {
    pub key: Key,
    pub at: Instant,
}

pub(super) struct Keyboard {
    inputs: mpsc::UnboundedReceiver<io::Result<Option<Input>>>,
    reader: Option<JoinHandle<()>>,
    interrupts: Signal,
    /// The key that SIGINT is delivered as.
    interrupt: Key,
}

impl Keyboard {
    /// Reads keys on a thread, since crossterm can spin forever on a terminal that has hung up.
    pub fn listen(interrupt: Key) -> io::Result<Self> {
        let interrupts = signal(SignalKind::interrupt())?;
        let (sender, inputs) = mpsc::unbounded_channel();
        let reader = std::thread::spawn(move || {
            while !sender.is_closed() {
                let Some(event) = event::poll(POLL_TIME)
                    .and_then(|ready| ready.then(event::read).transpose())
                    .transpose()
                else {
                    continue;
                };
                let failed = event.is_err();
                let input =
                    event.map(|event| key(event).map(|key| Input { key, at: Instant::now() }));
                if sender.send(input).is_err() || failed {
                    break;
                }
            }
        });
        Ok(Self { inputs, reader: Some(reader), interrupts, interrupt })
    }

    /// Returns once no more keys are being read, so that another program can have them.
    pub async fn stop(&mut self) {
        self.inputs.close();
        if let Some(reader) = self.reader.take() {
            let _ = tokio::task::spawn_blocking(|| reader.join()).await;
        }
    }

    /// Waits for input. Returns `None` for anything but a key, such as a change of size.
    pub async fn next(&mut self) -> io::Result<Option<Input>> {
        tokio::select! {
            input = self.inputs.recv() => input.unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into())),
            _ = self.interrupts.recv() => Ok(Some(Input { key: self.interrupt.clone(), at: Instant::now() })),
        }
    }
}

fn key(event: Event) -> Option<Key> {
    match event {
        Event::Paste(text) => Some(Key::Paste(text.replace("\r\n", "\n").replace('\r', "\n"))),
        Event::Key(KeyEvent { code, modifiers, .. }) => Some(match code {
            KeyCode::Char(c) if modifiers.contains(KeyModifiers::CONTROL) => Key::Ctrl(c),
            _ if modifiers.intersects(KeyModifiers::ALT | KeyModifiers::CONTROL) => Key::Alt(code),
            KeyCode::Char(c) => Key::Char(c),
            KeyCode::Enter if modifiers.contains(KeyModifiers::SHIFT) => Key::Alt(code),
            _ => Key::Plain(code),
        }),
        Event::Mouse(MouseEvent { kind, column, row, .. }) => Some(Key::Mouse(match kind {
            MouseEventKind::Down(MouseButton::Left) => Mouse::Click { column, row },
            MouseEventKind::ScrollUp => Mouse::Wheel { up: true },
            MouseEventKind::ScrollDown => Mouse::Wheel { up: false },
            _ => return None,
        })),
        _ => None,
    }
}
