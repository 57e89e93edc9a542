//! `canopy peer`.

use std::io::{self, IsTerminal};
use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use canopy_client::{Control, Error, Token};
use canopy_config::settings::PeerName;
use canopy_terminal::render::machines;
use canopy_wire::verbs::{
    AddPeer, AddToken, ConsoleAddress, ListMachines, PeerAddress, PeerStatus, ReloadSettings,
    RemovePeer,
};
use canopy_wire::{Address, ErrorCode};
use rustix::termios::{LocalModes, OptionalActions, tcgetattr, tcsetattr};

use crate::context;
use crate::examples::examples;
use crate::exit::{Exit, usage};
use crate::output::{self, Format};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Print a link with which another machine can add this one; keep it secret, as it lets its owner run commands here
    #[command(after_help = examples!(
        "canopy peer invite laptop",
        "canopy peer invite laptop --url ws://127.0.0.1:7421"
    ))]
    Invite {
        /// The other machine. `canopy token revoke NAME` ends its access
        name: String,
        /// The address at which it reaches this machine; by default public_url from config.toml, or else this machine's mirror or HTTP port
        #[arg(long)]
        url: Option<Address>,
    },
    /// Add a machine that streams on the relay, or any machine by the link that `canopy peer invite` printed there, which is read from stdin
    #[command(after_help = examples!(
        "canopy peer add mini",
        "ssh mini canopy peer invite laptop | canopy peer add mini",
        "canopy peer add mini --url wss://mini.example.com < token.txt"
    ))]
    Add {
        /// What to call it, as in NAME:SESSION
        #[arg(value_parser = peer_name)]
        name: String,
        /// Connect to this address instead of the link's; stdin may then hold only the token
        #[arg(long)]
        url: Option<String>,
        /// Trust the certificates in FILE for it, and not the system's
        #[arg(long, value_name = "FILE")]
        ca_file: Option<PathBuf>,
    },
    /// List the paired machines, and whether each is connected
    #[command(after_help = examples!("canopy peer ls", "canopy peer ls --json"))]
    Ls(Format),
    /// Forget a peer and its token; its sessions go on
    #[command(after_help = examples!("canopy peer rm mini"))]
    Rm {
        /// Its name in `canopy peer ls`
        name: String,
    },
}

fn peer_name(name: &str) -> Result<String, &'static str> {
    PeerName::try_from(name.to_owned()).map(|name| name.to_string())
}

pub async fn peer(command: Command, control: &mut Control) -> Result<Exit> {
    match command {
        Command::Invite { name, url } => invite(name, url, control).await?,
        Command::Add { name, url, ca_file } => add(name, url, ca_file, control).await?,
        Command::Ls(format) => match &control.call(&PeerStatus {}).await?.peers[..] {
            peers if format.json => output::json(&peers)?,
            [] => output::note("there are no peers; `canopy peer add --help` says how to pair one"),
            peers => output::lines(&machines::peers(peers, context::now()))?,
        },
        Command::Rm { name } => {
            control.call(&ReloadSettings {}).await?;
            let peers = control.call(&PeerStatus {}).await?.peers;
            ensure!(
                peers.iter().any(|peer| peer.machine.name == name),
                "there is no peer {name:?}; `canopy peer ls` lists them"
            );
            control.call(&RemovePeer { name: name.clone() }).await?;
            output::note(format!(
                "removed {name}; to end this machine's token too, find it with `canopy token ls` on {name}, and run `canopy token revoke NAME` there"
            ));
            let machines = control.call(&ListMachines {}).await?.machines;
            if machines.iter().any(|machine| machine.name == name) {
                output::note(format!(
                    "{name} is also on the relay, and can still be reached through that"
                ));
            }
        }
    }
    Ok(Exit::DONE)
}

