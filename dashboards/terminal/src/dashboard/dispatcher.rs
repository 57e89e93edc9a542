//! Owns all of the dashboard's connections to the daemon.

use std::collections::HashMap;

use canopy_client::{
    Control, Endpoint, Error, Follower, Presence, RosterUpdate, SessionUpdate, Since, watch_roster,
};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::machines::{MachineId, Machines, SessionId};
use super::perform::perform;
use super::tasks::{MachineTask, SessionCommand, Task, TaskResult};
use crate::conversation::command_queue::Command;

pub enum Incoming {
    RosterUpdate(RosterUpdate),
    /// An update for the session on the screen.
    SessionUpdate(Result<SessionUpdate, Error>),
    TaskResult(TaskResult),
    /// The step that a long request has reached, or `None` once it has ended.
    Progress(Option<String>),
}

/// The queue of one session's commands, which a worker performs in the order given.
struct Lane {
    worker: mpsc::UnboundedSender<MachineTask>,
    /// The number of tasks whose results have not come back yet.
    outstanding: usize,
}

pub struct Dispatcher {
    endpoint: Endpoint,
    results: mpsc::Sender<Incoming>,
    inbox: mpsc::Receiver<Incoming>,
    follower: Option<(SessionId, Follower)>,
    presence: Presence,
    /// A lane for each session that has commands outstanding.
    lanes: HashMap<SessionId, Lane>,
    /// The number of tasks that change something and still await their result. Quitting waits for
    /// them.
    unconfirmed: usize,
    tasks: JoinSet<()>,
}

impl Dispatcher {
    pub fn start(endpoint: Endpoint) -> Self {
        let (results, inbox) = mpsc::channel(16);
        let mut tasks = JoinSet::new();
        tasks.spawn(watch_roster(endpoint.clone(), results.clone(), Incoming::RosterUpdate));
        let presence = Presence::new(endpoint.clone());
        let lanes = HashMap::new();
        Self { endpoint, results, inbox, follower: None, presence, lanes, unconfirmed: 0, tasks }
    }

    fn endpoint_of(&self, machine: MachineId, machines: &Machines) -> Endpoint {
        self.endpoint.clone().on(machines[machine].name.as_deref())
    }

    /// Attaches to the `wanted` session and detaches from any other, since a session with a client
    /// attached never becomes unread.
    pub fn follow(&mut self, wanted: Option<(SessionId, Since)>, machines: &Machines) {
        self.follower.take_if(|(followed, _)| Some(*followed) != wanted.map(|(id, _)| id));
        if let Some((id, since)) = wanted.filter(|_| self.follower.is_none()) {
            let endpoint = self.endpoint_of(id.machine, machines);
            self.follower = Some((id, Follower::with_status(endpoint, id.key, since)));
        }
    }

    /// Reports that the person has pressed a key while this session was visible.
    pub fn touch(&mut self, seen: Option<SessionId>) {
        self.presence.touch(seen.map(|id| id.key).as_slice());
    }

    pub fn send(&mut self, machine_task: MachineTask, machines: &Machines) {
        while self.tasks.try_join_next().is_some() {}
        self.unconfirmed += usize::from(changes_something(&machine_task.task));
        let session = lane_of(&machine_task);
        let mut lane =
            session.and_then(|session| self.lanes.remove(&session)).unwrap_or_else(|| Lane {
                worker: self.spawn_worker(&machine_task, machines),
                outstanding: 0,
            });
        // The send cannot fail, since the worker lives as long as its sender.
        let _ = lane.worker.send(machine_task);
        lane.outstanding += 1;
        if let Some(session) = session {
            self.lanes.insert(session, lane);
        }
    }

    /// Starts a worker with its own connection to the machine of the `first` task. It performs the
    /// tasks that it is sent in order, and ends when the returned sender is dropped.
    fn spawn_worker(
        &mut self,
        first: &MachineTask,
        machines: &Machines,
    ) -> mpsc::UnboundedSender<MachineTask> {
        let (sender, mut machine_tasks) = mpsc::unbounded_channel::<MachineTask>();
        let progress = self.results.clone();
        let report_step = move |step: Option<&str>| {
            drop(progress.try_send(Incoming::Progress(step.map(Into::into))))
        };
        let endpoint = self.endpoint_of(first.machine, machines);
        // A read-only task starts no daemon, or it could undo a concurrent `daemon stop`.
        let endpoint =
            if changes_something(&first.task) { endpoint } else { endpoint.if_running() };
        let mut control = Control::new(endpoint).reporting(report_step);
        let results = self.results.clone();
        self.tasks.spawn(async move {
            while let Some(machine_task) = machine_tasks.recv().await {
                let outcome = perform(&mut control, machine_task.task.clone()).await;
                let _ =
                    results.send(Incoming::TaskResult(TaskResult { machine_task, outcome })).await;
            }
        });
        sender
    }

    /// Waits for the next update or result. Cancel safe.
    pub async fn next(&mut self) -> Incoming {
        let update = async {
            match &mut self.follower {
                Some((_, follower)) => follower.next().await,
                None => std::future::pending().await,
            }
        };
        let incoming = tokio::select! {
            Some(incoming) = self.inbox.recv() => incoming,
            update = update => Incoming::SessionUpdate(update),
        };
        match &incoming {
            Incoming::SessionUpdate(Err(_)) => self.follower = None,
            Incoming::TaskResult(result) => self.on_finished(&result.machine_task),
            _ => {}
        }
        incoming
    }

    /// Counts a task as finished. A lane with nothing outstanding is dropped, which ends its worker
    /// and closes its connection.
    fn on_finished(&mut self, machine_task: &MachineTask) {
        self.unconfirmed -= usize::from(changes_something(&machine_task.task));
        let Some(session) = lane_of(machine_task) else { return };
        let Some(lane) = self.lanes.get_mut(&session) else { return };
        lane.outstanding -= 1;
        if lane.outstanding == 0 {
            self.lanes.remove(&session);
        }
    }

    /// Waits for the results of the tasks that change something.
    pub async fn finish(mut self) -> Result<(), super::Error> {
        self.follower = None;
        while self.unconfirmed > 0 {
            if let Incoming::TaskResult(TaskResult { machine_task, outcome: Err(error) }) =
                self.next().await
                && changes_something(&machine_task.task)
            {
                return Err(error.into());
            }
        }
        Ok(())
    }
}

/// Returns the session whose earlier commands must finish before this task starts, or `None` if the task can
/// start at once.
fn lane_of(machine_task: &MachineTask) -> Option<SessionId> {
    match machine_task.task {
        // A stop skips the queue, since a command ahead of it may be waiting for an agent that
        // hangs.
        Task::Session(_, SessionCommand::Conversation(Command::Stop)) => None,
        Task::Session(_, SessionCommand::Conversation(Command::ReadTask { .. })) => None,
        Task::Session(
            key,
            SessionCommand::Conversation(_)
            | SessionCommand::SaveComment(_)
            | SessionCommand::SendReview,
        ) => Some(SessionId { machine: machine_task.machine, key }),
        _ => None,
    }
}

fn changes_something(task: &Task) -> bool {
    match task {
        Task::Session(_, session_command) => !matches!(
            session_command,
            SessionCommand::Older { .. }
                | SessionCommand::Files { .. }
                | SessionCommand::Changes(_)
                | SessionCommand::Conversation(Command::ReadTask { .. })
        ),
        task => matches!(task, Task::Open { .. } | Task::Fork(_)),
    }
}
