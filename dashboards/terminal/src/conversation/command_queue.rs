//! Sends the person's commands to the daemon, in order.

use std::path::PathBuf;
use std::time::Duration;

use canopy_client::{Control, Endpoint, Error};
use canopy_wire::ErrorCode;
use canopy_wire::choices::{Answer, Change};
use canopy_wire::environment::Environment;
use canopy_wire::verbs::{
    Cancel, EditMessage, FindFiles, ReadTaskOutput, RenameSession, RequestRecap, ResumeQueue,
    SendMessage, SetEffort, SetMode, SetModel, SteerMessage, StopSession, StopTask, Undo, UndoPart,
    WithdrawMessage,
};
use tokio::sync::mpsc;
use uuid::Uuid;

use crate::render::{tasks, undo};
use crate::text::{Line, Tone};
use crate::{images, turn};

const MOST_FILES: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Command {
    Prompt {
        text: String,
        steer: bool,
        images: Vec<PathBuf>,
        at: Option<SendTime>,
    },
    Answer {
        request_id: String,
        answer: Answer,
    },
    /// Cancels the running turn, and withdraws the queued prompts.
    Cancel,
    /// Ends the running turn, and keeps the queue.
    Interrupt {
        reply_id: Option<String>,
    },
    WithdrawOrCancel {
        reply_id: String,
    },
    Withdraw {
        reply_id: String,
    },
    Edit {
        reply_id: String,
        text: String,
    },
    Steer {
        reply_id: String,
    },
    ResumeQueue,
    Change(Change),
    Recap,
    /// Without a `version`, this requests a preview. With the `version` of a preview, it performs
    /// the undo that the preview showed.
    Undo {
        before: usize,
        only: Option<UndoPart>,
        redo: bool,
        version: Option<u64>,
    },
    ReadTask {
        task_id: String,
    },
    StopTask {
        task_id: String,
    },
    Rename(String),
    Stop,
}

/// The time until which the daemon holds a prompt.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SendTime {
    pub unix_seconds: f64,
    /// The time as the person wrote it, such as `+90m`.
    pub typed: String,
}

impl Command {
    /// The text that returns to the prompt box if this command fails. A prompt keeps its slash
    /// command, so that Enter sends it in the same way as before.
    pub fn into_draft(self) -> Option<String> {
        match self {
            Self::Prompt { text, at: Some(at), .. } => Some(format!("/at {} {text}", at.typed)),
            Self::Prompt { text, steer: true, .. } => Some(format!("/steer {text}")),
            Self::Prompt { text, .. } | Self::Edit { text, .. } => Some(text),
            _ => None,
        }
    }
}

pub(crate) type Outcome = Result<Reply, Error>;

/// What a command's response adds to the screen. Most add nothing, since their effect shows in the
/// session's events.
#[derive(Default)]
pub struct Reply {
    pub lines: Vec<Line>,
    /// The command to send if the person agrees to what `lines` say.
    pub(crate) proposal: Option<Command>,
    /// Text for the prompt box.
    pub draft: Option<String>,
}

impl From<Vec<Line>> for Reply {
    fn from(lines: Vec<Line>) -> Self {
        Self { lines, ..Self::default() }
    }
}

pub(super) struct CommandQueue {
    commands: mpsc::UnboundedSender<Command>,
    outcomes: mpsc::UnboundedReceiver<(Command, Outcome)>,
}

impl CommandQueue {
    pub fn new(endpoint: Endpoint, key: Uuid) -> Self {
        let (commands, mut inbox) = mpsc::unbounded_channel::<Command>();
        let (report, outcomes) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut control = Control::new(endpoint);
            while let Some(command) = inbox.recv().await {
                let outcome = deliver(&mut control, key, command.clone()).await;
                let _ = report.send((command, outcome));
            }
        });
        Self { commands, outcomes }
    }

    pub fn send(&self, command: Command) {
        // The send cannot fail, since the task lives as long as this sender.
        let _ = self.commands.send(command);
    }

    pub async fn next_outcome(&mut self) -> Option<(Command, Outcome)> {
        self.outcomes.recv().await
    }

    /// Waits until the queued commands have been sent, and returns the first failure.
    pub async fn finish(mut self, time_limit: Duration) -> Result<(), super::Error> {
        drop(self.commands);
        let all_sent = async {
            while let Some((_, outcome)) = self.outcomes.recv().await {
                outcome?;
            }
            Ok(())
        };
        tokio::time::timeout(time_limit, all_sent).await.map_err(|_| super::Error::Unconfirmed)?
    }
}

