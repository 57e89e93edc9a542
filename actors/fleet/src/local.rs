//! How the relay and jobs run verbs on this machine.

use canopy_wire::verbs::Verb;
use canopy_wire::{ErrorCode, Refusal, json};
use futures_util::future::LocalBoxFuture;
use serde_json::Value;

/// Runs verbs with the rights of a named token, so that every check on network clients applies.
/// This is a trait to avoid a dependency cycle: the crate that implements the verbs depends on this
/// crate for the verbs about other machines.
pub trait LocalVerbs {
    /// Runs the verb on this machine, even if `params` names another. `machine` is the machine that
    /// sent the request, if any.
    fn run<'a>(
        &'a self,
        machine: Option<String>,
        verb: &'a str,
        params: Value,
    ) -> LocalBoxFuture<'a, Result<Value, Refusal>>;
}

impl dyn LocalVerbs {
    pub(crate) async fn ask<V: Verb>(&self, params: &V) -> Result<V::Result, Refusal> {
        let result = self.run(None, V::NAME, json::to_value(params)).await?;
        serde_json::from_value(result)
            .map_err(|error| ErrorCode::Internal.because(error.to_string()))
    }
}
