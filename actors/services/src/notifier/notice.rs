//! The text of a notification. What anyone may read is kept apart from what only the owner may read.

use canopy_config::settings::Occasion;
use canopy_wire::acp::OptionKind;
use canopy_wire::event::{Request, RequestKind};
use canopy_wire::{ActivityEvent, ActivityKind, Millis};
use uuid::Uuid;

use super::pending::Item;
use crate::notifier::Notifier;
use crate::schedules::{AlertKind, ScheduleAlert};

/// Length limits, in characters. They keep a push message within its limit of 4,096 bytes.
const LONGEST_TITLE: usize = 80;
const LONGEST_DETAIL: usize = 400;
const LONGEST_OPTION_ID: usize = 64;

pub struct Notice {
    /// The reason for the notification, or `None` for a test notification.
    pub occasion: Option<Occasion>,
    pub headline: &'static str,
    pub key: Option<Uuid>,
    pub request_id: Option<String>,
    /// The session's address in the console, for a phone. This uses the public URL if the settings
    /// have one.
    pub link: String,
    /// The same page for this machine's own browser, which is logged in at the local address.
    pub local_link: String,
    pub at: Millis,
    pub is_from_elsewhere: bool,
    pub private: Private,
}

/// The parts of a notice that only the owner may read, because they come from prompts, commands and replies.
#[derive(Default)]
pub struct Private {
    pub title: String,
    pub detail: String,
    pub allow_option_id: Option<String>,
    pub deny_option_id: Option<String>,
}

impl Notice {
    pub(super) fn new(notifier: &Notifier, item: &Item, request: Option<&Request>) -> Self {
        let headline = match (item.occasion, request.map(|it| it.kind)) {
            _ if item.cause == ActivityKind::QueueHeld => "Has a held prompt",
            _ if item.cause == ActivityKind::MergeFailed => "Merge failed",
            (Occasion::Asking, Some(RequestKind::Question)) => "Has a question",
            (Occasion::Asking, Some(RequestKind::Plan)) => "Has a plan",
            (Occasion::Asking, Some(RequestKind::Budget)) => "Reached a budget",
            (Occasion::Asking, Some(RequestKind::Permission) | None) => "Needs permission",
            (Occasion::Finished, _) => "Finished",
            (Occasion::Failed, _) => "Failed",
            (Occasion::Parked, _) => "Parked",
        };
        let mut place = format!("/#session={}", item.key);
        place.extend(item.request_id.iter().flat_map(|id| ["&request=", id.as_str()]));
        let title = sanitize(&item.title.replace('\n', " "), LONGEST_TITLE);
        let mut private = Private { title, detail: item.detail.clone(), ..Private::default() };
        if let Some(request) =
            request.filter(|it| matches!(it.kind, RequestKind::Permission | RequestKind::Budget))
        {
            private.deny_option_id = option(request, OptionKind::RejectOnce);
            if let Some(whole) = request.at_a_glance() {
                private.detail = whole;
                private.allow_option_id = option(request, OptionKind::AllowOnce);
            }
        }
        let occasion = Some(item.occasion);
        let key = Some(item.key);
        let request_id = item.request_id.clone();
        Self {
            occasion,
            headline,
            key,
            request_id,
            link: base(notifier) + &place,
            local_link: local_base(notifier) + &place,
            at: item.at,
            is_from_elsewhere: false,
            private,
        }
    }

    pub(super) fn of_schedule(notifier: &Notifier, alert: &ScheduleAlert, at: Millis) -> Self {
        let (occasion, headline) = match alert.kind {
            AlertKind::RunNotOpened => (Occasion::Failed, "Schedule failed"),
            AlertKind::Parked => (Occasion::Parked, "Schedule parked"),
        };
        let title = sanitize(&alert.schedule, LONGEST_TITLE);
        let detail = sanitize(&alert.reason, LONGEST_DETAIL);
        Self {
            occasion: Some(occasion),
            headline,
            key: None,
            request_id: None,
            link: base(notifier) + "/",
            local_link: local_base(notifier) + "/",
            at,
            is_from_elsewhere: false,
            private: Private { title, detail, ..Private::default() },
        }
    }

