//! Finds and checks the token in an HTTP request.

use std::net::IpAddr;
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use canopy_api::Api;
use canopy_client::Token;
use canopy_services::access::Grant;
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, ORIGIN, SEC_WEBSOCKET_PROTOCOL};
use tracing::warn;

use super::guard::Denial;
use super::message::header_items;
use super::{Server, failures};

/// The prefix of a subprotocol name that carries a token. A browser cannot set a header on a
/// WebSocket, but it can name a subprotocol.
const SUBPROTOCOL: &str = "rcs.auth.";

/// Checks the request's token, and counts a failure against `peer` if it is not valid. A valid
/// token is accepted whatever the count. So a stranger who shares an address with the token's
/// owner, as everyone does behind a proxy, cannot lock the owner out.
pub async fn check(server: &Server, peer: IpAddr, headers: &HeaderMap) -> Result<Grant, Denial> {
    if let Some(token) = bearer(headers).or_else(|| decode(subprotocol(headers)?))
        && let Some(grant) = look_up(&server.clients.api, &token, origin(headers)).await?
    {
        return Ok(grant);
    }
    let count = server.failures.borrow_mut().add(peer, Instant::now());
    if count == failures::ALLOWED + 1 {
        warn!(%peer, "too many requests came without a live token");
    }
    Err(if count > failures::ALLOWED { Denial::TooManyFailures } else { Denial::NoToken })
}

/// Looks `token` up among the named tokens and among the logged-in devices. If one of the two files
/// is damaged, its tokens are refused, but those in the other file still work.
async fn look_up(
    api: &Api,
    token: &Token,
    origin: Option<String>,
) -> Result<Option<Grant>, Denial> {
    let named = api.tokens.check(token).await;
    let device = match origin {
        Some(origin) => api.devices.check(token, |bound| bound == origin).await,
        None => Ok(None),
    };
    match (named, device) {
        (Ok(Some(grant)), _) | (_, Ok(Some(grant))) => Ok(Some(grant)),
        (Ok(None), Ok(None)) => Ok(None),
        (Err(_), _) | (_, Err(_)) => Err(Denial::TokensUnreadable),
    }
}

/// Returns the `Origin` header in lower case. `guard::check` has already refused any foreign origin.
pub fn origin(headers: &HeaderMap) -> Option<String> {
    Some(headers.get(ORIGIN)?.to_str().ok()?.to_ascii_lowercase())
}

/// Returns the offered subprotocol that carries a token. The answer to the handshake must repeat it.
pub fn subprotocol(headers: &HeaderMap) -> Option<&str> {
    header_items(headers, SEC_WEBSOCKET_PROTOCOL).find(|name| name.starts_with(SUBPROTOCOL))
}

pub fn bearer(headers: &HeaderMap) -> Option<Token> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    Token::parse(token).filter(|_| scheme.eq_ignore_ascii_case("bearer"))
}

fn decode(subprotocol: &str) -> Option<Token> {
    let encoded = subprotocol.strip_prefix(SUBPROTOCOL)?.trim_end_matches('=');
    Token::parse(str::from_utf8(&URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()?)
}
