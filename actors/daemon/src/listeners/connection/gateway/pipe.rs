//! Pipes a session connection to a peer, a line at a time. The peer keeps the event cursor, so a
//! client that does not read stalls only its own connection to the peer.

use canopy_api::agents;
use canopy_fleet::peers::{Link, Wire, unpacked};
use canopy_fleet::table::{self, strip_local_params};
use canopy_wire::json::{self, Unreadable};
use canopy_wire::{Attach, ErrorCode, FromDaemon, Response};
use serde_json::Value;

use super::{Client, End, session_key};
use crate::listeners::connection::transport::{Inbox, parse, too_deep};

pub async fn carry(
    client: &Client,
    inbox: &mut Inbox,
    link: &Link,
    attach: &Attach,
    mut opening: Value,
) -> Result<(), End> {
    strip_local_params(&mut opening);
    let Wire { up, mut down } = link.connect(opening).await.map_err(End::attach_error)?;
    let _counted = session_key(attach).map(|key| client.api.fleet.peers.count_client(key));
    let compress = client.outbox.agree_on(attach.compress);
    let upward = async {
        while let Some(line) = inbox.next().await {
            match parse(line?, parse_for_forwarding).await {
                Ok(frame) => match refusal_of(client, &frame).await {
                    Some(refusal) => client.outbox.send(&refusal).await?,
                    None => drop(up.send(Ok(json::to_vec(&frame))).await),
                },
                Err(Unreadable::TooDeep) => return Err(End::error(too_deep())),
                Err(Unreadable::Malformed(_)) => {}
            }
        }
        client.outbox.closed().await;
        Err(End::Gone)
    };
    let downward = async {
        let gone = || End::attach_error(table::offline(link.machine()));
        let first = unpacked(down.recv().await).await.ok_or_else(gone)?;
        let mut first: serde_json::Map<_, Value> = json::parse(&first).map_err(|_| gone())?;
        // The peer has refused this machine's token, which the client must not take for a refusal of its own.
        if first.get("errorCode") == Some(&json::to_value(&ErrorCode::Unauthorized)) {
            return Err(gone());
        } else if compress.is_none() {
            first.remove("compress");
        }
        client.outbox.send_line(json::to_vec(&first)).await?;
        // Don't forward the peer's notice that it is stopping or restarting, which would seem to be
        // about this daemon. The client learns why the stream ended when it attaches again.
        while let Some(line) =
            unpacked(down.recv().await).await.filter(|it| !is_shutdown_notice(it))
        {
            client.outbox.send_line(line).await?;
        }
        Ok(())
    };
    tokio::select! {
        end = upward => end,
        end = downward => end,
        () = link.lost() => Err(End::Gone),
        // The client attaches again after its cursor, and so moves to the better link.
        () = link.superseded() => Err(End::Gone),
    }
}

/// Returns the refusal to send if the client is an agent and `frame` is a request that agents may not make.
async fn refusal_of(client: &Client, frame: &Value) -> Option<FromDaemon> {
    let (id, verb) = (frame["id"].as_str()?, frame["verb"].as_str()?);
    let checked = agents::check_request(&client.api, &client.identity, verb, &frame["params"]);
    Some(FromDaemon::Response(Response::new(id.into(), Err(checked.await.err()?))))
}

/// Parses a client's line and, if it is a request, removes the parameters that must not leave this machine.
fn parse_for_forwarding(line: &[u8]) -> Result<Value, Unreadable> {
    let mut frame: Value = json::parse(line)?;
    if frame["type"] == "request"
        && let Some(params) = frame.get_mut("params")
    {
        // Keep the `machine` parameter. This connection leads to one machine, which must see the
        // parameter in order to refuse a request for another.
        let machine = params.get("machine").cloned();
        strip_local_params(params);
        if let Some(machine) = machine {
            params["machine"] = machine;
        }
    }
    Ok(frame)
}

fn is_shutdown_notice(line: &[u8]) -> bool {
    [&br#"{"type":"daemon_restarting"}"#[..], br#"{"type":"daemon_stopping"}"#].contains(&line)
}
