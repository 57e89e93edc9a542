//! `canopy acp`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, anyhow};
use canopy_client::acp::{SessionDefaults, serve_stdio};
use canopy_client::{Control, Remote, Token};
use canopy_wire::environment::Environment;
use canopy_wire::verbs::DaemonStatus;

use crate::exit::{Exit, usage};
use crate::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The agent of new sessions, from config.toml
    #[arg(long)]
    agent: Option<String>,
    /// Use the daemon at this ws:// or wss:// address, with the token in CANOPY_TOKEN
    #[arg(long)]
    url: Option<String>,
    /// Read the token from FILE instead
    #[arg(long, value_name = "FILE", requires = "url")]
    token_file: Option<PathBuf>,
}

pub async fn acp(Args { agent, url, token_file }: Args, control: &Control) -> Result<Exit> {
    let here = control.endpoint().clone();
    let (daemon, env) = match url {
        None => (here, Some(Environment::current())),
        Some(url) => {
            let there = here.at(Remote::new(&url, token(token_file.as_deref())?).map_err(usage)?);
            // Connect once, to report a wrong address or token now. Later failures are treated as
            // outages.
            Control::new(there.clone()).call(&DaemonStatus {}).await?;
            (there, None)
        }
    };
    if io::stdin().is_terminal() {
        output::note(
            "this speaks ACP, and waits for an editor; set `canopy acp` as the editor's agent command",
        );
    }
    serve_stdio(daemon, SessionDefaults { agent, env }).await;
    Ok(Exit::DONE)
}

fn token(file: Option<&Path>) -> Result<Token> {
    let (place, text) = match file {
        None => (Token::VARIABLE.into(), env::var(Token::VARIABLE).unwrap_or_default()),
        Some(file) => {
            let place = file.display().to_string();
            let text = fs::read_to_string(file)
                .map_err(|error| anyhow!("cannot read {place}: {error}"))?;
            (place, text)
        }
    };
    Token::parse(&text).ok_or_else(|| {
        usage(format!("{place} holds no token; make one on the daemon's machine with `canopy token create NAME`"))
    })
}
