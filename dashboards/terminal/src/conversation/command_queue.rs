//! Sends the person's commands to the daemon, in order.

use std::time::Duration;

use canopy_client::{Control, Endpoint, Error};
use canopy_wire::ErrorCode;
use canopy_wire::choices::{Answer, Change};
use canopy_wire::environment::Environment;
use canopy_wire::verbs::{
    Cancel, EditMessage, RenameSession, RequestRecap, ResumeQueue, SendMessage, SetEffort, SetMode,
    SetModel, SteerMessage, StopSession, WithdrawMessage,
};
use tokio::sync::mpsc;
use uuid::Uuid;

use crate::turn;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Command {
    Prompt { text: String, steer: bool },
    Answer { request_id: String, answer: Answer },
    Cancel,
    WithdrawOrCancel { reply_id: String },
    Withdraw { reply_id: String },
    Edit { reply_id: String, text: String },
    Steer { reply_id: String },
    ResumeQueue,
    Change(Change),
    Recap,
    Rename(String),
    Stop,
}

pub(super) struct CommandQueue {
    commands: mpsc::UnboundedSender<Command>,
    failures: mpsc::UnboundedReceiver<(Command, Error)>,
}

impl CommandQueue {
    pub fn new(endpoint: Endpoint, key: Uuid) -> Self {
        let (commands, mut inbox) = mpsc::unbounded_channel::<Command>();
        let (report, failures) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut control = Control::new(endpoint);
            while let Some(command) = inbox.recv().await {
                if let Err(error) = deliver(&mut control, key, command.clone()).await {
                    let _ = report.send((command, error));
                }
            }
        });
        Self { commands, failures }
    }

    pub fn send(&self, command: Command) {
        // The send cannot fail, since the task lives as long as this sender.
        let _ = self.commands.send(command);
    }

    /// Waits for a command to fail. Successes are not reported, since they show in the session's
    /// events.
    pub async fn failure(&mut self) -> (Command, Error) {
        match self.failures.recv().await {
            Some(failure) => failure,
            None => std::future::pending().await,
        }
    }

    /// Waits until the queued commands have been sent, and returns the first failure.
    pub async fn finish(mut self, time_limit: Duration) -> Result<(), super::Error> {
        drop(self.commands);
        let failure = tokio::time::timeout(time_limit, self.failures.recv())
            .await
            .map_err(|_| super::Error::Unconfirmed)?;
        failure.map_or(Ok(()), |(_, error)| Err(error.into()))
    }
}

/// Returns this process's environment for a local daemon only, since it must never leave the
/// machine.
pub(crate) fn environment_for(control: &Control) -> Option<Environment> {
    control.endpoint().is_local().then(Environment::current)
}

pub(crate) async fn deliver(
    control: &mut Control,
    key: Uuid,
    command: Command,
) -> Result<(), Error> {
    let (session, env) = (key.into(), environment_for(control));
    match command {
        Command::Prompt { text, steer } => {
            let reply_id = Some(Uuid::new_v4().to_string());
            control
                .call(&SendMessage {
                    session,
                    text,
                    reply_id,
                    steer,
                    env,
                    ..SendMessage::default()
                })
                .await
                .map(drop)
        }
        Command::Answer { request_id, answer } => {
            turn::answer(control, session, request_id, answer).await
        }
        Command::Cancel => control.call(&Cancel { session, reply_id: None }).await.map(drop),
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
    }
}
