//! Every connection of the dashboard's.

use std::collections::HashMap;

use canopy_client::{
    Bulletin, Control, Endpoint, Error, Follower, News, Presence, Since, watch_roster,
};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::machines::{MachineId, Machines, SessionId};
use super::orders::{Chore, Order, Report, Task};
use super::perform::perform;
use crate::conversation::courier::Errand;

pub enum Incoming {
    Bulletin(Bulletin),
    /// Of the session on the screen.
    News(Result<News, Error>),
    Report(Report),
    /// How the opening of a session is getting on.
    Progress(String),
}

pub struct Dispatcher {
    endpoint: Endpoint,
    reporter: mpsc::Sender<Incoming>,
    inbox: mpsc::Receiver<Incoming>,
    follower: Option<(SessionId, Follower)>,
    presence: Presence,
    /// Each session's errands arrive in the order given.
    lanes: HashMap<SessionId, mpsc::UnboundedSender<Order>>,
    /// How many orders that change something have no report yet.
    unconfirmed: usize,
    tasks: JoinSet<()>,
}

impl Dispatcher {
    pub fn start(endpoint: Endpoint) -> Self {
        let ((reporter, inbox), mut tasks) = (mpsc::channel(16), JoinSet::new());
        tasks.spawn(watch_roster(endpoint.clone(), reporter.clone(), Incoming::Bulletin));
        let (presence, lanes) = (Presence::new(endpoint.clone()), HashMap::new());
        Self { endpoint, reporter, inbox, follower: None, presence, lanes, unconfirmed: 0, tasks }
    }

    fn way_to(&self, machine: MachineId, machines: &Machines) -> Endpoint {
        self.endpoint.clone().on(machines[machine].name.as_deref())
    }

    /// Attaches to this session and to no other, so that the others turn unread.
    pub fn follow(&mut self, wanted: Option<(SessionId, Since)>, machines: &Machines) {
        self.follower.take_if(|(followed, _)| Some(*followed) != wanted.map(|(id, _)| id));
        if let Some((id, since)) = wanted.filter(|_| self.follower.is_none()) {
            let endpoint = self.way_to(id.machine, machines);
            self.follower = Some((id, Follower::with_status(endpoint, id.key, since)));
        }
    }

    /// The person has pressed a key, with this session in sight.
    pub fn touch(&mut self, seen: Option<SessionId>) {
        self.presence.touch(seen.map(|id| id.key).as_slice());
    }

    pub fn send(&mut self, order: Order, machines: &Machines) {
        while self.tasks.try_join_next().is_some() {}
        self.unconfirmed += usize::from(changes_something(&order.task));
        let (machine, reporter) = (order.machine, self.reporter.clone());
        let lane = match order.task {
            // It must work while an errand ahead of it waits for an agent that hangs.
            Task::Session(_, Chore::Errand(Errand::Stop)) => None,
            Task::Session(key, Chore::Errand(_)) => Some(SessionId { machine, key }),
            _ => None,
        };
        let sender = lane.and_then(|lane| self.lanes.remove(&lane)).unwrap_or_else(|| {
            let (sender, mut orders) = mpsc::unbounded_channel::<Order>();
            let watcher = reporter.clone();
            let show = move |step: Option<&str>| {
                step.into_iter()
                    .for_each(|step| drop(watcher.try_send(Incoming::Progress(step.into()))))
            };
            let endpoint = self.way_to(machine, machines);
            // A look that crosses `daemon stop` must not undo it.
            let endpoint =
                if changes_something(&order.task) { endpoint } else { endpoint.if_running() };
            let mut control = Control::new(endpoint).reporting(show);
            self.tasks.spawn(async move {
                while let Some(order) = orders.recv().await {
                    let outcome = perform(&mut control, order.task.clone()).await;
                    let _ = reporter.send(Incoming::Report(Report { order, outcome })).await;
                }
            });
            sender
        });
        // The task lives as long as this sender.
        let _ = sender.send(order);
        self.lanes.extend(lane.map(|lane| (lane, sender)));
    }

    /// Cancel safe.
    pub async fn next(&mut self) -> Incoming {
        let news = async {
            match &mut self.follower {
                Some((_, follower)) => follower.next().await,
                None => std::future::pending().await,
            }
        };
        let incoming = tokio::select! {
            Some(incoming) = self.inbox.recv() => incoming,
            news = news => Incoming::News(news),
        };
        match &incoming {
            Incoming::News(Err(_)) => self.follower = None,
            Incoming::Report(it) if changes_something(&it.order.task) => self.unconfirmed -= 1,
            _ => {}
        }
        incoming
    }

    /// Waits for the changes that are under way.
    pub async fn finish(mut self) -> Result<(), super::Error> {
        self.follower = None;
        while self.unconfirmed > 0 {
            if let Incoming::Report(Report { order, outcome: Err(error) }) = self.next().await
                && changes_something(&order.task)
            {
                return Err(error.into());
            }
        }
        Ok(())
    }
}

fn changes_something(task: &Task) -> bool {
    match task {
        Task::Session(_, chore) => !matches!(
            chore,
            Chore::Older { .. } | Chore::Files { .. } | Chore::CheckExists | Chore::Changes
        ),
        task => matches!(task, Task::Open { .. } | Task::Fork(_)),
    }
}
