//! Encodes a prompt as a line for Claude.

use canopy_wire::acp::{Content, Resource};
use canopy_wire::{ErrorCode, Refusal};
use serde_json::{Value, json};
use uuid::Uuid;

const IMAGE_TYPES: &[&str] = &["image/png", "image/jpeg", "image/gif", "image/webp"];

/// Encodes a prompt. Claude expands `/command` and `@file` only in the last block, so the attachments go
/// first, and all typed text goes last as one block.
pub(super) fn encode(uuid: Uuid, content: &[Content]) -> Result<String, Refusal> {
    let is_attachment =
        |it: &&Content| matches!(it, Content::Image { .. } | Content::Resource { .. });
    let mut blocks =
        content.iter().filter(is_attachment).map(block).collect::<Result<Vec<_>, _>>()?;
    let typed = typed_text(content);
    let content = if blocks.is_empty() {
        json!(typed)
    } else {
        blocks.extend((!typed.trim().is_empty()).then(|| json!({"type": "text", "text": typed})));
        json!(blocks)
    };
    Ok(json!({"type": "user", "uuid": uuid, "message": {"role": "user", "content": content}})
        .to_string())
}

/// Joins the typed parts of a prompt. An editor sends a sentence that mentions a file as text, the file, and
/// more text, so a link takes the file's place in the sentence.
pub(super) fn typed_text(content: &[Content]) -> String {
    let last_text = content.iter().rposition(|it| it.as_text().is_some());
    let mut typed = String::new();
    for (place, piece) in content.iter().enumerate() {
        let is_within_text = !typed.is_empty() && Some(place) < last_text;
        let piece = match piece {
            Content::Text { text } => text.clone(),
            Content::ResourceLink { uri, name } => link(name, uri),
            Content::Resource { resource: Resource { uri, .. } } if is_within_text => {
                link(uri.rsplit('/').next().unwrap_or(uri), uri)
            }
            Content::Resource { .. } | Content::Image { .. } => continue,
        };
        let is_apart =
            typed.ends_with(char::is_whitespace) || piece.starts_with(char::is_whitespace);
        if !typed.is_empty() && !is_apart {
            typed.push(' ');
        }
        typed.push_str(&piece);
    }
    typed
}

fn link(name: &str, uri: &str) -> String {
    format!("[@{name}]({uri})")
}

pub(super) fn block(content: &Content) -> Result<Value, Refusal> {
    let text = |text: &str| json!({"type": "text", "text": text});
    let encoded = |mime_type: &str, data: &str| {
        let kind = match mime_type {
            "application/pdf" => "document",
            image if IMAGE_TYPES.contains(&image) => "image",
            other => {
                let message = format!(
                    "Claude cannot read `{other}`; attach text, PDF, PNG, JPEG, GIF or WebP"
                );
                return Err(ErrorCode::InvalidParams.because(message));
            }
        };
        Ok(
            json!({"type": kind, "source": {"type": "base64", "media_type": mime_type, "data": data}}),
        )
    };
    match content {
        Content::Text { text: said } => Ok(text(said)),
        Content::Image { data, mime_type } => encoded(mime_type, data),
        Content::ResourceLink { uri, name } => Ok(text(&link(name, uri))),
        Content::Resource { resource } if let Some(context) = resource.as_context() => {
            Ok(text(&context))
        }
        Content::Resource { resource: Resource { mime_type, blob, .. } } => encoded(
            mime_type.as_deref().unwrap_or("a file of no type"),
            blob.as_deref().unwrap_or_default(),
        ),
    }
}
