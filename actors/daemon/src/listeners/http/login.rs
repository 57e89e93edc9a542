//! Serves `/login`, where a browser trades a code for a token. No cookie is used, since a browser
//! would send it to every port of the host.
//!
//! Failures here are not counted against an address, because a console whose login is stale asks
//! again and again. A code that the user types has its own count of wrong guesses.

use canopy_services::access::{Devices, LoginRequest};
use canopy_wire::limits::OPENING_TIME;
use canopy_wire::verbs::{LogIn, LoggedIn};
use canopy_wire::{ErrorCode, Refusal, json};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, WWW_AUTHENTICATE};
use hyper::{HeaderMap, Method, Request, StatusCode};
use serde::Serialize;
use tokio::time::timeout;

use super::credentials::{bearer, origin};
use super::message::{Response, text, with_header};

const LONGEST_BODY: usize = 4096;

pub async fn answer(devices: &Devices, request: Request<Incoming>) -> Response {
    let outcome = match *request.method() {
        Method::POST => log_in(devices, request).await.map(|it| as_json(StatusCode::OK, &it)),
        Method::GET | Method::HEAD => {
            verify(devices, request.headers()).await.map(|()| text(StatusCode::NO_CONTENT, ""))
        }
        _ => Ok(with_header(
            ALLOW,
            "GET, HEAD, POST",
            text(StatusCode::METHOD_NOT_ALLOWED, "use POST\n"),
        )),
    };
    outcome.unwrap_or_else(refusal)
}

async fn log_in(devices: &Devices, request: Request<Incoming>) -> Result<LoggedIn, Refusal> {
    let bad = |why: &str| ErrorCode::BadRequest.because(why);
    let (head, body) = request.into_parts();
    let origin = origin(&head.headers)
        .ok_or_else(|| bad("a login needs an Origin; for a script, use `canopy token create`"))?;
    let body = timeout(OPENING_TIME, Limited::new(body, LONGEST_BODY).collect()).await;
    let body = body.ok().and_then(Result::ok).ok_or_else(|| {
        bad(&format!("the body must come at once, and be at most {LONGEST_BODY} bytes"))
    })?;
    // Use a fixed message, because serde's own message could quote the login code.
    let LogIn { code, name } = json::parse(&body.to_bytes())
        .map_err(|_| bad(r#"the body must be JSON such as {"code": "…", "name": "My phone"}"#))?;
    let token = bearer(&head.headers);
    devices.log_in(LoginRequest { code: &code, name: &name, origin: &origin, token }).await
}

/// Checks that a browser's token is still valid. A page cannot see why a WebSocket was refused, so
/// it asks here. `Origin` is optional, because a page's GET requests do not carry it.
async fn verify(devices: &Devices, headers: &HeaderMap) -> Result<(), Refusal> {
    let stale = || {
        ErrorCode::Unauthorized
            .because("this browser is not logged in; run `canopy web` or `canopy pair`")
    };
    let token = bearer(headers).ok_or_else(stale)?;
    let origin = origin(headers);
    let fits = |bound: &str| origin.as_ref().is_none_or(|origin| origin == bound);
    devices.check(&token, fits).await?.map(drop).ok_or_else(stale)
}

fn refusal(Refusal { code, message }: Refusal) -> Response {
    let body = serde_json::json!({"error": message, "errorCode": code});
    match code {
        ErrorCode::Unauthorized => {
            with_header(WWW_AUTHENTICATE, "Bearer", as_json(StatusCode::UNAUTHORIZED, &body))
        }
        ErrorCode::BadRequest | ErrorCode::InvalidParams => as_json(StatusCode::BAD_REQUEST, &body),
        ErrorCode::TooManyDevices => as_json(StatusCode::CONFLICT, &body),
        _ => as_json(StatusCode::SERVICE_UNAVAILABLE, &body),
    }
}

fn as_json(status: StatusCode, body: &impl Serialize) -> Response {
    with_header(CONTENT_TYPE, "application/json", text(status, json::to_vec(body)))
}
