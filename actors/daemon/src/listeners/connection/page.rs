//! Serves a session connection without `events`, by joining the client to the socket of the agent's
//! own web page.
//!
//! Lines pass both ways without being parsed. The one exception is a request from the agent's side,
//! which is how a page prompts, answers or changes a mode. Such a request runs as this client's,
//! with the usual checks.

use bytes::Bytes;
use canopy_api::lanes::Lane;
use canopy_api::request::Request;
use canopy_api::verbs;
use canopy_session::fold::{AfterStop, Phase, Session};
use canopy_sessions::session::{SessionHandle, UpgradeHold};
use canopy_wire::limits::WIRE_LINE;
use canopy_wire::{Attach, Call, ErrorCode, FromDaemon, Lines, Refusal, Response, json};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio_util::codec::FramedRead;

use super::serving::WAITING_REQUESTS;
use super::transport::parse;
use super::{Client, End};

const REQUEST: &[u8] = br#"{"type":"request","#;

pub struct Page {
    lines: FramedRead<OwnedReadHalf, Lines>,
    /// Delays upgrades of the daemon for a network client that has not said that it attaches again after a restart.
    _upgrade_hold: Option<UpgradeHold>,
}

impl Page {
    /// Connects to the page's socket, after waiting for an agent that is still starting. Forwards
    /// the page's `attach_ok` to the client.
    pub async fn join(
        client: &Client,
        handle: &SessionHandle,
        mut attach: Attach,
    ) -> Result<Self, Refusal> {
        let conversation = handle
            .until(|session| match session.phase() {
                Phase::Running => Some(Ok(session.conversation().into())),
                _ => not_running_refusal(session).map(Err),
            })
            .await??;
        let gone =
            || ErrorCode::Unavailable.because("the agent's page does not answer; attach again");
        let socket = UnixStream::connect(&*client.api.config.home.page_socket(handle.key)).await;
        let (reader, writer) = socket.map_err(|_| gone())?.into_split();
        let _ = client.page.set(writer.into());
        attach.session = handle.key.into();
        attach.session.session_id = Some(conversation);
        attach.compress = client.outbox.agree_on(attach.compress);
        client.pass_to_page(&json::to_vec(&attach)).await;
        let mut lines = FramedRead::new(reader, Lines::plain(WIRE_LINE));
        let accepted = lines.next().await.and_then(Result::ok).ok_or_else(gone)?;
        client.outbox.send_line(accepted.into()).await.map_err(|_| gone())?;
        let would_be_lost = !attach.restart && !client.identity.is_local();
        Ok(Self { lines, _upgrade_hold: would_be_lost.then(|| handle.hold_upgrade()) })
    }

    /// Passes the page's lines to the client and runs the page's requests, until the page's socket closes.
    pub async fn relay(mut self, client: &Client, handle: &SessionHandle) -> End {
        let mut running = FuturesUnordered::new();
        loop {
            let line = tokio::select! {
                biased;
                Some(()) = running.next() => continue,
                line = self.lines.next(), if running.len() < WAITING_REQUESTS => line,
            };
            let Some(Ok(line)) = line else { break };
            if line.starts_with(REQUEST) {
                running.push(run(client, line.into()));
            } else if client.outbox.send_line(line.into()).await.is_err() {
                return End::Gone;
            }
        }
        match handle.session().and_then(|session| not_running_refusal(&session)) {
            Some(refusal) => End::attach_error(refusal),
            None => End::With(FromDaemon::SessionRestarting.into()),
        }
    }
}

async fn run(client: &Client, line: Bytes) {
    let request = Request::begin(&client.api, client, Lane::PageEntry).await;
    let Ok(Call { id, verb, params }) = parse(line, json::parse).await else {
        return;
    };
    let response =
        FromDaemon::Response(Response::new(id, verbs::run(&request, &verb, params).await));
    client.pass_to_page(&json::to_vec(&response)).await;
}

/// Returns the refusal that explains why the session is not running, or `None` while its agent is
/// running or about to run.
fn not_running_refusal(session: &Session) -> Option<Refusal> {
    let phase = session.phase();
    let is_ending =
        matches!(phase, Phase::Stopping { then: AfterStop::Rest | AfterStop::Park, .. });
    let reason = phase.reason().filter(|_| is_ending || phase.is_at_rest())?;
    let message = format!("the session is not running: {reason}; send it a prompt to wake it");
    Some(ErrorCode::NotRunning.because(message))
}

impl Client {
    /// Writes `message` to the agent's page, or does nothing if the client has joined none. Errors
    /// are ignored, because [`Page::relay`] notices a closed socket.
    pub(super) async fn pass_to_page(&self, message: &[u8]) {
        let Some(page) = self.page.get() else { return };
        // A WebSocket message may contain newlines, but the page's socket takes one message per line.
        let on_one_line = message.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte });
        let line = Vec::from_iter(on_one_line.chain([b'\n']));
        let _ = page.lock().await.write_all(&line).await;
    }
}
