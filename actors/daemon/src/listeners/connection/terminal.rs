//! Serves a terminal connection, by joining the client to a terminal host as one of its viewers.
//!
//! Nothing is queued here. If the client stops reading, the host sees a stalled viewer, and skips output for it.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::BytesMut;
use canopy_api::agents;
use canopy_journal::holder::Message;
use canopy_journal::terminal::{FromHost, ToHost};
use canopy_wire::{AttachTerminal, ErrorCode, FromClient, FromDaemon, Refusal, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

use super::transport::Inbox;
use super::{Client, End};

const READ_SIZE: usize = 64 * 1024;

pub async fn serve(client: &Client, inbox: &mut Inbox, attach: AttachTerminal) -> End {
    let (from_host, mut to_host) = match connect(client, &attach).await {
        Ok(host) => host.into_split(),
        Err(refusal) => return End::attach_error(refusal),
    };
    send(&mut to_host, ToHost::Size(attach.size)).await;
    tokio::select! {
        end = pass_output(from_host, client) => end,
        end = pass_input(inbox, to_host) => end,
    }
}

async fn connect(client: &Client, attach: &AttachTerminal) -> Result<UnixStream, Refusal> {
    let api = &client.api;
    if !client.identity.is_owner() || client.is_forwarded.get() {
        return Err(ErrorCode::LocalOnly
            .because("a session's terminal opens only on the session's own machine, or on a device paired with that machine"));
    }
    agents::check_terminal(api, &client.identity).await?;
    let key = api.sessions.registry.resolve(&attach.session).await?.key;
    let home = &api.config.home;
    let socket = if attach.shell { home.shell_socket(key) } else { home.terminal_socket(key) };
    UnixStream::connect(&*socket).await.map_err(|_| not_running())
}

fn not_running() -> Refusal {
    ErrorCode::NotRunning.because(
        "that terminal is not running; open Claude's interface or the shell again to start it",
    )
}

async fn pass_output(mut host: OwnedReadHalf, client: &Client) -> End {
    let mut inbox = BytesMut::new();
    loop {
        match FromHost::decode(&mut inbox) {
            Ok(Some(FromHost::Output(bytes))) => {
                let frame = FromDaemon::TerminalOutput { data: BASE64_STANDARD.encode(bytes) };
                if client.outbox.send(&frame).await.is_err() {
                    return End::Gone;
                }
            }
            Ok(Some(FromHost::Exited(status))) => {
                return End::With(FromDaemon::TerminalExited { status }.into());
            }
            // The client has a terminal for this connection alone, so it has no modes to restore.
            Ok(Some(FromHost::Reset(_))) => {}
            Ok(None) => {
                inbox.reserve(READ_SIZE);
                if !matches!(host.read_buf(&mut inbox).await, Ok(1..)) {
                    return End::attach_error(not_running());
                }
            }
            Err(_) => return End::attach_error(not_running()),
        }
    }
}

async fn pass_input(inbox: &mut Inbox, mut host: OwnedWriteHalf) -> End {
    loop {
        let line = match inbox.next().await {
            Some(Ok(line)) => line,
            Some(Err(end)) => return end,
            None => return End::Gone,
        };
        match json::parse(&line) {
            Ok(FromClient::TerminalResize(size)) => send(&mut host, ToHost::Size(size)).await,
            Ok(FromClient::TerminalInput { data }) => match BASE64_STANDARD.decode(data) {
                Ok(bytes) => send(&mut host, ToHost::Input(bytes.into())).await,
                Err(error) => {
                    return End::error(
                        ErrorCode::BadRequest.because(format!("`data` must be Base64: {error}")),
                    );
                }
            },
            Ok(_) | Err(_) => {}
        }
    }
}

/// Sends a message to the host. Errors are ignored, because [`pass_output`] notices a host that has gone.
async fn send(host: &mut OwnedWriteHalf, message: ToHost) {
    let _ = host.write_all(&message.to_frame()).await;
}
