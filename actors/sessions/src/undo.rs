//! Works out an undo or a redo, and records it. The session's own actor then changes the files.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use canopy_common::{off_thread, storage_refusal};
use canopy_session::fold::{Conversation, Decision, Rewind, Session};
use canopy_snapshots::{Changeset, Collisions, Store, checkout_of};
use canopy_wire::verbs::{Undo, UndoPart, UndoReport};
use canopy_wire::{ErrorCode, Refusal, Seq};

use crate::changes::{Changesets, checkout};
use crate::launch::{Planner, transcripts};
use crate::registry::{Lease, Registry};

const ONLY_CONVERSATION: &str =
    "nothing was changed, and you can still undo the conversation alone";
const MOST_NAMED: usize = 20;

/// One request to undo or redo turns of `session`.
pub struct Undoing<'a> {
    pub planner: &'a Planner,
    pub registry: &'a Registry,
    pub lease: &'a Lease,
    pub session: Arc<Session>,
}

/// An undo that has been worked out and not yet recorded.
#[derive(Default)]
struct Plan {
    rewind: Rewind,
    report: UndoReport,
    files: Changeset,
}

impl Undoing<'_> {
    /// Plans the undo or redo and, unless it is a preview, carries it out. Returns the report, and
    /// the id of the earliest prompt that the undo takes out of the conversation.
    pub async fn run(&self, ask: Undo) -> Result<(UndoReport, Option<String>), Refusal> {
        self.session.check_rewind()?;
        let version = self.session.undo_version();
        let outdated = || {
            ErrorCode::Busy.because("the session has gone on since this undo was worked out, so nothing was changed; look again")
        };
        if ask.version.is_some_and(|it| it != version) {
            return Err(outdated());
        }
        let first = match (&ask.before_reply_id, ask.redo) {
            (_, true) => None,
            (Some(id), _) if self.session.standing_prompts().any(|it| it == id) => {
                Some(id.as_str())
            }
            (Some(_), _) => {
                return Err(ErrorCode::UnknownReplyId
                    .because("that prompt began no turn, or has been undone already"));
            }
            (None, _) => Some(self.session.prompt_number(ask.before.unwrap_or(1))?),
        };
        let Plan { mut rewind, mut report, files } = match first {
            Some(first) => self.plan_undo(first, ask.only, ask.preview).await?,
            None => self.plan_redo().await?,
        };
        let changesets = Changesets::of(self.planner, &self.session);
        (report.version, report.changes) =
            (version, changesets.summary(&files).await.map_err(storage_refusal)?);
        if rewind.conversation.is_some() && self.session.tasks().next().is_some() {
            report
                .remarks
                .push("The agent is restarted, which ends what it runs in the background.".into());
        }
        if !ask.preview {
            rewind.changeset = (!files.is_empty()).then(|| self.session.head());
            if let Some(id) = rewind.changeset {
                changesets
                    .with(move |store| store.save(&id.to_string(), &files))
                    .await
                    .map_err(storage_refusal)?;
            }
            self.registry.mark_open(self.lease).await?;
            let is_same = move |it: &Session| it.undo_version() == version;
            self.lease
                .propose_if(Decision::Rewind(rewind.into()), is_same)
                .await?
                .ok_or_else(outdated)?;
            let problem = self
                .lease
                .until(|it| {
                    it.restoring().is_none().then(|| it.restore_problem().map(String::from))
                })
                .await?;
            if let Some(problem) = problem {
                return Err(ErrorCode::CannotUndo.because(format!(
                    "that was done only in part: {problem}; redo takes back the part that was done"
                )));
            }
        }
        Ok((report, first.filter(|_| ask.only != Some(UndoPart::Files)).map(Into::into)))
    }

    async fn plan_undo(
        &self,
        first: &str,
        only: Option<UndoPart>,
        is_preview: bool,
    ) -> Result<Plan, Refusal> {
        let session = &self.session;
        let mut plan = Plan::default();
        let prompts = session.prompts_from(first);
        let standing = Vec::from_iter(
            prompts.iter().filter(|id| !session.past().is_undone(id)).map(|id| id.to_string()),
        );
        let turns = match standing.len() {
            1 => "the last turn".into(),
            count => format!("the last {count} turns"),
        };
        plan.report.turns = standing.len();
        if only != Some(UndoPart::Conversation) {
            plan.rewind.reversed = changesets_in_force(session, &prompts).await?;
            plan.files =
                self.reversal(plan.rewind.reversed.clone(), &mut plan.report.remarks).await?;
            if !plan.files.is_empty() {
                plan.report.remarks.insert(0, "Edits that anyone made during a turn count as that turn's, and a redo brings them back.".into());
                plan.report
                    .remarks
                    .extend(self.remarks_on_other_sessions(plan.files.root.clone()).await);
            }
        }
        if only == Some(UndoPart::Files) {
            if plan.files.is_empty() {
                return Err(ErrorCode::CannotUndo
                    .because(format!("no file is left to restore from {turns}")));
            }
            if session.runs_in_terminal() {
                plan.report.remarks.push("Claude hears of this only with a prompt that canopy sends, so tell it if you type in its own interface.".into());
            }
            plan.rewind.notice = format!("the files that {turns} changed were restored");
            plan.rewind.note = Some(format!(
                "[The user has reverted the file changes of {turns}: {}.]",
                names(&plan.files)
            ));
            return Ok(plan);
        }
        plan.rewind.conversation = self.conversation_before(first, is_preview).await?;
        if plan.rewind.conversation.is_none() {
            plan.report.remarks.push("The agent cannot forget those turns, so it is told with its next prompt that they were undone.".into());
            let files = match only {
                Some(_) => "The files were left as they are".into(),
                None if plan.files.is_empty() => "No file had to be changed back".into(),
                None => format!("These files were changed back: {}", names(&plan.files)),
            };
            plan.rewind.note = Some(format!(
                "[The user has undone {turns}. Disregard what was asked and said there. {files}.]"
            ));
        }
        plan.rewind.notice = format!(
            "{turns} of the conversation {} undone{}",
            if standing.len() == 1 { "was" } else { "were" },
            if only.is_some() { ", and the files were left alone" } else { ", with the files" }
        );
        plan.rewind.reply_ids = standing;
        Ok(plan)
    }

    async fn plan_redo(&self) -> Result<Plan, Refusal> {
        let past = self
            .session
            .last_undo()
            .ok_or_else(|| ErrorCode::CannotUndo.because("there is no undo to take back"))?;
        let mut plan = Plan::default();
        plan.files = self
            .reversal(past.rewind.changeset.into_iter().collect(), &mut plan.report.remarks)
            .await?;
        let rewind = &mut plan.rewind;
        rewind.is_redo = true;
        rewind.reversed = past.rewind.reversed.clone();
        rewind.notice = "the undo was taken back".into();
        let has_no_later_turn = past.turns_ended == self.session.turns_ended();
        if has_no_later_turn {
            rewind.reply_ids.clone_from(&past.rewind.reply_ids);
            rewind.conversation = past.rewind.conversation.as_ref().map(|_| past.left.clone());
        } else if !past.rewind.reply_ids.is_empty() {
            plan.report.remarks.push(
                "The conversation has gone on since the undo, so only the files come back.".into(),
            );
        }
        if rewind.conversation.is_none() {
            let files = if plan.files.is_empty() {
                String::new()
            } else {
                format!(" These files have those changes again: {}.", names(&plan.files))
            };
            rewind.note = Some(format!("[The user has taken back an earlier undo.{files}]"));
        }
        plan.report.turns = rewind.reply_ids.len();
        Ok(plan)
    }

    /// Works out the changeset that reverses the changesets `ids`. Whatever cannot be reversed is
    /// described in `remarks`.
    async fn reversal(
        &self,
        ids: Vec<Seq>,
        remarks: &mut Vec<String>,
    ) -> Result<Changeset, Refusal> {
        let changesets = Changesets::of(self.planner, &self.session);
        let all = changesets.load(ids).await?;
        remarks.extend(
            all.iter()
                .flat_map(|it| &it.irreversible)
                .take(MOST_NAMED)
                .map(|it| format!("Not taken back: {it}.")),
        );
        let mut roots =
            Vec::from_iter(all.iter().filter(|it| !it.is_empty()).map(|it| it.root.clone()));
        roots.dedup();
        let root = match &roots[..] {
            [] => return Ok(Changeset::default()),
            [root] if root.is_dir() => root.clone(),
            // The checkout is no longer where the changesets say, so the session's folder has been
            // moved.
            [_] => checkout(&self.session).await?,
            _ => {
                return Err(ErrorCode::CannotUndo.because(
                    "those turns changed more than one checkout; undo them one at a time",
                ));
            }
        };
        reverse(&changesets, root, all).await
    }

    /// Copies Claude's conversation up to the prompt `first`. Returns `None` if the agent has no
    /// such conversation.
    async fn conversation_before(
        &self,
        first: &str,
        is_preview: bool,
    ) -> Result<Option<Conversation>, Refusal> {
        let located = transcripts::locate(&self.planner.config, self.session.conversation());
        let Some(transcript) = located.await.filter(|_| transcripts::covers(&self.session)) else {
            return Ok(None);
        };
        let ids = self.session.stored_ids(first);
        let id = transcripts::new_version_id(transcript.id);
        let has_turns = off_thread(move || -> io::Result<_> {
            if is_preview {
                let branch = transcript.branch()?;
                return Ok(ids.iter().any(|id| branch.start_of(*id).is_some()).then_some(true));
            }
            Ok(transcript.copy_until(Some(&ids), id)?.map(|copy| copy.is_some()))
        });
        Ok(has_turns
            .await
            .map_err(storage_refusal)?
            .map(|has_turns| Conversation { id: id.to_string(), has_turns }))
    }

    /// Returns a remark for each other session that has worked in the checkout at `root` while this one was open.
    async fn remarks_on_other_sessions(&self, root: PathBuf) -> Vec<String> {
        let own = self.session.row();
        let mut rows = self.registry.all_rows().await.unwrap_or_default();
        rows.retain(|it| {
            it.key != own.key
                && it.ssh_host.is_none()
                && it.message_count > 0
                && it.last_active_at >= own.started_at
        });
        off_thread(move || {
            let beside = rows.iter().filter(|it| it.cwd.starts_with(&root) && checkout_of(&it.cwd).as_ref() == Some(&root));
            let remark = |title| format!("The session {title:?} works in the same folder. What it changed during these turns is taken back too, and the rest of its work is kept.");
            beside.take(3).map(|it| remark(&it.title)).collect()
        })
        .await
    }
}

