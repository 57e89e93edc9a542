//! A QR code in text, two rows of modules to a line.

use anyhow::{Result, anyhow};
use qrcode::{Color, EcLevel, QrCode};

/// The blank border that the standard asks for.
const QUIET_ZONE: usize = 4;
/// Colours from the 256-colour cube, which themes leave alone.
const WHITE_ON_BLACK: &str = "\x1b[38;5;231;48;5;16m";
const RESET: &str = "\x1b[0m";

/// Draws the code with blocks for its light modules. A terminal is given both colours, so that its
/// theme cannot invert them.
pub fn draw(text: &str, for_terminal: bool) -> Result<String> {
    let code = QrCode::with_error_correction_level(text, EcLevel::L)
        .map_err(|error| anyhow!("public_url does not fit in a QR code: {error}"))?;
    let inner = |at: usize| at.checked_sub(QUIET_ZONE).filter(|at| *at < code.width());
    let is_light = |x, y| inner(x).zip(inner(y)).is_none_or(|at| code[at] == Color::Light);
    let cell = |x, y| match (is_light(x, y), is_light(x, y + 1)) {
        (true, true) => '█',
        (true, false) => '▀',
        (false, true) => '▄',
        (false, false) => ' ',
    };
    let (start, end) = if for_terminal { (WHITE_ON_BLACK, RESET) } else { ("", "") };
    let side = code.width() + 2 * QUIET_ZONE;
    let line = |y| format!("{start}{}{end}\n", (0..side).map(|x| cell(x, y)).collect::<String>());
    Ok((0..side).step_by(2).map(line).collect())
}
