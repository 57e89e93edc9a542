//! What the console's page does over HTTP.

use std::io::{Read, Write};
use std::net::TcpStream;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use canopy_tests::harness::{World, string};
use serde_json::{Value, json};

use super::{Socket, address};
use crate::editors::editor::Line;

pub const PUBLIC: &str = "https://canopy.test";

/// The status, the head and the body.
pub fn fetch(
    world: &World,
    line: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> (u16, String, String) {
    let address = address(world);
    let host = headers.iter().find(|(name, _)| *name == "host").map_or(&*address, |it| it.1);
    let headers: String = headers
        .iter()
        .filter(|(name, _)| *name != "host")
        .map(|(name, it)| format!("{name}: {it}\r\n"))
        .collect();
    let length = body.len();
    let request = format!(
        "{line} HTTP/1.0\r\nHost: {host}\r\nContent-Length: {length}\r\n{headers}\r\n{body}"
    );
    let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), head.into(), body.into())
}

pub fn post_login(world: &World, origin: &str, code: &str, name: &str) -> (u16, Value) {
    let body = json!({"code": code, "name": name}).to_string();
    let (status, head, body) = fetch(world, "POST /login", &[("origin", origin)], &body);
    assert!(!head.contains("cookie") && head.contains("no-store"), "{head}");
    (status, body.parse().unwrap())
}

/// The origin and the code of a link from `canopy web`.
pub fn link(world: &World) -> (String, String) {
    let link = world.canopy(&["web", "--print"]).ok();
    let (origin, code) = link.trim_end().split_once("/#login=").unwrap();
    (origin.into(), code.into())
}

pub struct Browser {
    pub origin: String,
    pub token: String,
    pub id: String,
    pub paired: bool,
}

impl Browser {
    pub fn log_in(world: &World, name: &str) -> Self {
        let (origin, code) = link(world);
        Self::redeem(world, &origin, &code, name)
    }

    #[track_caller]
    pub fn redeem(world: &World, origin: &str, code: &str, name: &str) -> Self {
        let (status, login) = post_login(world, origin, code, name);
        assert_eq!(status, 200, "{login}");
        let (token, id) = (string(&login["token"]), string(&login["deviceId"]));
        Self { origin: origin.into(), token, id, paired: login["paired"] == true }
    }

    /// The status of `GET /login`.
    pub fn standing(&self, world: &World) -> u16 {
        fetch(world, "GET /login", &[("authorization", &format!("Bearer {}", self.token))], "").0
    }

    pub fn knock(&self, world: &World, origin: Option<&str>) -> Result<Socket, u16> {
        let subprotocol = format!("rcs.auth.{}", URL_SAFE_NO_PAD.encode(&self.token));
        let mut headers = vec![("sec-websocket-protocol", subprotocol.as_str())];
        headers.extend(origin.map(|origin| ("origin", origin)));
        Socket::knock(world, "/ws", &headers)
    }

    /// A control connection.
    pub fn connect(&self, world: &World) -> Socket {
        let mut socket = self.knock(world, Some(&self.origin)).unwrap();
        socket.put(&json!({"type": "hello", "protocolVersion": 1}).to_string());
        socket.until(json!({"type": "hello_ok"}));
        socket
    }
}
