//! The relay actor, which keeps this machine connected to the relay for as long as the settings name one.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use actix::prelude::*;
use canopy_common::exit::Exit;
use canopy_common::metrics::series;
use canopy_config::settings::{self, Server};
use canopy_supervisor::{ChildSpec, Shutdown, WorkerSpec};
use canopy_wire::relay::Name;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::bus::BusError;
use super::presence::{self, Publisher};
use super::{Bus, RelayContext, Status, bus, connect, incoming, outbox, outgoing, streams, watch};
use crate::dialling::Redial;
use crate::formats::{Departure, subject};

pub(crate) struct RelayActor(Rc<RelayContext>);

impl Actor for RelayActor {
    type Context = Context<Self>;
}

pub(crate) fn spec(relay_context: &Rc<RelayContext>) -> WorkerSpec<RelayActor> {
    let (relay_context, described) = (relay_context.clone(), relay_context.clone());
    ChildSpec::worker("relay", "relay", move |context: &mut Context<RelayActor>| {
        context.spawn(fut::wrap_future(follow_settings(relay_context.clone())));
        RelayActor(relay_context.clone())
    })
    .graceful()
    .deadline(bus::ANSWER_TIME)
    .describe(move |node| {
        node.reason = node.reason.take().or_else(|| described.relay.state()?.reason);
    })
}

impl Handler<Shutdown> for RelayActor {
    type Result = ();

    fn handle(&mut self, _: Shutdown, context: &mut Context<Self>) {
        let relay_context = self.0.clone();
        let send_last_heartbeat = async move {
            if let Some(bus) = relay_context
                .relay
                .current()
                .filter(|_| relay_context.exit.reason() == Some(Exit::Stopping))
            {
                let is_runner = relay_context.jobs.is_runner();
                let departure = if is_runner { Departure::ForGood } else { Departure::Stopped };
                let _ = presence::send_heartbeat(&relay_context, &bus, Some(departure)).await;
            }
        };
        // `wait` suspends the actor's other futures, so that no ordinary heartbeat follows this final one.
        context.wait(send_last_heartbeat.into_actor(self).map(|(), _, context| context.stop()));
    }
}

/// Stays connected to the relay that the settings name, and starts over whenever they change.
async fn follow_settings(relay_context: Rc<RelayContext>) {
    let mut reloads = relay_context.relay.config.subscribe();
    loop {
        let wanted = relay_context.relay.config.settings().relay().cloned();
        relay_context.relay.machines.is_incomplete.set(wanted.as_ref().is_some_and(|it| it.watch));
        let changed = reloads.wait_for(|settings| settings.relay() != wanted.as_ref());
        let stay = async {
            match &wanted {
                Some(settings) => Box::pin(stay_connected(&relay_context, settings)).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            _ = changed => {}
            () = stay => {}
        }
        watch::forget_all(&relay_context.relay);
        relay_context.relay.status.send_replace(Status::Off);
    }
}

async fn stay_connected(relay_context: &Rc<RelayContext>, settings: &settings::Relay) {
    let me = settings.machine.clone().unwrap_or_else(host_name);
    let mark_down = |reason: &str| {
        relay_context
            .relay
            .status
            .send_replace(Status::Down { me: me.clone(), reason: reason.into() })
    };
    mark_down("it is connecting");
    let mut joining = Some(relay_context.relay.machines.joining());
    let mut redial = Redial::at_least_every(settings.heartbeat);
    relay_context.relay.outbox.recover().await;
    for server in settings.url.0.iter().cycle() {
        let mut up_since = None;
        let joined = || {
            joining = None;
            up_since = Some(Instant::now());
        };
        let Err(failure) = run_connection(relay_context, settings, &me, server, joined).await;
        joining = None;
        let pause = redial.pause(up_since.map_or(Duration::ZERO, |since| since.elapsed()));
        let reason = match failure {
            BusError::Down(cause) => cause,
            BusError::Refused(refusal) => refusal.message,
        };
        mark_down(&reason);
        if redial.is_new_reason(&reason) {
            warn!("not on the relay: {reason}");
        }
        sleep(pause).await;
    }
}

/// Runs one connection to the relay's server, from dialling until it fails.
async fn run_connection(
    relay_context: &Rc<RelayContext>,
    settings: &settings::Relay,
    me: &Name,
    server: &Server,
    joined: impl FnOnce(),
) -> Result<Infallible, BusError> {
    canopy_common::failpoint::pass("relay");
    let bus =
        Rc::new(connect::connect(&relay_context.relay.config.home, settings, me, server).await?);
    let _teardown = Teardown(relay_context, &bus);
    streams::ensure(&bus).await?;
    // Subscribe before announcing, because other machines call as soon as they hear the first heartbeat.
    let calls = bus.subscribe(subject::calls_to(me) + "*").await?;
    let replies = bus.subscribe(subject::replies_to(me) + ">").await?;
    let presence = Publisher::announce(relay_context, &bus).await?;
    let mail_read = SetOnce::new();
    let mark_up = || {
        info!(server = server.url, machine = %me, "on the relay");
        series::RELAY_CONNECTS.only().counter().increment(1);
        relay_context.relay.status.send_replace(Status::Up(bus.clone()));
        relay_context.relay.machines.is_incomplete.set(false);
        joined();
    };
    let watch_others = async {
        if settings.watch {
            return watch::watch(&relay_context.relay, &bus, mark_up).await;
        }
        mark_up();
        std::future::pending().await
    };
    tokio::select! {
        lost = bus.closed() => Err(lost),
        failure = presence.run() => failure,
        failure = watch_others => failure,
        failure = incoming::mail(relay_context, &bus, &mail_read) => failure,
        failure = incoming::calls(relay_context, &bus, calls, &mail_read) => failure,
        failure = outgoing::receive_replies(&relay_context.relay, &bus, replies) => failure,
        failure = outbox::send(relay_context, &bus) => failure,
    }
}

/// Closes the bus and marks the relay as down when a connection ends, even by a panic, so that
/// nothing keeps waiting for the connection.
struct Teardown<'a>(&'a RelayContext, &'a Bus);

impl Drop for Teardown<'_> {
    fn drop(&mut self) {
        let Self(relay_context, bus) = self;
        bus.close();
        let reason = "it is reconnecting".into();
        relay_context.relay.status.send_replace(Status::Down { me: bus.me.clone(), reason });
        watch::mark_all_offline(&relay_context.relay);
    }
}

fn host_name() -> Name {
    let short = canopy_mac::host::lasting_name().parse();
    short.or_else(|_| "unnamed".parse()).expect("that is a name")
}
