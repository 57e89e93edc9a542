//! Routes each HTTP request by its path.

use canopy_common::metrics::series;
use hyper::body::Incoming;
use hyper::header::{ALLOW, CONNECTION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use hyper::{Method, Request, StatusCode};

use super::guard::{self, Addresses, Denial, Source};
use super::message::{Response, text, with_header};
use super::socket::Protocol;
use super::{Server, credentials, handshake, login};

pub async fn answer(server: &Server, addresses: Addresses, request: Request<Incoming>) -> Response {
    route(server, addresses, request).await.unwrap_or_else(refusal)
}

async fn route(
    server: &Server,
    addresses: Addresses,
    request: Request<Incoming>,
) -> Result<Response, Denial> {
    let api = &server.clients.api;
    let path = request.uri().path();
    let settings = api.config.settings();
    let source = guard::check(addresses, &settings.http, &request)?;
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    let method_not_allowed =
        || with_header(ALLOW, "GET, HEAD", text(StatusCode::METHOD_NOT_ALLOWED, "use GET\n"));
    Ok(match path {
        "/ws" | "/acp" => {
            let protocol = if path == "/ws" { Protocol::Wire } else { Protocol::Acp };
            let grant = credentials::check(server, addresses.peer, request.headers()).await?;
            handshake::upgrade(server, request, protocol, grant)
        }
        "/login" => login::answer(&api.devices, request).await,
        "/metrics" | "/healthz" => {
            if source == Source::Elsewhere {
                credentials::check(server, addresses.peer, request.headers()).await?;
            }
            match path {
                _ if !is_read => method_not_allowed(),
                "/metrics" => scrape(server).await,
                _ => health(server),
            }
        }
        _ => match server.assets.find(path) {
            Some(_) if !is_read => method_not_allowed(),
            Some(asset) => {
                server
                    .assets
                    .serve(asset, request.headers(), settings.http.public_url.as_ref())
                    .await
            }
            None => text(StatusCode::NOT_FOUND, "not found; `canopy web` opens the console\n"),
        },
    })
}

async fn scrape(server: &Server) -> Response {
    series::CONNECTIONS.of("unix").gauge().set(server.clients.local.len() as f64);
    series::CONNECTIONS
        .of("http")
        .gauge()
        .set((server.connections.len() + server.websockets.len()) as f64);
    let response = text(StatusCode::OK, canopy_services::scrape::scrape(&server.scraper).await);
    with_header(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8", response)
}

/// Answers `/healthz`. All actors share this thread, so any answer shows that none of them is blocking it.
fn health(server: &Server) -> Response {
    match server.clients.api.exit.reason() {
        None => text(StatusCode::OK, "ok\n"),
        Some(_) => text(StatusCode::SERVICE_UNAVAILABLE, "leaving\n"),
    }
}

fn refusal(denial: Denial) -> Response {
    match denial {
        Denial::NoToken => {
            let why = "this needs a valid token; `canopy token create NAME` makes one\n";
            with_header(WWW_AUTHENTICATE, "Bearer", text(StatusCode::UNAUTHORIZED, why))
        }
        Denial::TooManyFailures => {
            let why = "too many attempts came without a valid token; try again in a minute\n";
            let response = with_header(RETRY_AFTER, "60", text(StatusCode::TOO_MANY_REQUESTS, why));
            with_header(CONNECTION, "close", response)
        }
        Denial::TokensUnreadable => text(
            StatusCode::SERVICE_UNAVAILABLE,
            "the tokens cannot be read; `canopy token ls` or `canopy device ls` says why\n",
        ),
        Denial::ForeignHost => text(
            StatusCode::FORBIDDEN,
            "canopy does not answer to this host name; use the address that it listens on, or set public_url under [http] in config.toml\n",
        ),
        Denial::ForeignOrigin => text(
            StatusCode::FORBIDDEN,
            "this request's Origin is not canopy's own address; behind a proxy, set public_url under [http] in config.toml\n",
        ),
    }
}
