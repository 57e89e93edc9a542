//! Follows a turn without the interactive view, for when stdout is piped or there is no keyboard.
//!
//! Only Ctrl-C cancels. Any other end of this process leaves the turn running.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use canopy_client::{Control, Endpoint, Follower, SessionUpdate};
use canopy_terminal::conversation::Exit;
use canopy_terminal::popup::Popup;
use canopy_terminal::turn;
use canopy_terminal::{SessionState, render};
use canopy_wire::choices::Answer;
use canopy_wire::prompt::PromptTracker;
use signal_hook::consts::SIGINT;
use signal_hook::flag;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use uuid::Uuid;

use super::{Announcer, Printer, Turn};
use crate::output;

pub async fn follow(
    Turn { key, reply_id, since }: Turn,
    endpoint: &Endpoint,
    printer: Printer,
) -> Result<Exit> {
    let mut interrupts = signal(SignalKind::interrupt())?;
    // A second Ctrl-C must exit even while this thread is stuck writing to a reader that does not
    // read.
    let interrupted = Arc::new(AtomicBool::new(false));
    flag::register_conditional_shutdown(SIGINT, 130, interrupted.clone())?;
    flag::register(SIGINT, interrupted)?;
    let mut follower = Follower::attach(endpoint.clone(), key, since);
    let mut stream = Stream {
        endpoint: endpoint.clone(),
        key,
        tracker: PromptTracker::new(reply_id),
        printer,
        session_state: SessionState::default(),
        announcer: Announcer::default(),
        popup: None,
        calls: JoinSet::new(),
        cancelling: false,
    };
    loop {
        let exit = tokio::select! {
            // Check the signal first: a popup also receives SIGINT, and it must count only once.
            biased;
            _ = interrupts.recv() => stream.on_interrupt(),
            answer = answer_in(&mut stream.popup) => stream.on_answer(answer?),
            update = follower.next() => stream.on_session_update(&update?)?,
            Some(called) = stream.calls.join_next() => {
                if let (request_id, Err(error)) = called? {
                    request_id.iter().for_each(|id| stream.session_state.on_answer_failed(id, &error));
                    output::note(error);
                }
                None
            }
        };
        if let Some(exit) = exit {
            drop(stream.popup);
            return stream.printer.finish().map(|()| exit);
        }
        stream.raise_requests()?;
    }
}

struct Stream {
    endpoint: Endpoint,
    key: Uuid,
    tracker: PromptTracker,
    printer: Printer,
    session_state: SessionState,
    announcer: Announcer,
    popup: Option<Popup>,
    /// Calls run beside the stream, so that a second Ctrl-C is noticed while the daemon is away.
    /// Each returns the id of the request that it answered, if any.
    calls: JoinSet<(Option<String>, Result<(), canopy_client::Error>)>,
    cancelling: bool,
}

impl Stream {
    fn on_session_update(&mut self, update: &SessionUpdate) -> Result<Option<Exit>> {
        self.session_state.apply(update);
        self.popup.take_if(|popup| !self.session_state.is_open(popup.request_id()));
        Announcer::outage(update);
        let SessionUpdate::Events { events, .. } = update else { return Ok(None) };
        for event in events {
            if let (Printer::Reply(_) | Printer::Json, Some((_, remark))) =
                (&self.printer, render::remark(event))
            {
                output::note(remark);
            }
            // Leave the text of earlier prompts' turns out of the reply.
            if self.tracker.is_running() || !matches!(self.printer, Printer::Reply(_)) {
                self.printer.print(event)?;
            }
            if let Some(outcome) = self.tracker.observe(event) {
                return Ok(Some(Exit::Turn(outcome)));
            }
        }
        Ok(None)
    }

    fn on_interrupt(&mut self) -> Option<Exit> {
        self.popup = None;
        if std::mem::replace(&mut self.cancelling, true) {
            return Some(Exit::Abandoned);
        }
        let mut control = Control::new(self.endpoint.clone());
        let key = self.key;
        let reply_id = self.tracker.reply_id().into();
        self.calls.spawn(async move {
            (None, turn::withdraw_or_cancel(&mut control, key, reply_id).await)
        });
        None
    }

    fn on_answer(&mut self, answer: Option<Answer>) -> Option<Exit> {
        let request_id = self.popup.take()?.request_id().to_owned();
        let Some(answer) = answer else { return self.on_interrupt() };
        self.session_state.on_answer_sent(&request_id);
        let mut control = Control::new(self.endpoint.clone());
        let session = self.key.into();
        self.calls.spawn(async move {
            (
                Some(request_id.clone()),
                turn::answer(&mut control, session, request_id, answer).await,
            )
        });
        None
    }

    fn raise_requests(&mut self) -> io::Result<()> {
        match self.session_state.next_request().filter(|_| !self.cancelling && self.popup.is_none())
        {
            Some(request) if output::can_ask() => self.popup = Some(Popup::open(request.clone())?),
            Some(_) => self.announcer.requests(&self.session_state),
            None => {}
        }
        Ok(())
    }
}

async fn answer_in(popup: &mut Option<Popup>) -> io::Result<Option<Answer>> {
    match popup {
        Some(popup) => popup.answer().await,
        None => std::future::pending().await,
    }
}