/// Returns the ids of these prompts' changesets that have not been undone, the earliest first.
async fn changesets_in_force(session: &Session, prompts: &[&str]) -> Result<Vec<Seq>, Refusal> {
    checkout(session)
        .await
        .map_err(|why| why.code.because(format!("{why}; {ONLY_CONVERSATION}")))?;
    let mut ids = Vec::new();
    for prompt in prompts {
        match session.changesets_of(prompt) {
            Some(known) => ids.extend(known.iter().filter(|id| !session.is_reversed(**id))),
            None if session.past().is_undone(prompt) => {}
            None => return Err(ErrorCode::CannotUndo.because(format!(
                "there is no snapshot from before that turn, or a later one; {ONLY_CONVERSATION}"
            ))),
        }
    }
    ids.sort_unstable();
    Ok(ids)
}

async fn reverse(
    changesets: &Changesets,
    root: PathBuf,
    all: Vec<Changeset>,
) -> Result<Changeset, Refusal> {
    let planned = changesets
        .with(move |store| store.plan_reversal(&root, &all))
        .await
        .map_err(storage_refusal)?;
    planned.map_err(|Collisions(names)| {
        ErrorCode::CannotUndo.because(format!(
            "nothing was changed, because later edits collide with this in: {}; take those edits out, and try again",
            listed(names.into_iter())
        ))
    })
}

/// Reverses the file changes of the turns from the prompt `first` on. This acts on a copy of the
/// session's checkout at `root`, and leaves the session's own files alone.
pub async fn restore_in_copy(
    planner: &Planner,
    session: &Session,
    first: &str,
    root: PathBuf,
) -> Result<(), Refusal> {
    let changesets = Changesets::of(planner, session);
    let all =
        changesets.load(changesets_in_force(session, &session.prompts_from(first)).await?).await?;
    let reversal = reverse(&changesets, root, all).await?;
    let skipped = changesets
        .with(move |store: &Store| store.apply(&reversal))
        .await
        .map_err(storage_refusal)?;
    if skipped.is_empty() {
        return Ok(());
    }
    Err(ErrorCode::CannotUndo
        .because(format!("these files could not be put back: {}", skipped.join(", "))))
}

fn names(changeset: &Changeset) -> String {
    listed(changeset.names())
}

fn listed(mut names: impl Iterator<Item = String>) -> String {
    let shown = Vec::from_iter(names.by_ref().take(MOST_NAMED)).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
