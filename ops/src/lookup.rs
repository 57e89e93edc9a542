//! Finding a session by what someone calls it, and listing sessions, the most recently active first.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use canopy_client::{Control, Error};
use canopy_terminal::text::short_key;
use canopy_wire::verbs::{AddConfigDir, FindSession, ListSchedules, ListSessions, Sessions};
use canopy_wire::{ErrorCode, Refusal, Row};
use uuid::Uuid;

use crate::exit::usage;
use crate::output;

pub async fn find(control: &mut Control, session: &str) -> Result<Row> {
    require_session(find_any(control, session).await?, session)
}

/// Returns the current row of the session `key`.
pub async fn by_key(control: &mut Control, key: Uuid) -> Result<Row, Error> {
    control.call(&FindSession { query: key.to_string() }).await
}

/// Refuses the row of a conversation that only Claude has. `session` is the name that it was found by.
pub fn require_session(row: Row, session: &str) -> Result<Row> {
    ensure!(
        !row.key.is_nil(),
        "no such session: {session:?} is a Claude Code conversation that is not in canopy yet; `canopy resume {}{}` makes it a session",
        machine_prefix(&row),
        row.session_id
    );
    Ok(row)
}

/// Like [`find`], but may also return a transcript of Claude's, whose row has no key.
pub async fn find_any(control: &mut Control, session: &str) -> Result<Row> {
    ensure!(!session.trim().is_empty(), usage("SESSION is empty; `canopy ls` lists the sessions"));
    share_config_dir(control).await?;
    let error = match control.call(&FindSession { query: session.into() }).await {
        Err(error) if error.code() == Some(ErrorCode::NoSuchSession) => error,
        found => return Ok(found?),
    };
    // Try branch names too: someone who typed `--worktree fix` calls the session "fix".
    let mut rows = sessions(control, true, None).await.unwrap_or_default();
    rows.retain(|row| row.worktree_branch.as_deref() == Some(session));
    match &rows[..] {
        [] => Err(refusal_for_schedule(control, session).await.map_or(error, Error::from).into()),
        [only] => Ok(only.clone()),
        _ => {
            bail!("several sessions are on the branch {session}; give a key from `canopy ls --all`")
        }
    }
}

/// If `name` is the name of a schedule, returns a refusal that points to the schedule's latest run.
async fn refusal_for_schedule(control: &mut Control, name: &str) -> Option<Refusal> {
    let schedules = control.call(&ListSchedules {}).await.ok()?.schedules;
    let schedule = schedules.into_iter().find(|schedule| schedule.name == name)?;
    let runs = match schedule.last_key {
        Some(key) => format!("; its latest run is the session {}", short_key(key)),
        None => " that has not run yet".into(),
    };
    Some(ErrorCode::NoSuchSession.because(format!("no such session: {name:?} is a schedule{runs}")))
}

/// Finds sessions by exact name, for actions that cannot be undone. All names are checked before
/// anything is done. The name of a session that is gone must not match a similar title, a branch,
/// or the first letters of a key.
pub async fn find_all_exactly(control: &mut Control, names: &[String]) -> Result<Vec<Row>> {
    const SHORTEST_PREFIX: usize = 4;
    let mut rows: Vec<Row> = Vec::new();
    for name in names {
        let row = find(control, name).await?;
        let machine = machine_prefix(&row);
        let name = name.strip_prefix(&machine).unwrap_or(name);
        let ids = [row.key.to_string(), row.session_id.clone()];
        let is_an_id = name.len() >= SHORTEST_PREFIX
            && ids.iter().any(|id| id.starts_with(&name.to_lowercase()));
        ensure!(
            is_an_id || row.title == name || row.session_id == name,
            "no session has the title {name:?}; to delete one, give its exact title or at least {SHORTEST_PREFIX} characters of its key, from `canopy ls --all`"
        );
        if rows.iter().all(|other| other.key != row.key) {
            rows.push(row);
        }
    }
    Ok(rows)
}

/// The `MACHINE:` that goes before the name of a session on another machine. It is empty for one on this machine.
pub fn machine_prefix(row: &Row) -> String {
    row.machine.as_ref().map_or(String::new(), |machine| format!("{machine}:"))
}

/// Lists canopy's own sessions on this machine.
pub async fn sessions(
    control: &mut Control,
    with_stopped: bool,
    folder: Option<&Path>,
) -> Result<Vec<Row>> {
    let project = folder.map(|folder| folder.to_string_lossy().into());
    Ok(list_all(control, ListSessions { project, ..listing(with_stopped) }).await?.sessions)
}

/// Lists this machine's sessions, and the open sessions of other machines.
pub async fn everywhere(control: &mut Control, with_stopped: bool) -> Result<Sessions> {
    list_all(control, ListSessions { machines: true, ..listing(with_stopped) }).await
}

/// Lists sessions together with Claude's other transcripts. A `query` keeps only those that have
/// its words.
pub async fn recents(control: &mut Control, query: Option<String>) -> Result<Sessions> {
    share_config_dir(control).await?;
    let list = ListSessions {
        keyed_only: None,
        full_text: Some(true),
        query,
        machines: true,
        ..listing(true)
    };
    output::with_slow_notice("reading Claude's transcripts", list_all(control, list)).await
}

/// Returns all that `list` asks for. If that is too much for one answer, it is read in pages, going back in time.
async fn list_all(control: &mut Control, mut list: ListSessions) -> Result<Sessions> {
    const PAGE: usize = 10_000;
    let too_large = match control.call(&list).await {
        Err(error) if error.code() == Some(ErrorCode::TooLarge) => error,
        listed => return Ok(listed?),
    };
    list.limit = Some(PAGE);
    let mut rows = Vec::new();
    let mut seen = HashSet::new();
    loop {
        let Sessions { sessions: page, today } = control.call(&list).await?;
        let is_last = page.len() < PAGE;
        let oldest = page.last().map(|row| row.last_active_at as f64);
        // A page begins with the second in which the previous page ended, so some rows come twice.
        rows.extend(page.into_iter().filter(|row| seen.insert(row.handle())));
        if is_last {
            return Ok(Sessions { sessions: rows, today });
        }
        if oldest == list.until {
            return Err(too_large.into());
        }
        list.until = oldest;
    }
}

fn listing(with_stopped: bool) -> ListSessions {
    ListSessions {
        scope: with_stopped.then(|| "recent".into()),
        include_open: true,
        keyed_only: Some(true),
        limit: Some(u32::MAX as usize),
        ..ListSessions::default()
    }
}

/// Tells the daemon this shell's `CLAUDE_CONFIG_DIR`, since it may have been started without it.
async fn share_config_dir(control: &mut Control) -> Result<()> {
    if !control.endpoint().is_local() {
        return Ok(());
    }
    let path = std::env::var("CLAUDE_CONFIG_DIR").map(std::path::absolute);
    let Some(path) = path.ok().and_then(Result::ok).filter(|it| it.is_dir()) else { return Ok(()) };
    match control.call(&AddConfigDir { path }).await {
        // Ignore a refusal: the command may not need the folder, and a full disk must not keep `rm`
        // from making room.
        Err(error) if error.code().is_some() => Ok(()),
        added => Ok(added.map(drop)?),
    }
}
