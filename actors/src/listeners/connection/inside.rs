//! Verbs for callers inside the daemon that act for another machine: the relay, and jobs.
//!
//! Each is taken for a client with a token, so every guard holds for them.

use std::rc::Rc;

use canopy_client::Pipe;
use canopy_wire::verbs::Verb;
use canopy_wire::{ErrorCode, Refusal, json};
use serde_json::Value;

use super::request::{Lane, Request};
use super::{Client, Transport, verbs};
use crate::access::Identity;
use crate::daemon::Daemon;

/// Runs on this machine, whatever the params name. `machine` is the one that asked, if one did.
pub async fn run(
    daemon: &Rc<Daemon>,
    machine: Option<String>,
    verb: &str,
    params: Value,
) -> Result<Value, Refusal> {
    let transport = Transport::network(Pipe::pair().0, Identity::Relay { machine });
    let (client, _) = Client::new(daemon.clone(), transport);
    let request = Request::begin(&client, Lane::Main).await;
    Box::pin(verbs::run(&request, verb, params)).await
}

pub async fn ask<V: Verb>(daemon: &Rc<Daemon>, params: &V) -> Result<V::Result, Refusal> {
    let result = run(daemon, None, V::NAME, json::to_value(params)).await?;
    serde_json::from_value(result).map_err(|error| ErrorCode::Internal.because(error.to_string()))
}
