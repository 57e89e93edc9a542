//! Verbs that read a session: the state of its turn, its replies, and its earlier events.

use canopy_common::{off_thread, storage_refusal};
use canopy_journal::record::Record;
use canopy_session::fold::{PromptProgress, Span};
use canopy_sessions::events::history;
use canopy_sessions::registry::Lease;
use canopy_shim::journal::{Contents, line_around};
use canopy_wire::limits::TEXT_PIECE;
use canopy_wire::verbs::{
    Events, LatestReply, ReadEvents, ReadRecord, RecordPiece, Reply, SessionStatus, Status,
    TurnState, WaitIdle, WaitTurn,
};
use canopy_wire::{ErrorCode, Refusal};

use super::Request;

const USUAL_TURNS: usize = 10;

pub async fn session_status(request: &Request<'_>, ask: SessionStatus) -> Result<Status, Refusal> {
    let session = request.session(&ask.session).await?.view().await?.session;
    session.status(ask.reply_id.as_deref().or(session.last_prompt()))
}

pub async fn wait_idle(request: &Request<'_>, wait: WaitIdle) -> Result<Status, Refusal> {
    let lease = request.session(&wait.session).await?;
    request.wait_for(&lease, |session| session.turn_state() != TurnState::Working).await?;
    let session = lease.view().await?.session;
    session.status(session.last_prompt())
}

pub async fn latest_reply(request: &Request<'_>, ask: LatestReply) -> Result<Reply, Refusal> {
    let lease = request.session(&ask.session).await?;
    let session = lease.view().await?.session;
    reply(&lease, ask.reply_id.as_deref().or(session.last_begun_prompt())).await
}

pub async fn wait_turn(request: &Request<'_>, wait: WaitTurn) -> Result<Reply, Refusal> {
    let lease = request.session(&wait.session).await?;
    let session = lease.view().await?.session;
    let Some(reply_id) = wait.reply_id.as_deref().or(session.last_prompt()) else {
        return reply(&lease, None).await;
    };
    request
        .wait_for(&lease, |session| !session.is_under_way(reply_id) || session.phase().is_at_rest())
        .await?;
    reply(&lease, Some(reply_id)).await
}

async fn reply(lease: &Lease, reply_id: Option<&str>) -> Result<Reply, Refusal> {
    let view = lease.view().await?;
    let span = match reply_id.map(|id| view.session.prompt_progress(id)).transpose()? {
        Some(PromptProgress::Done(span)) => Some(span),
        Some(PromptProgress::Running { after }) => Some(Span(after, view.session.head())),
        Some(PromptProgress::Waiting | PromptProgress::Withdrawn) | None => None,
    };
    let history::Reply { text, truncated, ending } = match span {
        Some(span) => lease.read(&view, move |history| history.reply(span)).await?,
        None => history::Reply::default(),
    };
    Ok(Reply { status: view.session.status(reply_id)?, text, text_truncated: truncated, ending })
}

pub async fn read_events(request: &Request<'_>, read: ReadEvents) -> Result<Events, Refusal> {
    let lease = request.session(&read.session).await?;
    let view = lease.view().await?;
    let until = read.before.map_or(view.session.head(), |before| before.saturating_sub(1));
    let span = Span(view.session.cursor_for_last(read.turns.unwrap_or(USUAL_TURNS), until), until);
    let (events, before, more) = lease.read(&view, move |history| history.page(span)).await?;
    Ok(Events { events, before, more })
}

pub async fn read_record(
    request: &Request<'_>,
    ReadRecord { session, seq, offset }: ReadRecord,
) -> Result<RecordPiece, Refusal> {
    let lease = request.session(&session).await?;
    let session = lease.view().await?.session;
    let folder = lease.folder.clone();
    let unknown =
        move || ErrorCode::UnknownCursor.because(format!("no record has the number {seq}"));
    if !session.knows(seq) {
        return Err(unknown());
    }
    let position = session.position_of(seq);
    off_thread(move || {
        let line = Contents::open(&folder)
            .and_then(|journal| line_around(&journal, position))
            .map_err(storage_refusal)?;
        let record = Record::decode(&line)
            .filter(|record| (record.seq..=record.last()).contains(&seq))
            .ok_or_else(unknown)?;
        let text = String::from_utf8_lossy(record.payload);
        let wrong_offset = || {
            ErrorCode::InvalidParams.because("offset must be 0, or the `next` of the piece before")
        };
        let rest = text.get(offset..).ok_or_else(wrong_offset)?;
        let data = &rest[..rest.floor_char_boundary(TEXT_PIECE)];
        Ok(RecordPiece {
            data: data.into(),
            size: text.len(),
            next: (data.len() < rest.len()).then_some(offset + data.len()),
        })
    })
    .await
}
