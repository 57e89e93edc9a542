//! Previews of the text that a request to write a file would replace.
//!
//! Claude's request has only the new text, so canopy holds it back and asks Claude for the old text. Asking
//! Claude works on an SSH host too, and keeps the fold free of I/O.

use std::path::Path;

use canopy_wire::acp::{Content, ToolContent};
use canopy_wire::event::Request;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Claude, control, owned};
use crate::engine::Signal;

/// The prefix of the id of canopy's `read_file` request. The id of Claude's request follows.
const ID: &str = "canopy-preview-";
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct HeldRequest {
    handle: String,
    request: Box<Request>,
}

impl Claude {
    /// Signals the request, now or once it has its preview.
    pub(super) fn ask_with_preview(
        &mut self,
        handle: &str,
        request: Request,
        out: &mut Vec<Signal>,
    ) {
        let handle = handle.to_owned();
        let request = Box::new(request);
        let path = request.tool_call.locations.first().filter(|_| request.tool_name == "Write");
        let Some((held, location)) = self.run.previews.as_mut().zip(path) else {
            return out.push(Signal::Asked { handle, request });
        };
        let read = json!({"subtype": "read_file", "path": location.path, "max_bytes": MOST_BYTES});
        self.run.auto_replies.push(control::request(&format!("{ID}{handle}"), read));
        held.push(HeldRequest { handle, request });
    }

    /// Adds the file's old text to the held request, and signals it. Ignores responses to other requests.
    pub(super) fn previewed(&mut self, id: &str, file: &Value, out: &mut Vec<Signal>) {
        let held = id.strip_prefix(ID).and_then(|handle| self.take_held_request(handle));
        let Some(HeldRequest { handle, mut request }) = held else { return };
        let content = &mut request.tool_call.content;
        let mut warning = None;
        for item in content.iter_mut() {
            let ToolContent::Diff { path, old_text, .. } = item else { continue };
            *old_text = owned(&file["contents"]);
            if file["truncated"] == true {
                warning =
                    Some("Only the first MiB of this file is shown. The rest is replaced too.");
            } else if file["contents"].is_null() && !Path::new(path).starts_with(self.folder()) {
                // Claude gives the same error for a missing file as for one that it may not read.
                warning = Some(
                    "If this file exists, all of it is replaced. It is outside the session's folder, so it cannot be shown.",
                );
            }
        }
        content.splice(..0, warning.map(|it| ToolContent::Content { content: Content::text(it) }));
        out.push(Signal::Asked { handle, request });
    }

    pub(super) fn take_held_request(&mut self, handle: &str) -> Option<HeldRequest> {
        self.run.previews.as_mut()?.extract_if(.., |held| held.handle == handle).next()
    }
}
