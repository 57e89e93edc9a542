//! The verb that undoes and redoes turns.

use canopy_journal::event_cache::{self, Damaged};
use canopy_session::fold::{PromptProgress, Span};
use canopy_sessions::activity::events_of;
use canopy_sessions::events::history::History;
use canopy_sessions::registry::Lease;
use canopy_sessions::undo::Undoing;
use canopy_wire::acp::text_of;
use canopy_wire::event::Event;
use canopy_wire::verbs::{Undo, UndoReport};
use canopy_wire::{ErrorCode, Refusal};

use super::Request;

pub async fn undo(request: &Request<'_>, ask: Undo) -> Result<UndoReport, Refusal> {
    let lease = request.session(&ask.session).await?;
    let sessions = &request.api.sessions;
    let busy = |_| {
        ErrorCode::Busy
            .because("another undo of this session is under way; look again when it has ended")
    };
    let _undo_lock = if ask.preview { None } else { Some(lease.undoing.try_lock().map_err(busy)?) };
    lease.catch_up().await;
    let session = lease.view().await?.session;
    let undoing = Undoing {
        planner: &sessions.planner,
        registry: &sessions.registry,
        lease: &lease,
        session,
    };
    let (mut report, first) = request
        .reporting(None, async |progress| {
            progress.send_replace(
                if ask.preview { "comparing the files" } else { "restoring the files" }.into(),
            );
            Box::pin(undoing.run(ask)).await
        })
        .await?;
    if let Some(reply_id) = first {
        report.prompt = prompt_of(&lease, &reply_id).await;
    }
    Ok(report)
}

async fn prompt_of(lease: &Lease, reply_id: &str) -> Option<String> {
    let view = lease.view().await.ok()?;
    let PromptProgress::Done(span) = view.session.prompt_progress(reply_id).ok()? else {
        return None;
    };
    lease.read(&view, move |history| first_prompt(history, span)).await.ok()?
}

/// Reads the prompt that begins the turn `span`. This function blocks.
fn first_prompt(history: &History, Span(after, _): Span) -> Result<Option<String>, Damaged> {
    let lines = history.chunk(history.offset_after(after)?..history.length)?;
    for line in event_cache::lines(&lines) {
        for event in events_of(&line?)? {
            if let Event::TurnStarted { content: Some(content), .. } = event {
                return Ok(Some(text_of(&content)));
            }
        }
    }
    Ok(None)
}
