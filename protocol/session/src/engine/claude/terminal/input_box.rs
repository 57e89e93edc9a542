//! Tracks what may be in Claude's input box. Claude does not report that, so it is inferred from the keys that were
//! pressed.

use std::mem::take;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct InputBox {
    /// Whether a person may be writing a prompt.
    pub may_have_draft: bool,
    /// Whether Claude may have a draft set aside, which the next Ctrl-S would bring back.
    may_have_stash: bool,
    /// Whether a person has set a draft aside, which Claude puts back after their next prompt.
    person_has_stashed: bool,
    /// Whether canopy's last prompt stashed some text, which Claude has since put back in the box.
    may_have_leftovers: bool,
    /// Whether the last key was an Enter that came while Claude was idle.
    last_key_submitted: bool,
}

impl InputBox {
    pub fn key_pressed(&mut self, submits: bool) {
        self.may_have_draft = true;
        self.last_key_submitted = submits;
    }

    pub fn stash_key_pressed(&mut self) {
        self.may_have_stash = true;
        self.person_has_stashed = true;
    }

    pub fn person_prompted(&mut self) {
        self.may_have_draft = take(&mut self.person_has_stashed);
        self.may_have_leftovers = false;
    }

    /// Notes that a person's command has run. If they have pressed no key since they entered it, there is no draft.
    pub fn command_ran(&mut self) {
        if take(&mut self.last_key_submitted) {
            self.person_prompted();
        }
    }

    /// Notes that canopy has typed a prompt, and so stashed any draft. Claude does not restore a draft that is a `!`
    /// command, so that may stay stashed.
    pub fn prompt_sent(&mut self) {
        self.may_have_leftovers = self.needs_marker();
        self.person_has_stashed = false;
        self.may_have_stash = take(&mut self.may_have_draft);
    }

    /// Whether the next prompt needs more than Ctrl-S to be sure of an empty box that is not in shell mode.
    pub fn needs_marker(&self) -> bool {
        self.may_have_draft || self.may_have_stash
    }

    /// Whether the box is sure to be empty. While it is not, Claude gives it the keys that are meant for a dialog.
    pub fn is_empty(&self) -> bool {
        !self.may_have_draft && !self.may_have_leftovers
    }
}