/// Returns this process's environment for a local daemon only, since it must never leave the
/// machine.
pub(crate) fn environment_for(control: &Control) -> Option<Environment> {
    control.endpoint().is_local().then(Environment::current)
}

/// Finds the files that could complete an `@` mention.
pub(crate) async fn find_files(
    control: &mut Control,
    key: Uuid,
    query: String,
) -> Result<Vec<String>, Error> {
    Ok(control
        .call(&FindFiles { session: key.into(), query, limit: Some(MOST_FILES) })
        .await?
        .files)
}

pub(crate) async fn deliver(control: &mut Control, key: Uuid, command: Command) -> Outcome {
    let session = key.into();
    let env = environment_for(control);
    let delivered = match command {
        Command::ReadTask { task_id } => {
            return Ok(
                tasks::output(&control.call(&ReadTaskOutput { session, task_id }).await?).into()
            );
        }
        Command::StopTask { task_id } => {
            let stopped = control.call(&StopTask { session, task_id }).await?;
            return Ok(vec![Line::new(Tone::Dim, tasks::outcome(&stopped))].into());
        }
        Command::Undo { before, only, redo, version } => {
            let ask = Undo {
                session,
                before: Some(before),
                only,
                redo,
                preview: version.is_none(),
                version,
                ..Undo::default()
            };
            let report = control.call(&ask).await?;
            return Ok(match version {
                Some(_) => Reply { draft: report.prompt, ..Reply::default() },
                None => {
                    let proposal =
                        Command::Undo { before, only, redo, version: Some(report.version) };
                    Reply { proposal: Some(proposal), ..undo::report(&ask, &report).into() }
                }
            });
        }
        Command::Prompt { text, steer, images, at } => {
            let attachments = images.iter().filter_map(|path| images::read(path)).collect();
            let reply_id = Some(Uuid::new_v4().to_string());
            control
                .call(&SendMessage {
                    session,
                    text,
                    reply_id,
                    steer,
                    attachments,
                    at: at.map(|at| at.unix_seconds),
                    env,
                    ..SendMessage::default()
                })
                .await
                .map(drop)
        }
        Command::Answer { request_id, answer } => {
            turn::answer(control, session, request_id, answer).await
        }
        Command::Cancel => control.call(&Cancel { session, ..Cancel::default() }).await.map(drop),
        Command::Interrupt { reply_id } => {
            control.call(&Cancel { session, reply_id, keep_queue: true }).await.map(drop)
        }
        Command::WithdrawOrCancel { reply_id } => {
            turn::withdraw_or_cancel(control, key, reply_id).await
        }
        Command::Withdraw { reply_id } => {
            control.call(&WithdrawMessage { session, reply_id }).await.map(drop)
        }
        Command::Edit { reply_id, text } => {
            control.call(&EditMessage { session, reply_id, text }).await.map(drop)
        }
        Command::Steer { reply_id } => {
            control.call(&SteerMessage { session, reply_id }).await.map(drop)
        }
        Command::ResumeQueue => control.call(&ResumeQueue { session, env }).await.map(drop),
        Command::Change(Change::Mode(permission_mode)) => {
            control.call(&SetMode { session, permission_mode }).await.map(drop)
        }
        Command::Change(Change::Model(model)) => {
            control.call(&SetModel { session, model }).await.map(drop)
        }
        Command::Change(Change::Effort(effort)) => {
            control.call(&SetEffort { session, effort }).await.map(drop)
        }
        Command::Recap => {
            match control.call(&RequestRecap { session, env, wait: false }).await?.reason {
                Some(reason) => Err(ErrorCode::Unsupported.because(reason).into()),
                None => Ok(()),
            }
        }
        Command::Rename(title) => control.call(&RenameSession { session, title }).await.map(drop),
        Command::Stop => control.call(&StopSession { session }).await.map(drop),
    };
    delivered.map(|()| Reply::default())
}