async fn invite(name: String, url: Option<Address>, control: &mut Control) -> Result<()> {
    control.call(&ReloadSettings {}).await?;
    let address = match url {
        Some(address) => address,
        None => own_address(control).await?,
    };
    let token = Token::mint()?;
    control.call(&AddToken { name, sha256: token.sha256() }).await?;
    output::line(format!("{address}?token={}", token.reveal()))?;
    if io::stdout().is_terminal() {
        output::note("on the other machine, run `canopy peer add NAME` and paste this link");
    }
    Ok(())
}

async fn own_address(control: &mut Control) -> Result<Address> {
    let url = match control.call(&PeerAddress {}).await?.url {
        Some(url) => url,
        None => control.call(&ConsoleAddress {}).await?.local,
    };
    let address: Address = url.parse().map_err(usage)?;
    if address.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        output::note(format!(
            "{address} is loopback, so another machine needs a tunnel to it; to do without one, set listen under [mirror] in config.toml to a Tailscale address, or public_url under [http] to a TLS proxy's address"
        ));
    }
    Ok(address)
}

async fn add(
    name: String,
    url: Option<String>,
    ca_file: Option<PathBuf>,
    control: &mut Control,
) -> Result<()> {
    // Parse the URL here and not in clap, whose error would repeat a token that was put in it.
    url.iter().try_for_each(|url| url.parse::<Address>().map(drop)).map_err(usage)?;
    let ca_file = ca_file.map(std::path::absolute).transpose()?;
    let has_relay = control.call(&ListMachines {}).await?.relay.is_some();
    let without_link = AddPeer { name: name.clone(), url: url.clone(), token: None, ca_file };
    if has_relay && io::stdin().is_terminal() {
        match dial(&without_link, control).await {
            Err(error) if error.code() == Some(ErrorCode::NeedsDirectLink) => output::note(error),
            outcome => return Ok(outcome?),
        }
    }
    let secret =
        read_secret(&format!("Paste the link that `canopy peer invite` printed on {name}: "))?;
    let (linked, token) = split(&secret);
    let add = match (url.or(linked.map(Into::into)), token) {
        (url @ Some(_), Some(token)) => {
            AddPeer { url, token: Some(token.reveal().into()), ..without_link }
        }
        _ if has_relay && secret.is_empty() => without_link,
        _ => {
            return Err(usage(format!(
                "stdin holds no link; run `canopy peer invite NAME` on {name}, and pipe or paste what it prints"
            )));
        }
    };
    Ok(dial(&add, control).await?)
}

async fn dial(add: &AddPeer, control: &mut Control) -> Result<(), Error> {
    let name = &add.name;
    output::with_slow_notice(&format!("dialling {name}"), control.call(add)).await?;
    output::note(format!(
        "added {name}; `canopy ls` has its sessions, and `canopy run --on {name}` starts one there"
    ));
    Ok(())
}

/// Splits an invitation link into its address and token. A bare token has no address.
fn split(secret: &str) -> (Option<&str>, Option<Token>) {
    match secret.split_once('?') {
        Some((url, query)) => {
            let token = query.split('&').find_map(|pair| pair.strip_prefix("token="));
            (Some(url), token.and_then(Token::parse))
        }
        None => (None, Token::parse(secret).filter(|_| !secret.contains("://"))),
    }
}

/// Reads one line without echoing it. From a pipe it takes the last line, since a login may print a
/// greeting first.
fn read_secret(prompt: &str) -> Result<String> {
    let mut text = String::new();
    if let Ok(shown) = tcgetattr(io::stdin()) {
        let mut hidden = shown.clone();
        hidden.local_modes.remove(LocalModes::ECHO);
        tcsetattr(io::stdin(), OptionalActions::Now, &hidden)?;
        output::tell(prompt);
        let read = io::stdin().read_line(&mut text);
        tcsetattr(io::stdin(), OptionalActions::Now, &shown)?;
        output::tell("\n");
        read?;
    } else {
        text = crate::prompt::stdin()?;
    }
    Ok(text.trim().lines().last().unwrap_or_default().trim_start_matches('\u{feff}').trim().into())
}
