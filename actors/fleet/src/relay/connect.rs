//! Connects to a NATS server, with the credentials that the settings name.

use std::time::Duration;

use async_nats::{ConnectErrorKind, ConnectOptions, Event, ServerError};
use canopy_config::home::Home;
use canopy_config::settings::{Relay, Server};
use canopy_wire::relay::Name;
use tokio::sync::broadcast;
use tokio_util::sync::CancellationToken;
use tracing::debug;

use super::bus::{Bus, BusError, Signals, down};
use crate::dialling::{read_trimmed, resolve};
use crate::formats::subject;

pub async fn connect(
    home: &Home,
    settings: &Relay,
    me: &Name,
    to: &Server,
) -> Result<Bus, BusError> {
    let signals = Signals { closed: CancellationToken::new(), denials: broadcast::Sender::new(16) };
    let heard = signals.clone();
    let options = login(home, settings, me)
        .await?
        .name(format!("canopy {}", me.token()))
        .custom_inbox_prefix(subject::inbox(me))
        .require_tls(to.has_tls)
        // Pings can be rare, because heartbeats reveal a dead connection sooner.
        .ping_interval(Duration::from_mins(2))
        // The relay actor does the reconnecting, and only to servers that are listed in the settings.
        .ignore_discovered_servers()
        .max_reconnects(1)
        .event_callback(move |event| {
            on_event(event, &heard);
            async {}
        });
    let client = Box::pin(options.connect(&to.url)).await.map_err(|error| {
        let next = match error.kind() {
            ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation => {
                "check the user and the credentials under [relay]"
            }
            _ if to.has_tls => "check that the server runs, and that ca_file vouches for it",
            _ => "check that the server runs",
        };
        down(canopy_mac::network::explain(format!("{}: {error}; {next}", to.url)))
    })?;
    check_login_is_required(home, settings, to).await?;
    Ok(Bus::new(client, signals, me.clone(), settings.clone()))
}

/// Checks that the server refuses anonymous clients, by trying to connect as one. Nothing else is
/// reliable: a server whose only users belong to the system account claims to require a login but
/// accepts clients without one, and no server says whether it requires a certificate.
async fn check_login_is_required(
    home: &Home,
    settings: &Relay,
    to: &Server,
) -> Result<(), BusError> {
    let options = anonymous(home, settings).name("canopy, checking that a login is needed");
    let options = options.require_tls(to.has_tls).max_reconnects(1);
    let url = &to.url;
    let Err(error) = Box::pin(options.connect(url)).await else {
        return Err(down(format!(
            "{url} lets anyone in, so anyone could run commands on this machine; add users to the server's config, as `canopy relay user NAME` prints them"
        )));
    };
    match error.kind() {
        ConnectErrorKind::AuthorizationViolation => Ok(()),
        // A server that requires a client certificate just breaks off a handshake that has none.
        ConnectErrorKind::Io | ConnectErrorKind::Tls if settings.cert_file.is_some() => Ok(()),
        _ => Err(down(format!("cannot tell whether {url} needs a login: {error}"))),
    }
}

fn anonymous(home: &Home, settings: &Relay) -> ConnectOptions {
    match &settings.ca_file {
        Some(file) => ConnectOptions::new().add_root_certificates(resolve(home, file)),
        None => ConnectOptions::new(),
    }
}

fn on_event(event: Event, signals: &Signals) {
    debug!(%event, "from the relay's server");
    match event {
        Event::Disconnected | Event::Closed => signals.closed.cancel(),
        Event::ServerError(ServerError::Other(words))
            if words.to_lowercase().contains("permissions violation") =>
        {
            let _ = signals.denials.send(words);
        }
        _ => {}
    }
}

/// Builds the connection options with this machine's credentials. The credential files are read for
/// each connection, so a secret can be replaced without a restart.
async fn login(home: &Home, settings: &Relay, me: &Name) -> Result<ConnectOptions, BusError> {
    let secret = async |file: &str| read_trimmed(&resolve(home, file)).await.map_err(down);
    let mut options = anonymous(home, settings);
    if let Some(file) = &settings.password_file {
        let user = settings.user.clone().unwrap_or_else(|| me.token());
        options = options.user_and_password(user, secret(file).await?);
    } else if let Some(file) = &settings.token_file {
        options = options.token(secret(file).await?);
    } else if let Some(file) = &settings.nkey_file {
        options = options.nkey(secret(file).await?);
    } else if let Some(file) = &settings.credentials_file {
        let wrong =
            |_| down(format!("{file} is not a NATS credentials file, with a JWT and a seed"));
        options = options.credentials(&(secret(file).await? + "\n")).map_err(wrong)?;
    }
    if let (Some(cert), Some(key)) = (&settings.cert_file, &settings.key_file) {
        options = options.add_client_certificate(resolve(home, cert), resolve(home, key));
    }
    Ok(options)
}
