//! The part of the Agent Client Protocol's vocabulary (v1) that events are written in.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// A piece of a prompt, a reply or a tool's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Content {
    Text { text: String },
    Image { data: String, mime_type: String },
    ResourceLink { uri: String, name: String },
    Resource { resource: Resource },
}

impl Content {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into() }
    }

    /// The approximate number of bytes that this block takes in memory.
    pub fn size(&self) -> usize {
        let held = match self {
            Self::Text { text } => text.len(),
            Self::Image { data, mime_type } => data.len() + mime_type.len(),
            Self::ResourceLink { uri, name } => uri.len() + name.len(),
            Self::Resource { resource: Resource { uri, mime_type, text, blob } } => {
                [mime_type, text, blob].into_iter().flatten().chain([uri]).map(String::len).sum()
            }
        };
        size_of::<Self>() + held
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text { text } => Some(text),
            Self::Image { .. } | Self::ResourceLink { .. } | Self::Resource { .. } => None,
        }
    }
}

/// The text blocks of `content`, joined by newlines.
pub fn text_of(content: &[Content]) -> String {
    content.iter().filter_map(Content::as_text).collect::<Vec<_>>().join("\n")
}

/// A file that travels inside a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Resource {
    pub uri: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mime_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blob: Option<String>,
}

impl Resource {
    /// Formats a text file as part of a prompt, for an agent that accepts no files. `None` if it is not text.
    pub fn as_context(&self) -> Option<String> {
        Some(format!("<context ref={:?}>\n{}\n</context>", self.uri, self.text.as_ref()?))
    }
}

/// What changed in a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(tag = "sessionUpdate", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Update {
    UserMessageChunk(Chunk),
    AgentMessageChunk(Chunk),
    AgentThoughtChunk(Chunk),
    ToolCall(Box<ToolCall>),
    ToolCallUpdate(Box<ToolCall>),
    Plan {
        entries: Vec<PlanEntry>,
    },
    AvailableCommandsUpdate {
        available_commands: Vec<SlashCommand>,
    },
    CurrentModeUpdate {
        current_mode_id: String,
    },
    ConfigOptionUpdate {
        config_options: Vec<Value>,
    },
    SessionInfoUpdate {
        title: String,
    },
    /// Tokens in the context window, its size, and what the conversation has cost so far.
    UsageUpdate {
        used: u64,
        size: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        cost: Option<Cost>,
    },
    /// An update that this build has no type for, kept as it came.
    #[serde(untagged)]
    #[cfg_attr(test, ts(skip))]
    Other(Value),
    /// An update that is forwarded exactly as the agent wrote it. Clients read it as one of the other
    /// variants.
    #[serde(untagged, skip_deserializing)]
    #[cfg_attr(test, ts(skip))]
    Verbatim(Verbatim),
}

/// An update as raw JSON. Invariant: the JSON is valid, and can be sent within one line.
#[derive(Clone, Debug, PartialEq)]
pub struct Verbatim(pub String);

impl Serialize for Verbatim {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0)
            .map_err(serde::ser::Error::custom)?
            .serialize(out)
    }
}

impl Update {
    /// If this update begins or ends a tool call, returns the call's id, and `true` if it begins.
    pub fn tool_boundary(&self) -> Option<(&str, bool)> {
        let (id, is_new, status) = match self {
            Self::ToolCall(call) => (call.tool_call_id.as_str(), true, call.status),
            Self::ToolCallUpdate(call) => (call.tool_call_id.as_str(), false, call.status),
            Self::Other(raw) => (
                raw["toolCallId"].as_str()?,
                raw["sessionUpdate"] == "tool_call",
                ToolStatus::deserialize(&raw["status"]).ok(),
            ),
            _ => return None,
        };
        let ended = status.is_some_and(ToolStatus::is_final);
        (ended || is_new).then_some((id, !ended))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Chunk {
    pub content: Content,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    #[serde(rename = "_meta", default, skip_serializing_if = "Meta::is_empty")]
    #[cfg_attr(test, ts(as = "Option<_>"))]
    pub meta: Meta,
}

/// canopy's additions to an update.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Meta {
    /// The tool call that started the subagent which sent this update.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_tool_call_id: Option<String>,
}

impl Meta {
    pub fn is_empty(&self) -> bool {
        self.parent_tool_call_id.is_none()
    }
}

/// A tool call or, in an update, the fields of it that changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub tool_call_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<ToolKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<ToolStatus>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<_>"))]
    pub content: Vec<ToolContent>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<_>"))]
    pub locations: Vec<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub raw_input: Option<Value>,
    #[serde(rename = "_meta", default, skip_serializing_if = "Meta::is_empty")]
    #[cfg_attr(test, ts(as = "Option<_>"))]
    pub meta: Meta,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum ToolKind {
    Read,
    Edit,
    Delete,
    Move,
    Search,
    Execute,
    Think,
    Fetch,
    SwitchMode,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum ToolStatus {
    Pending,
    InProgress,
    Completed,
    Failed,
    /// The turn or the agent ended before the result came, so the tool may or may not have had its effect.
    /// ACP has no such status.
    Unknown,
}

impl ToolStatus {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Unknown)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum ToolContent {
    Content {
        content: Content,
    },
    /// `old_text` is null for a new file.
    Diff {
        path: String,
        old_text: Option<String>,
        new_text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Location {
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct PlanEntry {
    pub content: String,
    pub priority: String,
    pub status: PlanStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum PlanStatus {
    Pending,
    InProgress,
    Completed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct SlashCommand {
    pub name: String,
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<CommandInput>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct CommandInput {
    pub hint: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Cost {
    pub amount: f64,
    pub currency: String,
}

/// One way to answer a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct RequestOption {
    pub option_id: String,
    pub name: String,
    pub kind: OptionKind,
}

impl RequestOption {
    pub fn new(option_id: &str, name: impl Into<String>, kind: OptionKind) -> Self {
        Self { option_id: option_id.into(), name: name.into(), kind }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum OptionKind {
    AllowOnce,
    AllowAlways,
    RejectOnce,
    RejectAlways,
}

impl OptionKind {
    pub fn allows(self) -> bool {
        matches!(self, Self::AllowOnce | Self::AllowAlways)
    }
}

/// A mode, model or effort that a session can be set to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Selectable {
    pub value: String,
    pub name: String,
}
