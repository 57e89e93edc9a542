//! Shows a long request's progress: as one changing line on a terminal, and as a few lines in a
//! log.

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use canopy_terminal::text::{Line, Tone};
use canopy_terminal::tty;

use crate::output;

const BETWEEN_LINES: Duration = Duration::from_secs(5);
const ERASE: &str = "\r\x1b[K";

/// The step that was shown last, and when.
static SHOWN: Mutex<Option<(String, Instant)>> = Mutex::new(None);

pub fn show(message: Option<&str>) {
    let mut shown = SHOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let columns = tty::size(io::stderr()).filter(|_| output::can_ask()).map(|size| size.0);
    let Some(message) = message else {
        if shown.take().is_some() && columns.is_some() {
            let _ = write!(io::stderr(), "{ERASE}");
        }
        return;
    };
    let step = message.split(' ').next().unwrap_or(message);
    match (columns, &*shown) {
        (Some(columns), _) => {
            let rows = Line::new(Tone::Dim, message).clipped().rows(columns.max(2) - 1);
            let _ =
                write!(io::stderr(), "{ERASE}{}", rows[0].paint(tty::wants_colour(&io::stderr())));
        }
        (None, Some((last, when))) if last == step && when.elapsed() < BETWEEN_LINES => return,
        (None, _) => output::note(message),
    }
    *shown = Some((step.into(), Instant::now()));
}
