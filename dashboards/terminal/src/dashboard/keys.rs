//! Routes each key to the part of the dashboard that has the focus.

use crossterm::event::KeyCode;

use super::app::{App, Focus};
use super::pane::Navigation;
use super::sheets::{Sheet, SheetAction};
use crate::text::Tone;
use crate::tty::{Fullscreen, Input, Key, Mouse};

impl App {
    pub fn on_input(&mut self, input: Input) {
        self.notice = None;
        match &mut self.sheet {
            _ if input.key == Fullscreen::QUIT => self.quit = true,
            Some(sheet) => {
                let action = sheet.press(input.key);
                self.on_sheet_action(action);
            }
            None => self.route(input),
        }
        let is_visible = self.on_screen().is_some();
        if !self.has_focus(Focus::Conversation)
            && let Some(pane) = &mut self.pane
        {
            pane.on_focus_lost(is_visible);
        }
    }

    fn route(&mut self, input: Input) {
        let entered_by_double_escape = std::mem::take(&mut self.entered_by_double_escape);
        match input.key {
            Key::Plain(KeyCode::Esc) | Key::Ctrl('c') if self.focus == Focus::Nowhere => {
                self.focus = Focus::List
            }
            Key::Alt(KeyCode::Up) => self.step(-1),
            Key::Alt(KeyCode::Down) => self.step(1),
            Key::Ctrl('g') => self.go_to_waiting(),
            Key::Ctrl('r') => self.unblock(),
            Key::Mouse(Mouse::Click { column, row }) => self.click(column, row),
            Key::Mouse(Mouse::Wheel { up }) if self.on_screen().is_none() => {
                self.step(if up { -1 } else { 1 })
            }
            _ if self.pane.as_mut().is_some_and(|pane| pane.scroll(&input.key)) => {}
            _ if self.focus == Focus::Nowhere => {}
            _ if self.pane.as_mut().is_some_and(|pane| pane.state.answer_proposal(&input)) => {
                if entered_by_double_escape {
                    self.leave_if_undo_declined(input.key);
                }
            }
            // The first Esc moved the focus to the list. The second moves it back, since the
            // preview of the undo appears in the conversation.
            Key::Plain(KeyCode::Esc) if self.completes_double_escape(&input) => {
                self.entered_by_double_escape = true;
                self.enter()
            }
            _ if self.focus == Focus::List => self.press_in_list(input.key),
            _ => match self.pane.as_mut().and_then(|pane| pane.press(input)) {
                Some(Navigation::List) => self.focus = Focus::List,
                Some(Navigation::Help) => self.sheet = Some(Sheet::help()),
                Some(Navigation::Quit) => self.quit = true,
                None => {}
            },
        }
    }

    /// Returns to the list unless `key` confirmed the undo. The person may have pressed Esc twice only
    /// to leave the conversation, and what they type next must then not become a prompt.
    fn leave_if_undo_declined(&mut self, key: Key) {
        match key {
            Key::Char('y' | 'Y') => {}
            // This `n` means "no", so it must not open the form for a new session.
            Key::Char('n') => self.focus = Focus::List,
            key => {
                self.focus = Focus::List;
                self.press_in_list(key);
            }
        }
    }

    /// Records an Esc, and returns whether it completed a double Esc. Only an Esc in the conversation
    /// can begin one.
    fn completes_double_escape(&mut self, input: &Input) -> bool {
        let Some(pane) = &mut self.pane else { return false };
        let counts = self.focus == Focus::Conversation || pane.state.has_just_escaped(input.at);
        counts && pane.state.note_escape(input.at)
    }

    fn press_in_list(&mut self, key: Key) {
        match key {
            // The person may already be typing a prompt for the session that is opening. Those
            // letters must not stop or remove another session.
            Key::Char(_) | Key::Plain(KeyCode::Enter) if self.awaits_opening => {
                self.show_notice(Tone::Dim, "Opening the session… Esc stops waiting for it")
            }
            Key::Plain(KeyCode::Up) | Key::Char('k') | Key::Ctrl('p') => self.step(-1),
            Key::Plain(KeyCode::Down) | Key::Char('j') | Key::Ctrl('n') => self.step(1),
            Key::Plain(KeyCode::Home) | Key::Char('g') => self.step(isize::MIN),
            Key::Plain(KeyCode::End) | Key::Char('G') => self.step(isize::MAX),
            Key::Plain(KeyCode::Enter | KeyCode::Right | KeyCode::Tab) => self.enter(),
            Key::Plain(KeyCode::Esc) => self.awaits_opening = false,
            Key::Char('q') | Key::Ctrl('c' | 'd') => self.quit = true,
            Key::Char('?') => self.sheet = Some(Sheet::help()),
            Key::Char(' ') => self.go_to_waiting(),
            Key::Char(letter) => self.act(letter),
            _ => {}
        }
    }

    fn step(&mut self, by: isize) {
        if let Some(listed) = self.sidebar.step(&self.machines, by) {
            self.select(listed);
        }
    }

    pub(super) fn enter(&mut self) {
        self.step(0);
        if self.pane.is_some() {
            self.focus = Focus::Conversation;
        }
    }

    fn click(&mut self, column: u16, row: u16) {
        match self.sidebar.at(&self.machines, column, row) {
            Some(listed) => {
                self.select(listed);
                self.enter();
            }
            None if self.sidebar.covers(column, row) => self.focus = Focus::List,
            None => {
                if self.on_screen().is_some()
                    && let Some(pane) = &mut self.pane
                {
                    pane.click((column, row).into());
                }
                self.enter();
            }
        }
    }

    fn on_sheet_action(&mut self, action: SheetAction) {
        match action {
            SheetAction::Stay(machine_tasks) => self.issue(machine_tasks),
            SheetAction::Close(machine_tasks) => {
                if let Some(Sheet::NewSession(form)) = self.sheet.take() {
                    self.unsent_prompt = form.prompt().into();
                }
                self.awaits_opening = false;
                self.issue(machine_tasks);
            }
            SheetAction::Show(listed) => {
                self.sheet = None;
                self.select(*listed);
                self.enter();
            }
        }
    }
}
