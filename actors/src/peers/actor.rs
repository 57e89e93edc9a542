//! One peer's actor: dials it, follows it for as long as it answers, and dials again.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use canopy_client::{DialError, Remote, Token};
use canopy_config::home::Home;
use canopy_config::settings;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::verbs::Via;
use canopy_wire::{ErrorCode, Refusal};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::wire::{self, Wire};
use super::{KIND, Peer, Status, cache, roster};
use crate::daemon::Daemon;
use crate::fleet::dialling::{Redial, read_text, resolve};
use crate::metrics::series;

const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// However often it is asked for, a peer that stays down is dialled no more often than this.
const SHORTEST_GAP: Duration = Duration::from_millis(500);
const GREETING_TIME: Duration = Duration::from_secs(20);

pub fn spec(daemon: &Rc<Daemon>, peer: &Rc<Peer>) -> WorkerSpec<Routine> {
    let (daemon, peer, described) = (daemon.clone(), peer.clone(), (daemon.clone(), peer.clone()));
    ChildSpec::routine(peer.name.clone(), KIND, move || {
        stay_connected(daemon.clone(), peer.clone())
    })
    .describe(move |node| {
        let (daemon, peer) = &described;
        let trouble = || daemon.fleet.machine(&peer.name, Via::Direct)?.reason;
        node.reason = node.reason.take().or_else(trouble);
    })
}

async fn stay_connected(daemon: Rc<Daemon>, peer: Rc<Peer>) {
    cache::load(&daemon, &peer).await;
    let mut redial = Redial::at_least_every(LONGEST_PAUSE);
    loop {
        let began = Instant::now();
        let Err(failure) = Box::pin(live(&daemon, &peer)).await;
        peer.joining.take();
        let is_refusal =
            matches!(failure.code, ErrorCode::Unauthorized | ErrorCode::ProtocolVersion);
        let was_up =
            matches!(*peer.status.borrow(), Status::Down { lost_at: Some(at) } if at >= began);
        if is_refusal {
            peer.status.send_replace(Status::Refused);
        } else if matches!(*peer.status.borrow(), Status::Refused) {
            peer.status.send_replace(Status::Down { lost_at: None });
        }
        let pause = redial.pause(if was_up { began.elapsed() } else { Duration::ZERO });
        if redial.is_news(&failure.message) {
            warn!(peer = peer.name, "offline: {}", failure.message);
        }
        peer.report(&daemon, |seen| seen.reason = Some(failure.message));
        if was_up {
            cache::save(&daemon, &peer).await;
        }
        sleep(pause.min(SHORTEST_GAP)).await;
        let _ = timeout(pause.saturating_sub(SHORTEST_GAP), peer.wanted.notified()).await;
    }
}

/// One connection, from its dialling to its failure.
async fn live(daemon: &Daemon, peer: &Peer) -> Result<Infallible, Refusal> {
    crate::failpoint::pass("peer");
    let remote = remote(&daemon.home, &peer.settings, token(&daemon.home, peer).await?).await?;
    let (wire, machine_id) = greet(daemon, &peer.name, &remote).await?;
    let _teardown = Teardown(daemon, peer);
    let go_up = || {
        info!(peer = peer.name, "online");
        series::PEER_CONNECTS.only().counter().increment(1);
        peer.status.send_replace(Status::Up { remote: remote.into(), machine_id });
        peer.joining.take();
    };
    roster::follow(daemon, peer, wire, go_up).await
}

/// Returns a control connection, and the id of the machine at its other end.
pub async fn greet(
    daemon: &Daemon,
    name: &str,
    remote: &Remote,
) -> Result<(Wire, String), Refusal> {
    let bad_token = || {
        ErrorCode::Unauthorized.because(format!(
"it refuses the token; make a new one there with `canopy peer invite`, and run `canopy peer add {name}` again"
))
    };
    let greeting = async {
        let mut wire = match Wire::open(remote, wire::hello()).await {
            Err(DialError::BadToken(_)) => return Err(bad_token()),
            opened => opened?,
        };
        match wire.welcome().await {
            // The mirror has no HTTP status, and refuses a token in its answer to `hello`.
            Err(refusal) if refusal.code == ErrorCode::Unauthorized => Err(bad_token()),
            welcome => Ok((wire, welcome?)),
        }
    };
    let silent = |_| ErrorCode::MachineOffline.because("it does not answer");
    let (wire, id) = timeout(GREETING_TIME, greeting).await.map_err(silent)??;
    let is_it = |peer: &Rc<Peer>| {
        peer.name != name
            && matches!(&*peer.status.borrow(), Status::Up { machine_id, .. } if *machine_id == id)
    };
    let twin = daemon.peers.all().into_iter().find(is_it).map(|it| format!("the peer {}", it.name));
    match twin.or((id == daemon.machine_id).then(|| "this very machine".into())) {
        Some(twin) => Err(ErrorCode::Unauthorized.because(format!(
            "it is {twin}; check its address or, if canopy's folder was copied there, delete `machine-id` in the copy"
        ))),
        None => Ok((wire, id)),
    }
}

pub async fn remote(
    home: &Home,
    settings: &settings::Peer,
    token: Token,
) -> Result<Remote, Refusal> {
    let remote = Remote::at(settings.url.clone(), token);
    let Some(file) = settings.ca_file.as_ref().map(|file| resolve(home, file)) else {
        return Ok(remote);
    };
    let unusable = |why| format!("{} {why}; mend `ca_file`", file.display());
    let roots = read_text(&file).await;
    roots
        .and_then(|roots| remote.trusting((roots + "\n").as_bytes()).map_err(unusable))
        .map_err(|why| ErrorCode::Unauthorized.because(why))
}

async fn token(home: &Home, Peer { name, settings, .. }: &Peer) -> Result<Token, Refusal> {
    let chosen = settings.token_file.as_ref().map(|file| resolve(home, file));
    let file = chosen.unwrap_or_else(|| super::file(home, name, "token"));
    read_text(&file).await.ok().and_then(|text| Token::parse(&text)).ok_or_else(|| {
        let file = file.display();
        ErrorCode::Unauthorized
            .because(format!("{file} holds no token; run `canopy peer add {name}`"))
    })
}

/// However a connection ends, a panic included, nothing goes on waiting for it.
struct Teardown<'a>(&'a Daemon, &'a Peer);

impl Drop for Teardown<'_> {
    fn drop(&mut self) {
        let Self(daemon, peer) = self;
        if peer.is_up() {
            peer.status.send_replace(Status::Down { lost_at: Some(Instant::now()) });
            peer.report(daemon, |seen| seen.online = false);
        }
    }
}
