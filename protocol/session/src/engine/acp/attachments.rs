//! The attachments that a prompt may hold. Every agent accepts text and links, but it must declare support
//! for images and embedded files.

use canopy_wire::acp::Content;
use canopy_wire::json;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Attachments {
    images: bool,
    files: bool,
}

impl Attachments {
    pub fn of(capabilities: &Value) -> Self {
        Self {
            images: capabilities["image"] == true,
            files: capabilities["embeddedContext"] == true,
        }
    }

    /// Names the kind of attachment that `block` is, if the agent cannot accept it in any form.
    pub fn lacks(self, block: &Content) -> Option<&'static str> {
        match block {
            Content::Image { .. } if !self.images => Some("images"),
            Content::Resource { resource } if !self.files && resource.text.is_none() => {
                Some("binary files")
            }
            _ => None,
        }
    }

    /// Converts `block` to a form that the agent accepts.
    pub fn fit(self, block: &Content) -> Value {
        let text = match block {
            _ if let Some(what) = self.lacks(block) => {
                format!("[An attachment was left out, since you take no {what}.]")
            }
            Content::Resource { resource }
                if !self.files
                    && let Some(text) = resource.as_context() =>
            {
                text
            }
            _ => return json::to_value(block),
        };
        json::to_value(&Content::text(text))
    }
}
