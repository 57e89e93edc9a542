//! Canopy's plain TCP port, where the token is in the first line. It is closed unless `[mirror]` opens it.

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
use super::port::{Listener, Stranger};

const LISTENER: Listener = Listener { name: "mirror", address: |it| it.mirror.listen };

pub(super) fn spec(
    clients: Rc<Clients>,
    sockets: Supervisor,
    port: watch::Sender<Port>,
) -> WorkerSpec<Routine> {
    LISTENER.spec(clients.api.config.clone(), port, move |stranger| {
        // An address of the tailnet can be reached through the machine's other networks too.
        if is_private(stranger.peer.ip()) {
            let (name, clients) = (clients.new_name("tcp"), clients.clone());
            // Its connection closes it, once that has said its farewell.
            task::start(&sockets, name, "tcp_socket", |_| serve(clients, stranger));
        }
    })
}

async fn serve(clients: Rc<Clients>, Stranger { stream, evicted, .. }: Stranger) {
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
        let refusal = match opening["type"] == "hello" {
            true => FromDaemon::HelloError { message, error_code },
            false => FromDaemon::AttachError { message, error_code },
        };
        return mirror.refuse(json::to_vec(&refusal)).await;
    };
    let (near, far) = Pipe::pair();
    // A new pipe has room for a line.
    let _ = far.outbox.try_send(Ok(json::to_vec(&opening)));
    clients.admit(Transport::network(near, grant.identity()));
    tokio::select! {
        biased;
        () = grant.revoked() => {}
        () = LISTENER.moved(&clients.api.config, address) => {}
        // TCP cannot tell a client that has left from one that only listens, and the first must not count.
        () = mirror.serve(far, opening["type"] != "attach") => {}
    }
}

/// Takes the token out of the line, which may be passed on to another machine.
async fn check_token(api: &Api, opening: &mut Value) -> Option<Grant> {
    let token = Token::parse(opening.as_object_mut()?.remove("token")?.as_str()?)?;
    api.tokens.check(&token).await.ok()?
}
