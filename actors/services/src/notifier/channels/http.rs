//! Sends a notification as an HTTP POST. Each request builds its own client, so that no connection
//! or certificate stays in memory between notifications.

use std::error::Error;
use std::time::{Duration, SystemTime};

use canopy_common::off_thread;
use canopy_config::settings::Receiver;
use canopy_wire::json;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, RequestBuilder, Response, Url, redirect};
use serde_json::Value;
use tokio_rustls::rustls::crypto::ring;

use super::Failure;
use crate::access::is_loopback;

const CONNECT_TIME: Duration = Duration::from_secs(5);
const EXCHANGE_TIME: Duration = Duration::from_secs(10);

pub async fn post_json(receiver: &Receiver, url: Url, body: &Value) -> Result<(), Failure> {
    let mut request = post(url).await?.header(CONTENT_TYPE, "application/json");
    if let Some(token) = &receiver.token {
        request = request.bearer_auth(token);
    }
    finish(request.body(json::to_vec(body))).await
}

pub async fn post(url: Url) -> Result<RequestBuilder, Failure> {
    let is_plain = url.scheme() == "http";
    let is_local = is_loopback(&url);
    // Build the client off the actors' thread, because reading the system's certificates blocks.
    let client = off_thread(move || {
        // Use `ring`. The other crypto provider has post-quantum key exchange, but takes minutes to compile.
        #[expect(deprecated)]
        let _ = ring::default_provider().install_default();
        let mut client = Client::builder()
            .user_agent("canopy")
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIME)
            .timeout(EXCHANGE_TIME);
        if is_plain {
            client = client.tls_certs_only([]);
        }
        if is_local { client.no_proxy() } else { client }.build()
    });
    Ok(client.await.map_err(|error| Failure::Final(root_cause(error)))?.post(url))
}

pub async fn finish(request: RequestBuilder) -> Result<(), Failure> {
    let response = request.send().await.map_err(|error| match error {
        _ if error.is_connect() => {
            let cause = canopy_mac::network::explain(root_cause(error));
            Failure::Temporary(format!("cannot connect: {cause}"), Duration::ZERO)
        }
        // The request may have arrived, so don't send it again.
        _ => Failure::Final(format!("no answer came: {}", root_cause(error))),
    })?;
    let status = response.status();
    if status.is_success() {
        return Ok(());
    }
    let asked = response
        .headers()
        .get(RETRY_AFTER)
        .and_then(|it| pause(it.to_str().ok()?, SystemTime::now()));
    let cause = format!("it answered {status}{}", reason(response).await.unwrap_or_default());
    Err(match status.as_u16() {
        300..400 => Failure::Final(format!("{cause}, and canopy follows no redirect")),
        404 | 410 => Failure::Gone(cause),
        429 | 500 | 502 | 503 => Failure::Temporary(cause, asked.unwrap_or_default()),
        _ => Failure::Final(cause),
    })
}

/// Parses a `Retry-After` header, which holds either a number of seconds or a date.
fn pause(retry_after: &str, now: SystemTime) -> Option<Duration> {
    let until = || httpdate::parse_http_date(retry_after).ok()?.duration_since(now).ok();
    retry_after.parse().map(Duration::from_secs).ok().or_else(until)
}

/// Extracts the one-word reason that Apple's push service gives for an error. Nothing else from a
/// response body is passed on, no matter who chose the URL.
async fn reason(mut response: Response) -> Option<String> {
    let body: Value = json::parse(&response.chunk().await.ok()??).ok()?;
    let is_word = |it: &&str| it.len() <= 40 && it.chars().all(|it| it.is_ascii_alphabetic());
    body["reason"].as_str().filter(is_word).map(|word| format!(" ({word})"))
}

fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_asked_for_in_seconds_or_by_date() {
        let seconds = |text| pause(text, SystemTime::UNIX_EPOCH).map(|it| it.as_secs());
        let asked = ["7", "Thu, 01 Jan 1970 00:02:00 GMT", "soon"];
        assert_eq!(asked.map(seconds), [Some(7), Some(120), None]);
    }
}