    pub fn test(notifier: &Notifier) -> Self {
        let detail = "You will be told here when a session needs you.".into();
        Self {
            occasion: None,
            headline: "Notifications work",
            key: None,
            request_id: None,
            link: base(notifier) + "/",
            local_link: local_base(notifier) + "/",
            at: canopy_shim::now(),
            is_from_elsewhere: false,
            private: Private { title: "canopy".into(), detail, ..Private::default() },
        }
    }

    /// Whether the notice is urgent: an agent is blocked until someone sees it. A test counts as urgent too.
    pub fn is_urgent(&self) -> bool {
        matches!(self.occasion, None | Some(Occasion::Asking))
    }

    /// A name for the session that reveals nothing about its content.
    pub fn subject(&self) -> String {
        self.key.map_or("canopy".into(), |key| format!("Session {:08x}", key.as_fields().0))
    }

    pub fn private_headline(&self) -> String {
        format!("{}: {}", self.headline, self.private.title)
    }

    /// Whether the notice still applies. A notice about a request applies only while that request is
    /// open, and one about a held prompt only while a prompt is held.
    pub(super) fn still_applies(&self, notifier: &Notifier) -> bool {
        let session = self.key.and_then(|key| notifier.registry.get(key)?.session());
        let Some(id) = &self.request_id else {
            let is_about_hold = self.occasion == Some(Occasion::Asking);
            return !is_about_hold || session.is_some_and(|it| it.queue_hold().is_some());
        };
        if self.is_from_elsewhere {
            return notifier
                .machines
                .requests(&notifier.registry)
                .iter()
                .any(|it| it.request.request_id == *id);
        }
        session.is_some_and(|it| it.requests().any(|it| it.request_id == *id))
    }
}

fn base(notifier: &Notifier) -> String {
    let public = notifier.config.settings().http.public_url.clone();
    public.map_or_else(|| local_base(notifier), |url| url.origin)
}

fn local_base(notifier: &Notifier) -> String {
    let configured = || format!("http://{}", notifier.config.settings().http.listen);
    notifier.http.borrow().url().unwrap_or_else(configured)
}

/// Returns the most informative short excerpt of an activity event.
pub fn excerpt(activity: &ActivityEvent) -> String {
    let text = activity.message.as_ref().or(activity.text.as_ref()).map_or("", |it| it.trim());
    match (activity.event, &activity.tool_name) {
        (ActivityKind::Permission, Some(tool)) => {
            sanitize(&format!("{tool}: {text}"), LONGEST_DETAIL)
        }
        // Use the reply's last paragraph. A reply opens with what the agent is about to do, and
        // closes with the result.
        (ActivityKind::TurnDone, _) if activity.message.is_none() && !activity.text_truncated => {
            sanitize(text.rsplit("\n\n").next().unwrap_or(text), LONGEST_DETAIL)
        }
        _ => sanitize(text, LONGEST_DETAIL),
    }
}

fn option(request: &Request, kind: OptionKind) -> Option<String> {
    let option = request.options.iter().find(|option| option.kind == kind)?;
    (option.option_id.len() <= LONGEST_OPTION_ID).then(|| option.option_id.clone())
}

/// Cuts `text` to `longest` characters, and strips control characters and marks that reorder displayed text.
fn sanitize(text: &str, longest: usize) -> String {
    let reorders = |it| matches!(it, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let shown = |it: char| if it.is_control() && it != '\n' { ' ' } else { it };
    let mut chars = text.chars().filter(|it| !reorders(*it)).map(shown);
    let mut kept: String = chars.by_ref().take(longest).collect();
    if chars.next().is_some() {
        kept.push('…');
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_cut_and_loses_what_could_hide_part_of_it() {
        assert_eq!(sanitize("a\u{1b}[2J\u{202e}\0b\nlong", 8), "a [2J b\n…");
    }
}
