//! What an editor sends to `canopy acp`, here with no daemon behind it.

use std::sync::LazyLock;

use canopy_client::acp::{SessionDefaults, serve};
use canopy_client::{Endpoint, Pipe};
use canopy_config::home::Home;
use canopy_wire::json;
use serde_json::Value;

use crate::Dice;
use crate::samples::Samples;

static LINES: LazyLock<Samples> =
    LazyLock::new(|| Samples::new(include_str!("../samples/editor.jsonl")));

/// Each request gets one reply, and nothing but JSON-RPC comes out.
pub fn bridge(dice: &mut Dice) {
    let lines: Vec<_> = (0..1 + dice.below(4)).map(|_| LINES.line(dice)).collect();
    let home = tempfile::tempdir().unwrap();
    let (Pipe { mut inbox, outbox }, far) = Pipe::pair();
    let send = async {
        let outbox = outbox;
        for line in &lines {
            outbox.send(Ok(line.clone())).await.unwrap();
        }
    };
    let mut replies: Vec<Value> = Vec::new();
    let receive = async {
        while let Some(line) = inbox.recv().await {
            replies.push(json::parse_own(&line.unwrap()).unwrap());
        }
    };
    let bridge = serve(far, Endpoint::new(Home::at(home.path())), SessionDefaults::default());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::join!(send, receive, bridge) });

    replies.retain(|it| it["method"] != "session/update" || it.get("id").is_some());
    assert!(replies.len() <= lines.len());
    for reply in &replies {
        assert!(reply["jsonrpc"] == "2.0" && reply.get("id").is_some(), "{reply}");
        assert!(reply.get("result").is_some() != reply["error"]["code"].is_i64(), "{reply}");
    }
    let requests = lines.iter().filter_map(|line| json::parse::<Value>(line).ok());
    for request in requests.filter(|it| it["method"].is_string() && it["id"].is_u64()) {
        let reply = replies.iter().position(|reply| reply["id"] == request["id"]);
        replies.remove(reply.unwrap_or_else(|| panic!("{request} got no reply")));
    }
}
