//! A systemd user unit.

use std::io;

use canopy_client::service::Manager::Systemd;
use canopy_client::service::{self, Service};
use canopy_wire::EXIT_BAD_CONFIG;

use super::launch::{ARGS, Launch};

pub fn render(launch: &Launch) -> String {
    let variable = |(name, value)| format!("Environment={}\n", quote(&format!("{name}={value}")));
    let (start, env) = (exec_start(launch), String::from_iter(launch.env.iter().map(variable)));
    format!(
        "\
# Written by `canopy service install`, which overwrites it. Add to it with `systemctl --user edit`.
[Unit]
Description=canopy, which owns coding agents' sessions
StartLimitIntervalSec=0

[Service]
Type=exec
{start}
ExecReload=/bin/sh -c \"kill -HUP $$MAINPID\"
{env}\
Restart=on-failure
RestartSec=3
RestartPreventExitStatus={EXIT_BAD_CONFIG}
TimeoutStopSec=20
# Agents and workers stay in this unit's cgroup, and must outlive the daemon and each other.
KillMode=process
OOMPolicy=continue
TasksMax=infinity

[Install]
WantedBy=default.target
"
    )
}

fn exec_start(launch: &Launch) -> String {
    let (program, args) = (quote(&launch.program).replace('$', "$$"), ARGS.join(" "));
    // systemd accepts these characters in an argument, but not in a program's path, however they
    // are quoted.
    if launch.program.contains(['"', '\'', '\\', '$', '\n', '\t', '*', '?', '[']) {
        format!(r#"ExecStart=/bin/sh -c 'exec "$$0" "$$@"' {program} {args}"#)
    } else {
        format!("ExecStart={program} {args}")
    }
}

/// Quotes `word` for a setting in which systemd expands specifiers.
fn quote(word: &str) -> String {
    let escapes = [('\\', r"\\"), ('"', r#"\""#), ('\n', r"\n"), ('\t', r"\t"), ('%', "%%")];
    let escaped = escapes.iter().fold(word.to_owned(), |word, (from, to)| word.replace(*from, to));
    format!("\"{escaped}\"")
}

pub fn runs(unit: &[u8], launch: &Launch) -> bool {
    String::from_utf8_lossy(unit).lines().any(|line| line == exec_start(launch))
}

pub async fn load(service: &Service) -> io::Result<()> {
    reload().await?;
    Systemd.run(&["enable", &service.name]).await.map(drop)
}

/// Enables lingering. Without it, systemd stops a user's manager at their last logout, and kills
/// everything under it, whatever the `KillMode`.
pub async fn linger() -> io::Result<()> {
    let user = rustix::process::geteuid().as_raw().to_string();
    service::run("loginctl", &["enable-linger", &user, "--no-ask-password"]).await.map(drop)
}

pub async fn unload(service: &Service) -> io::Result<()> {
    Systemd.run(&["disable", "--now", &service.name]).await.map(drop)
}

pub async fn reload() -> io::Result<()> {
    Systemd.run(&["daemon-reload"]).await.map(drop)
}

pub async fn check(service: &Service) -> io::Result<()> {
    Systemd.run(&["is-enabled", &service.name]).await.map(drop)
}
