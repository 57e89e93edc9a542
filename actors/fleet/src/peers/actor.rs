//! The actor for one peer. It dials the peer, follows its sessions for as long as it answers, and redials.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use canopy_client::{DialError, Remote, Token};
use canopy_common::metrics::series;
use canopy_config::home::Home;
use canopy_config::settings;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::verbs::Via;
use canopy_wire::{ErrorCode, Refusal, Welcome};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::wire::{self, Wire};
use super::{KIND, Peer, Status, cache, roster};
use crate::dialling::{Redial, read_trimmed, resolve};
use crate::peers::Peers;

const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// The shortest pause between attempts to dial a peer that is down, however often clients ask for it.
const SHORTEST_GAP: Duration = Duration::from_millis(500);
const GREETING_TIME: Duration = Duration::from_secs(20);

pub fn spec(peers: &Rc<Peers>, peer: &Rc<Peer>) -> WorkerSpec<Routine> {
    let described = (peers.clone(), peer.clone());
    let (peers, peer) = (peers.clone(), peer.clone());
    ChildSpec::routine(peer.name.clone(), KIND, move || stay_connected(peers.clone(), peer.clone()))
        .describe(move |node| {
            let (peers, peer) = &described;
            let last_failure = || peers.machines.machine(&peer.name, Via::Direct)?.reason;
            node.reason = node.reason.take().or_else(last_failure);
        })
}

async fn stay_connected(peers: Rc<Peers>, peer: Rc<Peer>) {
    cache::load(&peers, &peer).await;
    let mut redial = Redial::at_least_every(LONGEST_PAUSE);
    loop {
        let began = Instant::now();
        let Err(failure) = Box::pin(run_connection(&peers, &peer)).await;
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
        if redial.is_new_reason(&failure.message) {
            warn!(peer = peer.name, "offline: {}", failure.message);
        }
        peer.report(&peers, |seen| seen.reason = Some(failure.message));
        if was_up {
            cache::save(&peers, &peer).await;
        }
        sleep(pause.min(SHORTEST_GAP)).await;
        let _ = timeout(pause.saturating_sub(SHORTEST_GAP), peer.wanted.notified()).await;
    }
}

/// Runs one connection to the peer, from dialling until it fails.
async fn run_connection(peers: &Peers, peer: &Peer) -> Result<Infallible, Refusal> {
    canopy_common::failpoint::pass("peer");
    let token = token(&peers.config.home, peer).await?;
    let remote = remote(&peers.config.home, &peer.settings, token).await?;
    let (wire, Welcome { machine_id, revision, .. }) = greet(peers, &peer.name, &remote).await?;
    peer.report(peers, |seen| seen.revision = Some(revision));
    let _teardown = Teardown(peers, peer);
    let mark_online = || {
        info!(peer = peer.name, "online");
        series::PEER_CONNECTS.only().counter().increment(1);
        peer.status.send_replace(Status::Up { remote: remote.into(), machine_id });
        peer.joining.take();
    };
    roster::follow(peers, peer, wire, mark_online).await
}

/// Opens a control connection to the peer `name`, and returns it with the welcome of the machine at its other end.
/// Fails if that machine is this one, or is already connected under another name.
pub async fn greet(peers: &Peers, name: &str, remote: &Remote) -> Result<(Wire, Welcome), Refusal> {
    let bad_token = || {
        ErrorCode::Unauthorized.because(format!(
            "it refuses the token; check the address, or make a new token there with `canopy peer invite`, and run `canopy peer add {name}` again"
        ))
    };
    let greeting = async {
        let mut wire = match Wire::open(&peers.sockets, name, remote, wire::hello()).await {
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
    let (wire, welcome) = timeout(GREETING_TIME, greeting).await.map_err(silent)??;
    let id = &welcome.machine_id;
    let is_same_machine = |peer: &Rc<Peer>| {
        peer.name != name
            && matches!(&*peer.status.borrow(), Status::Up { machine_id, .. } if machine_id == id)
    };
    let known_as = match peers.all().into_iter().find(is_same_machine) {
        Some(other) => Some(format!("the peer {}", other.name)),
        None if *id == peers.machine_id => Some("this very machine".into()),
        None => None,
    };
    match known_as {
Some(known_as) => Err(ErrorCode::Unauthorized.because(format!(
            "it is {known_as}; check its address or, if canopy's folder was copied there, delete `machine-id` in the copy"
        ))),
        None => Ok((wire, welcome)),
    }
}

/// Returns the peer's stored token unless the peer refuses it. Fails if the peer cannot be reached, since nothing
/// then says that the token needs replacing.
pub async fn working_token(peers: &Peers, peer: &Peer) -> Result<Option<Token>, Refusal> {
    let Ok(token) = token(&peers.config.home, peer).await else { return Ok(None) };
    let remote = remote(&peers.config.home, &peer.settings, token.clone()).await?;
    match greet(peers, &peer.name, &remote).await {
        Err(refusal) if refusal.code == ErrorCode::Unauthorized => Ok(None),
        greeted => greeted.map(|_| Some(token)),
    }
}

/// Combines a peer's address, its token and any certificates that its settings name into something to dial.
pub async fn remote(
    home: &Home,
    settings: &settings::Peer,
    token: Token,
) -> Result<Remote, Refusal> {
    let remote = Remote::at(settings.url.clone(), token);
    let Some(file) = settings.ca_file.as_ref().map(|file| resolve(home, file)) else {
        return Ok(remote);
    };
    let unusable = |why| {
        format!("{} {why}; check --ca-file, or the peer's ca_file in config.toml", file.display())
    };
    let roots = read_trimmed(&file).await;
    roots
        .and_then(|roots| remote.trusting((roots + "\n").as_bytes()).map_err(unusable))
        .map_err(|why| ErrorCode::Unauthorized.because(why))
}

async fn token(home: &Home, Peer { name, settings, .. }: &Peer) -> Result<Token, Refusal> {
    let chosen = settings.token_file.as_ref().map(|file| resolve(home, file));
    let file = chosen.unwrap_or_else(|| super::file(home, name, "token"));
    read_trimmed(&file).await.ok().and_then(|text| Token::parse(&text)).ok_or_else(|| {
        let file = file.display();
        ErrorCode::Unauthorized
            .because(format!("{file} holds no token; run `canopy peer add {name}`"))
    })
}

/// Marks the peer as down when its connection ends, even by a panic, so that nothing keeps waiting for it.
struct Teardown<'a>(&'a Peers, &'a Peer);

impl Drop for Teardown<'_> {
    fn drop(&mut self) {
        let Self(peers, peer) = self;
        if peer.is_up() {
            peer.status.send_replace(Status::Down { lost_at: Some(Instant::now()) });
            peer.report(peers, |seen| seen.online = false);
        }
    }
}
