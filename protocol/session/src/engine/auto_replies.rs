//! Lines that an engine sends by itself, one for each [`Input::AutoReply`](super::Input::AutoReply).

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct AutoReplies(VecDeque<String>);

impl AutoReplies {
    pub fn push(&mut self, line: String) {
        self.0.push_back(line);
    }

    pub fn extend(&mut self, lines: impl IntoIterator<Item = String>) {
        self.0.extend(lines);
    }

    /// The line that the next automatic reply sends, if there is one.
    pub fn due(&self) -> Vec<String> {
        self.0.front().cloned().into_iter().collect()
    }

    pub fn sent(&mut self) {
        self.0.pop_front();
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
