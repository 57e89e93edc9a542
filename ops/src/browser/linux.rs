//! The browser is sent to a port that this command listens on, and is redirected to the link once
//! the kernel confirms that the connection is this user's. A private file would do the same, but a
//! browser in a Snap or a Flatpak could not read it.

use std::env;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Stdio;

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, Command};

const ESTABLISHED: &str = "01";
const LONGEST_HEAD: u64 = 1 << 20;

pub async fn open(link: &str) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let own = listener.local_addr()?;
    let mut opener = launch(&format!("http://{own}/"))?;
    // Serve connections concurrently, since a browser also opens some that it never uses.
    let mut visits = FuturesUnordered::new();
    let mut is_running = true;
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                let (stream, peer) = accepted?;
                let sockets = tokio::fs::read_to_string("/proc/net/tcp").await?;
                if owner(&sockets, peer, own) == Some(rustix::process::geteuid().as_raw()) {
                    visits.push(redirect(stream, link));
                }
            }
            Some(visit) = visits.next() => if visit.is_ok() {
                return Ok(());
            },
            status = opener.wait(), if is_running => {
                ensure!(status?.success(), "the program that opens it failed");
                is_running = false;
            }
        }
    }
}

/// Starts the browser. `BROWSER` may list several, and have arguments and a `%s`.
fn launch(url: &str) -> Result<Child> {
    let variable = |name| env::var(name).ok().filter(|value| !value.trim().is_empty());
    let has_display = variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_some();
    let openers = variable("BROWSER").or(has_display.then(|| "xdg-open".into()));
    let openers = openers.ok_or_else(|| anyhow!("there is no display, and BROWSER is not set"))?;
    let spawn = |line: &str| {
        let line = if line.contains("%s") { line.into() } else { format!("{line} %s") };
        let mut words = shlex::split(&line)?.into_iter().map(|word| word.replace("%s", url));
        let mut command = Command::new(words.next()?);
        // The child may be the browser itself, which must outlive this command and its terminal.
        command.args(words).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
    };
    openers.split(':').find_map(spawn).ok_or_else(|| anyhow!("`{openers}` cannot be run"))
}

async fn redirect(mut stream: TcpStream, link: &str) -> Result<()> {
    let mut head = BufReader::new((&mut stream).take(LONGEST_HEAD)).lines();
    ensure!(head.next_line().await?.is_some_and(|line| line.starts_with("GET / ")), "no visit");
    while let Some(line) = head.next_line().await? {
        if line.is_empty() {
            let answer = format!(
                "HTTP/1.1 303 See Other\r\nLocation: {link}\r\nCache-Control: no-store\r\n\
                 Content-Length: 0\r\nConnection: close\r\n\r\n"
            );
            return Ok(stream.write_all(answer.as_bytes()).await?);
        }
    }
    bail!("the request was cut off")
}

/// The user who owns the socket between these two addresses, according to the text of
/// `/proc/net/tcp`.
fn owner(sockets: &str, from: SocketAddr, to: SocketAddr) -> Option<u32> {
    let spell = |address| match address {
        SocketAddr::V4(it) => {
            Some(format!("{:08X}:{:04X}", u32::from_ne_bytes(it.ip().octets()), it.port()))
        }
        SocketAddr::V6(_) => None,
    };
    let (from, to) = (spell(from)?, spell(to)?);
    sockets.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, remote, ESTABLISHED, _, _, _, user, ..] if local == from && remote == to => {
            user.parse().ok()
        }
        _ => None,
    })
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    #[test]
    fn the_owner_is_that_of_the_visitor_s_end() {
        let sockets = "\
            0: 0100007F:0050 0100007F:1000 01 00000000:00000000 00:00000000 00000000  1000 0 1\n\
            1: 0100007F:1000 0100007F:0050 01 00000000:00000000 00:00000000 00000000  1001 0 2\n\
            2: 0100007F:1001 0100007F:0050 06 00000000:00000000 03:00000000 00000000     0 0 0\n";
        let at = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        let owners = [0x1000, 0x1001, 0x1002].map(|port| owner(sockets, at(port), at(80)));
        assert_eq!(owners, [Some(1001), None, None]);
    }
}
