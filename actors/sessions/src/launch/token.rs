//! A provider's token, which is fetched anew for each launch and is given only to the agent.

use std::process::Stdio;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_config::home::Home;
use canopy_config::settings::{CommandLine, Settings};
use canopy_wire::choices::Route;
use canopy_wire::environment::Environment;
use canopy_wire::{ErrorCode, Refusal};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::program;

/// How long `token_command` may run. This is long enough to unlock a password manager.
const TIMEOUT: Duration = Duration::from_secs(25);
const LONGEST: u64 = 16 * 1024;

/// A secret token. It implements neither `Debug` nor `Display`, so that it cannot end up in a message.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    fn new(text: &str) -> Option<Self> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let fits_a_header = text.bytes().all(|byte| byte.is_ascii_graphic());
        (fits_a_header && !text.is_empty()).then(|| Self(text.into()))
    }

    pub fn reveal(self) -> String {
        self.0
    }
}

/// Returns the name of the variable that must hold the token for `route`, if there is one.
pub fn token_variable<'a>(settings: &'a Settings, route: &Route) -> Option<&'a str> {
    Some(settings.provider(route.provider_id()?).ok()?.token_env.as_ref()?.as_str())
}

/// Fetches the token for `route`. Returns `None` unless `route` is a provider that takes a token.
pub async fn fetch(
    home: &Home,
    settings: &Settings,
    route: &Route,
    env: &Environment,
) -> Result<Option<Token>, Refusal> {
    let Some(id) = route.provider_id() else { return Ok(None) };
    let provider = settings.provider(id)?;
    let failed = |problem: String| {
        ErrorCode::StartFailed
            .because(format!("start failed: [providers.{id}] has no token: {problem}"))
    };
    if let Some(name) = provider.token_env.as_ref().map(|name| name.as_str()) {
        let token = env.get(name).and_then(Token::new);
        return token.map(Some).ok_or_else(|| {
            failed(format!("set {name} to the token, with no spaces or other text"))
        });
    }
    let Some(command) = &provider.token_command else { return Ok(None) };
    // The error never quotes the command's stdout or stderr, because either may contain the token.
    run(home, command, env).await.map(Some).map_err(|problem| {
        failed(format!("its token_command {problem}; run it yourself to see why"))
    })
}

async fn run(home: &Home, line: &CommandLine, env: &Environment) -> Result<Token, String> {
    // Resolve and run the command in the settings' folder, so that a project cannot substitute its own
    // program.
    let folder = home.config_file().with_file_name("");
    let (written, seen, base) = (line.program.clone(), env.clone(), folder.clone());
    let found = off_thread(move || program::find(&written, &seen, &base)).await;
    let found = found.ok_or_else(|| program::absence(&line.program, env))?;
    let mut command = Command::new(found.path);
    command.args(line.args.iter().map(|arg| env.expand_home(arg))).current_dir(folder);
    command.env_clear().envs(&env.0).envs(&found.needs.0).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let output = async {
        let mut child = command.spawn()?;
        let mut said = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(LONGEST).read_to_end(&mut said).await?;
        }
        std::io::Result::Ok((child.wait().await?, said))
    };
    match tokio::time::timeout(TIMEOUT, output).await {
        Err(_) => Err(format!("did not end within {} s", TIMEOUT.as_secs())),
        Ok(Err(error)) => Err(format!("cannot be run: {error}")),
        Ok(Ok((_, said))) if said.len() as u64 == LONGEST => Err("printed too much".into()),
        Ok(Ok((status, _))) if !status.success() => Err(format!("failed ({status})")),
        // Take only the first line, because `pass show` prints notes below the secret.
        Ok(Ok((_, said))) => String::from_utf8_lossy(&said)
            .lines()
            .next()
            .and_then(Token::new)
            .ok_or_else(|| "printed no token on its first line".into()),
    }
}
