//! Upgrades an HTTP request that has a valid token to a WebSocket.

use canopy_common::task;
use canopy_services::access::Grant;
use canopy_wire::limits::CONNECTIONS;
use hyper::body::Incoming;
use hyper::header::{
    CONNECTION, HeaderName, HeaderValue, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY,
    SEC_WEBSOCKET_PROTOCOL, SEC_WEBSOCKET_VERSION, UPGRADE,
};
use hyper::{Method, Request, StatusCode};
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use super::message::{Response, header_items, text, with_header};
use super::socket::{self, Protocol};
use super::{Server, credentials};
use crate::listeners::connection::too_many_clients;

const VERSION: &str = "13";

pub fn upgrade(
    server: &Server,
    request: Request<Incoming>,
    protocol: Protocol,
    grant: Grant,
) -> Response {
    let Some(response) = acceptance(&request) else {
        let response = text(StatusCode::UPGRADE_REQUIRED, "this path takes only a WebSocket\n");
        return with_header(
            SEC_WEBSOCKET_VERSION,
            VERSION,
            with_header(UPGRADE, "websocket", response),
        );
    };
    if server.websockets.len().max(server.clients.count()) >= CONNECTIONS {
        return text(StatusCode::SERVICE_UNAVAILABLE, too_many_clients().message + "\n");
    }
    let clients = server.clients.clone();
    let upgrade = hyper::upgrade::on(request);
    task::start(&server.websockets, clients.new_name(&grant.name), "websocket", move |stopping| {
        socket::serve(clients, upgrade, protocol, grant, stopping)
    });
    response
}

/// Builds the response that accepts a WebSocket handshake, or returns `None` if `request` is not one.
fn acceptance(request: &Request<Incoming>) -> Option<Response> {
    let headers = request.headers();
    let lists = |name: HeaderName, word: &str| {
        header_items(headers, name).any(|item| item.eq_ignore_ascii_case(word))
    };
    let is_handshake = request.method() == Method::GET
        && lists(CONNECTION, "upgrade")
        && lists(UPGRADE, "websocket")
        && lists(SEC_WEBSOCKET_VERSION, VERSION);
    let key = headers.get(SEC_WEBSOCKET_KEY).filter(|_| is_handshake)?;
    let mut response =
        with_header(CONNECTION, "upgrade", with_header(UPGRADE, "websocket", Response::default()));
    *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
    let accept = HeaderValue::try_from(derive_accept_key(key.as_bytes())).ok()?;
    response.headers_mut().insert(SEC_WEBSOCKET_ACCEPT, accept);
    if let Some(subprotocol) = credentials::subprotocol(headers) {
        response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, subprotocol.parse().ok()?);
    }
    Some(response)
}
