//! The lines of both connections, in both directions.

use std::sync::LazyLock;

use canopy_wire::verbs::{self, Verb};
use canopy_wire::{FromClient, FromDaemon, json};
use serde_json::Value;

use crate::Dice;
use crate::samples::Samples;

static LINES: LazyLock<Samples> =
    LazyLock::new(|| Samples::new(include_str!("../samples/wire.jsonl")));

/// The lenient reader agrees with a strict one, and whatever it reads can be cut to any size.
pub fn json(dice: &mut Dice) {
    let line = if dice.one_in(2) { dice.bytes(255).to_vec() } else { LINES.line(dice) };
    let read = json::parse::<Value>(&line).ok();
    if let Ok(strict) = serde_json::from_slice::<Value>(&line)
        && !strict.to_string().contains("RawValue")
    {
        assert_eq!(read.as_ref(), Some(&strict));
    }
    // Nesting is never cut, so there must be room for the deepest.
    let limit = 300 + dice.below(100);
    let fitted = json::fit(&read, limit);
    json::parse_own::<Value>(&fitted).unwrap();
    assert!(fitted.len() <= limit && !fitted.contains(&b'\n'), "{read:?} in {limit}");
}

/// What is understood is understood again once it has been written back.
pub fn frames(dice: &mut Dice) {
    let line = LINES.line(dice);
    if let Ok(frame) = json::parse::<FromDaemon>(&line) {
        json::parse_own::<FromDaemon>(&json::to_vec(&frame)).unwrap();
    }
    let Ok(frame) = json::parse::<FromClient>(&line) else { return };
    json::parse_own::<FromClient>(&json::to_vec(&frame)).unwrap();
    let FromClient::Request(call) = frame else { return };
    macro_rules! each {
        ($($topic:ident { $($name:ident($params:ident) -> $result:ident: $reach:ident;)* })*) => {
            $($(params::<verbs::$params>(&call.params);)*)*
        };
    }
    canopy_wire::all_verbs!(each);
}

fn params<V: Verb>(given: &Value) {
    if let Ok(params) = serde_json::from_value::<V>(given.clone()) {
        let written = json::to_value(&params);
        let again: V = serde_json::from_value(written.clone()).unwrap();
        assert_eq!(json::to_value(&again), written, "{}", V::NAME);
    }
}
