//! Verbs that wait for an activity event in any session.

use std::time::Duration;

use canopy_sessions::activity::Cursor;
use canopy_wire::limits::LISTENS;
use canopy_wire::verbs::{Heard, Listen, ListenCursor, Present};
use canopy_wire::{ActivityEvent, ActivityKind, ErrorCode, FromDaemon, Refusal, seconds_of};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::{Lane, Request};

const USUAL_TIMEOUT: f64 = 300.0;
const LONGEST_TIMEOUT: f64 = 3600.0;
const ADDRESSED: &str = "addressed";

pub async fn listen_cursor(request: &Request<'_>, _: ListenCursor) -> Result<Present, Refusal> {
    Ok(Present { cursor: current_cursor(request).await?.to_string() })
}

pub async fn listen(request: &Request<'_>, listen: Listen) -> Result<Heard, Refusal> {
    let mut filter = Filter::new(listen.events, listen.addressed_to)?;
    let since = listen.since.filter(|since| !since.is_empty()).map(|since| since.parse());
    let since = since.transpose().map_err(|()| invalid("since is not a cursor"))?;
    let time_limit = match listen.timeout.unwrap_or(USUAL_TIMEOUT) {
        ..=0.0 => return Err(invalid("timeout must be a positive number of seconds")),
        seconds => Duration::from_secs_f64(seconds.clamp(1.0, LONGEST_TIMEOUT)),
    };
    let client_presence = &request.caller.client_presence;
    if client_presence.listens() >= LISTENS {
        return Err(ErrorCode::TooManyListens.because("too many open listens"));
    }
    if let Some(named) = request.named_session(&listen.session) {
        filter.key = Some(match request.session(&named).await {
            Ok(lease) => lease.key,
            // The session may have been removed since the cursor, but the activity log still has its events.
            Err(refusal) if refusal.code == ErrorCode::NoSuchSession && since.is_some() => {
                filter.session_id = named.session_id;
                named.key.and_then(|key| key.parse().ok()).unwrap_or_default()
            }
            Err(refusal) => return Err(refusal),
        });
    }
    let _listening = client_presence.listen(filter.key, listen.passive);
    let mut reader = request.api.sessions.activity.after(match since {
        Some(cursor) => cursor,
        None => current_cursor(request).await?,
    });
    request.release_lane();
    let search = async {
        loop {
            let activity = reader.next().await?;
            if filter.admits(&activity) {
                return Ok::<_, Refusal>(activity);
            }
        }
    };
    let mut search = Box::pin(timeout(time_limit, search));
    let found = loop {
        tokio::select! {
            found = &mut search => break found,
            () = sleep(request.api.config.settings().http.ping_every * 2) => {}
        }
        // Send the heartbeat outside the `select`, which could cancel the send halfway through a line.
        let at = seconds_of(canopy_shim::now());
        request.caller.report(FromDaemon::Heartbeat { at }).await;
    };
    drop(search);
    let event = found.ok().transpose()?;
    request.move_to_read(Lane::Reply).await;
    Ok(Heard { timed_out: event.is_none(), cursor: reader.cursor().to_string(), event })
}

/// Returns a cursor at the end of the activity log. This first waits for the sessions to load, so
/// that whatever happened while no daemon ran comes before the cursor.
async fn current_cursor(request: &Request<'_>) -> Result<Cursor, Refusal> {
    request.api.sessions.registry.loaded().await;
    request.api.sessions.activity.present().await
}

fn invalid(message: impl Into<String>) -> Refusal {
    ErrorCode::InvalidParams.because(message)
}

#[derive(Default)]
struct Filter {
    /// The kinds of event to accept. `None` accepts every kind.
    kinds: Option<Vec<ActivityKind>>,
    /// Also accept events whose addressee contains this lower-case text. An empty string matches
    /// every addressee.
    reader: Option<String>,
    key: Option<Uuid>,
    session_id: Option<String>,
}

impl Filter {
    fn new(events: Option<Vec<String>>, reader: Option<String>) -> Result<Self, Refusal> {
        let reader = reader.map(|it| it.trim().to_lowercase()).filter(|it| !it.is_empty());
        let Some(names) = events.or(reader.as_ref().map(|_| vec![ADDRESSED.into()])) else {
            return Ok(Self::default());
        };
        if names.is_empty() {
            return Err(invalid("events must be a non-empty array of strings"));
        }
        let mut kinds = Vec::new();
        let mut addressed = false;
        for name in names {
            match ActivityKind::deserialize(Value::from(&*name)).unwrap_or_default() {
                _ if name == ADDRESSED => addressed = true,
                ActivityKind::Gap | ActivityKind::Unknown => {
                    return Err(invalid(format!("unknown event: {name}")));
                }
                kind if kinds.contains(&kind) => {}
                kind => kinds.push(kind),
            }
        }
        if reader.is_some() && !addressed {
            return Err(invalid("addressedTo needs events to include addressed"));
        }
        let reader = addressed.then(|| reader.unwrap_or_default());
        Ok(Self { kinds: Some(kinds), reader, ..Self::default() })
    }

    fn admits(&self, activity: &ActivityEvent) -> bool {
        let is_of_session = self.key.is_none()
            || self.key == activity.key
            || (self.session_id.is_some() && self.session_id == activity.session_id);
        let is_of_kind = self.kinds.as_ref().is_none_or(|kinds| kinds.contains(&activity.event));
        let names = activity.addressed_to.as_ref().zip(self.reader.as_ref());
        let is_for_reader = names.is_some_and(|(to, reader)| to.to_lowercase().contains(reader));
        activity.event == ActivityKind::Gap || (is_of_session && (is_of_kind || is_for_reader))
    }
}
