//! The mirror: a plain TCP port whose clients send their token in the first line. The port is
//! closed unless the `[mirror]` settings open it.

use std::rc::Rc;

use canopy_api::Api;
use canopy_client::{Mirror, Pipe, Token};
use canopy_common::port::Port;
use canopy_common::task;
use canopy_services::access::Grant;
use canopy_supervisor::{Routine, Supervisor, WorkerSpec};
use canopy_wire::limits::OPENING_TIME;
use canopy_wire::{ErrorCode, FromDaemon, is_private, json};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::timeout;

use super::Clients;
use super::connection::Transport;
use super::port::{Listener, UnauthenticatedConnection};

const LISTENER: Listener = Listener { name: "mirror", address: |it| it.mirror.listen };

pub(super) fn spec(
    clients: Rc<Clients>,
    sockets: Supervisor,
    port: watch::Sender<Port>,
) -> WorkerSpec<Routine> {
    LISTENER.spec(clients.api.config.clone(), port, move |connection| {
        // Check the peer's address, because a Tailscale address can also be reached through the
        // machine's other networks.
        if is_private(connection.peer.ip()) {
            let name = clients.new_name("tcp");
            let clients = clients.clone();
            // The task ignores the stop signal. Its connection actor closes the socket, after it
            // has told the client that the daemon is stopping.
            task::start(&sockets, name, "tcp_socket", |_| serve(clients, connection));
        }
    })
}

async fn serve(
    clients: Rc<Clients>,
    UnauthenticatedConnection { stream, evicted, .. }: UnauthenticatedConnection,
) {
    let address = clients.api.config.settings().mirror.listen;
    let Ok(mut mirror) = Mirror::new(stream) else { return };
    let opening = tokio::select! {
        biased;
        opening = timeout(OPENING_TIME, mirror.opening()) => opening.ok().flatten(),
        _ = evicted => None,
    };
    let Some(mut opening) = opening else { return };
    let Some(grant) = check_token(&clients.api, &mut opening).await else {
        let (message, error_code) = ("unauthorized".into(), ErrorCode::Unauthorized);
        let refusal = if opening["type"] == "hello" {
            FromDaemon::HelloError { message, error_code }
        } else {
            FromDaemon::AttachError { message, error_code }
        };
        return mirror.refuse(json::to_vec(&refusal)).await;
    };
    let (near, far) = Pipe::pair();
    // This cannot fail, because a new pipe has room for a line.
    let _ = far.outbox.try_send(Ok(json::to_vec(&opening)));
    clients.admit(Transport::network(near, grant.identity()));
    tokio::select! {
        biased;
        () = grant.revoked() => {}
        () = LISTENER.moved(&clients.api.config, address) => {}
        // TCP cannot tell a client that has left from one that has only stopped sending. A client that has
        // left must not count as attached, so a session connection ends when its input does.
        () = mirror.serve(far, opening["type"] != "attach") => {}
    }
}

/// Checks the token in the first line, and removes it, because the line may be forwarded to another machine.
async fn check_token(api: &Api, opening: &mut Value) -> Option<Grant> {
    let token = Token::parse(opening.as_object_mut()?.remove("token")?.as_str()?)?;
    api.tokens.check(&token).await.ok()?
}
