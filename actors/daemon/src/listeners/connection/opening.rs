//! Handles a connection's first line, which decides whether it is a control, a session or a terminal connection.

use canopy_api::{agents, verbs};
use canopy_wire::json::{self, Unreadable};
use canopy_wire::limits::{CONNECTIONS, OPENING_TIME};
use canopy_wire::{
    Attach, AttachTerminal, ErrorCode, FromClient, FromDaemon, Hello, PROTOCOL_VERSION, Refusal,
    Welcome,
};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use super::attachment::Attachment;
use super::transport::{Inbox, too_deep};
use super::{Client, End, gateway};

pub enum Opened {
    Control,
    Session(Box<Attachment>),
    Terminal(AttachTerminal),
    /// The session is on another machine. `line` is the first line as it arrived, to be forwarded there.
    Elsewhere {
        machine: String,
        attach: Box<Attach>,
        line: Value,
    },
}

pub async fn open(client: &Client, inbox: &mut Inbox, has_room: bool) -> Result<Opened, End> {
    let bad = |why: String| ErrorCode::BadRequest.because(why);
    let line = timeout(OPENING_TIME, first_line(inbox)).await.map_err(|_| {
        End::hello_error(bad(format!(
            "no hello or attach came within {} s",
            OPENING_TIME.as_secs()
        )))
    })??;
    inbox.lift_opening_limit();
    let refuse = if line["type"] == "hello" { End::hello_error } else { End::attach_error };
    if !has_room {
        return Err(refuse(too_many_clients()));
    }
    client.is_forwarded.set(line["forwarded"] == true);
    // An agent may not join the extension's page, because the page can answer requests and change the mode.
    if line["type"] == "attach" && line["events"] != true {
        let action = "join a session's page";
        agents::check_action(&client.api, &client.identity, action).await.map_err(refuse)?;
    }
    match FromClient::deserialize(&line) {
        Ok(FromClient::Hello(hello)) => welcome(client, hello).await.map(|()| Opened::Control),
        Ok(FromClient::Attach(attach)) => match gateway::machine_for(client, &attach).await? {
            None => Attachment::open(client, attach).await.map(|it| Opened::Session(it.into())),
            Some(machine) => Ok(Opened::Elsewhere { machine, attach: attach.into(), line }),
        },
        Ok(FromClient::AttachTerminal(attach)) => Ok(Opened::Terminal(attach)),
        Ok(FromClient::ListRecents) => {
            let recents = verbs::list_recents(&client.api).await.map_err(End::error)?;
            Err(End::With(recents.into()))
        }
        Ok(_) => Err(refuse(bad("expected attach, or hello".into()))),
        Err(error) => Err(refuse(bad(format!("the first line is wrong: {error}")))),
    }
}

pub fn too_many_clients() -> Refusal {
    let message = format!("{CONNECTIONS} clients are connected, which is the limit; close some");
    ErrorCode::TooManyConnections.because(message)
}

/// Returns the first line that is valid JSON, skipping malformed lines.
async fn first_line(inbox: &mut Inbox) -> Result<Value, End> {
    loop {
        match json::parse(&inbox.next().await.ok_or(End::Gone)??) {
            Ok(line) => return Ok(line),
            Err(Unreadable::Malformed(_)) => {}
            Err(Unreadable::TooDeep) => return Err(End::hello_error(too_deep())),
        }
    }
}

async fn welcome(client: &Client, hello: Hello) -> Result<(), End> {
    if hello.protocol_version != PROTOCOL_VERSION {
        let older = if hello.protocol_version < PROTOCOL_VERSION { "client" } else { "daemon" };
        let message = format!(
            "protocol version {} is not {PROTOCOL_VERSION}: the {older} is older; upgrade it",
            hello.protocol_version
        );
        return Err(End::hello_error(ErrorCode::ProtocolVersion.because(message)));
    }
    let welcome = Welcome {
        protocol_version: PROTOCOL_VERSION,
        revision: canopy_wire::revision::REVISION,
        machine_id: client.api.fleet.machine_id.clone(),
        build: client.api.sessions.planner.executable.build().into(),
        stamp: client.api.sessions.planner.executable.stamp,
        compress: client.outbox.agree_on(hello.compress),
    };
    // Ignore a failure to send. Requests that came along with the `hello` must run even if the
    // client has left.
    let _ = client.outbox.send(&FromDaemon::HelloOk(welcome)).await;
    Ok(())
}
