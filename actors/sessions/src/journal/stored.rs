//! Reads a session that has no actor. These functions block. They write nothing, so any process may call
//! them.

use std::path::Path;

use canopy_journal::record::Record;
use canopy_session::fold::{FoldError, Session};
use canopy_shim::journal::{Reader, line_around};
use canopy_wire::Row;
use canopy_wire::event::{Activity, Event};
use uuid::Uuid;

use super::checkpoint;
use super::reader::{JournalError, STRIDE};

pub(super) fn first_state(journal: &Reader) -> Result<Session, JournalError> {
    let line = line_around(journal.contents(), 0)?;
    Ok(Session::open(&Record::decode(&line).ok_or(FoldError::NoOrigin)?)?)
}

pub fn stored_row(folder: &Path) -> Result<Row, JournalError> {
    let mut journal = Reader::open(folder)?;
    let length = journal.contents().length()?;
    if let Some((header, _)) =
        checkpoint::header(folder, journal.contents()).filter(|(it, _)| it.journal.length == length)
    {
        return Ok(header.row);
    }
    Ok(replay(folder, &mut journal)?.row())
}

pub fn stored_session(folder: &Path) -> Result<Session, JournalError> {
    replay(folder, &mut Reader::open(folder)?)
}

/// Returns whether a newer build wrote the journal's format or, if `whole` is set, any of its records.
pub fn is_too_new(folder: &Path, whole: bool) -> bool {
    let read = |mut journal: Reader| {
        if whole { replay(folder, &mut journal) } else { first_state(&journal) }
    };
    matches!(Reader::open(folder).map(read), Ok(Err(JournalError::FoldError(FoldError::Newer))))
}

/// Folds the whole journal, and calls `visit` with every event.
pub fn for_each_event(folder: &Path, mut visit: impl FnMut(&Event)) -> Result<(), JournalError> {
    let mut journal = Reader::open(folder)?;
    let (mut session, mut events) = (first_state(&journal)?, Vec::new());
    let mut fold = |record: &Record| {
        session.apply(record, &mut events)?;
        events.drain(..).for_each(|event| visit(&event));
        Ok::<_, JournalError>(())
    };
    while journal.read(STRIDE, &mut fold)? {}
    Ok(())
}

fn replay(folder: &Path, journal: &mut Reader) -> Result<Session, JournalError> {
    let (mut session, position) = match checkpoint::load(folder, journal.contents()) {
        Some((header, session)) => (session, header.journal.length),
        None => (first_state(journal)?, 0),
    };
    journal.seek(position);
    while journal
        .read(STRIDE, |record| session.apply(record, &mut Vec::new()).map_err(JournalError::from))?
    {
    }
    Ok(session)
}

pub fn unreadable_row(key: Uuid, reason: &str) -> Row {
    Row {
        key,
        title: "(unreadable)".into(),
        state: Activity::Error,
        reason: Some(reason.into()),
        needs_you: true,
        ..Row::default()
    }
}
