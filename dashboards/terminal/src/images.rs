//! The images that go with a prompt.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use canopy_wire::acp::Content;
use canopy_wire::limits::WIRE_LINE;

const EXTENSIONS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];

/// Returns `bytes` as an attachment, if they are an image in a format that models accept.
pub fn attachment(bytes: &[u8]) -> Option<Content> {
    let mime_type = match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        _ => return None,
    };
    Some(Content::Image { data: BASE64_STANDARD.encode(bytes), mime_type: mime_type.into() })
}

/// Reads the image at `path`. Returns `None` if there is none, as when the path is on another machine.
pub(crate) fn read(path: &Path) -> Option<Content> {
    if !path.is_file() {
        return None;
    }
    let file = File::open(path).ok()?;
    let mut bytes = Vec::new();
    // Read no more than one request can hold. An image that is cut off here is too large anyway,
    // and the daemon refuses it with a message.
    file.take(WIRE_LINE as u64).read_to_end(&mut bytes).ok()?;
    attachment(&bytes)
}

/// Returns the images that a paste names, if it holds nothing else. A terminal pastes the paths of the files that are
/// dropped on it, quoted as for a shell.
pub(crate) fn named_by(paste: &str) -> Vec<PathBuf> {
    let is_image = |path: &PathBuf| {
        let extension = path.extension().unwrap_or_default();
        path.is_absolute() && EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it))
    };
    let quoted = Vec::from_iter(shlex::split(paste).into_iter().flatten().map(PathBuf::from));
    let readings = [quoted, vec![paste.trim().into()]];
    readings
        .into_iter()
        .find(|paths| !paths.is_empty() && paths.iter().all(is_image))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paste_names_images_however_a_terminal_quotes_them() {
        for (paste, paths) in [
            (r"/a/my\ shot.PNG ", &["/a/my shot.PNG"][..]),
            ("'/a b.png' /c.jpg", &["/a b.png", "/c.jpg"]),
            ("/it's here.png\n", &["/it's here.png"]),
            ("look at /a.png", &[]),
            ("/a.txt", &[]),
        ] {
            assert_eq!(named_by(paste), Vec::from_iter(paths.iter().map(PathBuf::from)), "{paste}");
        }
    }
}
