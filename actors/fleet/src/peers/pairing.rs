//! Adding and removing peers. The token goes in a file of its own, and the rest in `config.toml`.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use canopy_client::Token;
use canopy_common::{off_thread, storage_refusal};
use canopy_config::settings::{self, PeerName, Settings, with_peer, without_peer};
use canopy_shim::private;
use canopy_wire::verbs::AddPeer;
use canopy_wire::{ErrorCode, Refusal};

use super::member::Member;
use super::{Status, actor, cache};
use crate::peers::Peers;

/// How long `add` waits for the new peer to come online. The peer has just answered, so its actor
/// should connect at once.
const JOINING_TIME: Duration = Duration::from_secs(10);

pub async fn add(peers: &Rc<Peers>, add: AddPeer) -> Result<(), Refusal> {
    let name = PeerName::try_from(add.name).map_err(invalid)?;
    let ca_file = add.ca_file.map(|file| file.to_string_lossy().into_owned());
    let settings = |url: String| {
        url.parse().map(|url| settings::Peer { url, token_file: None, ca_file }).map_err(invalid)
    };
    if let Some(token) = add.token {
        let token = Token::parse(&token).ok_or_else(|| invalid("a token is one word of ASCII"))?;
        let url = add.url.ok_or_else(|| invalid("a token needs the peer's url"))?;
        return save(peers, name, settings(url)?, async || Ok(token)).await;
    }
    let member = Member::find(peers, &name).await?;
    let wanted = settings(match add.url {
        Some(url) => url,
        None => member.address().await?,
    })?;
    let known = peers.get(&name);
    let token = async || {
        let working = match &known {
            Some(peer) => actor::working_token(peers, peer).await?,
            None => None,
        };
        match working {
            Some(token) => Ok(token),
            None => member.obtain_token().await,
        }
    };
    let saved = save(peers, name, wanted, token).await;
    if saved.is_err() {
        member.revoke_token().await;
    }
    saved
}

/// Dials a peer, and saves it in the settings if it answers. `token` is called only after checking that the settings
/// have no different peer of this name, because getting a token replaces the peer's earlier one.
async fn save(
    peers: &Rc<Peers>,
    name: PeerName,
    mut wanted: settings::Peer,
    token: impl AsyncFnOnce() -> Result<Token, Refusal>,
) -> Result<(), Refusal> {
    let changing = peers.changing.lock().await;
    reload(peers).await?;
    let known = peers.config.settings().peers.get(&name).cloned();
    if let Some(known) = &known {
        wanted.ca_file = wanted.ca_file.or(known.ca_file.clone());
        if *known != wanted {
            let name = &*name;
            return Err(ErrorCode::AlreadyExists.because(format!(
                "[peers.{name}] has other settings; choose another name, or `canopy peer rm {name}` first"
            )));
        }
    }
    let token = token().await?;
    let remote = actor::remote(&peers.config.home, &wanted, token.clone()).await?;
    let (_, welcome) =
        actor::greet(peers, &name, &remote).await.map_err(|Refusal { code, message }| {
            code.because(format!("{} was not added: {message}", wanted.url))
        })?;
    // The relay stands in for a peer of the same name, so that name must mean one machine.
    if peers.relay.machine_id(&name).is_some_and(|id| id != welcome.machine_id) {
        let name = &*name;
        return Err(ErrorCode::AlreadyExists.because(format!(
            "{} is not the machine that the relay knows as {name}; choose another name for it",
            wanted.url
        )));
    }

    let (home, added) = (peers.config.home.clone(), name.clone());
    off_thread(move || {
        write(&super::file(&home, &added, "token"), token.reveal())?;
        match known {
            Some(_) => Ok(()),
            None => edit(&home.config_file(), &added, |text| with_peer(text, &added, &wanted)),
        }
    })
    .await?;
    reload(peers).await?;
    peers.table.reconciled().await;
    drop(changing);
    if let Some(peer) = peers.get(&name) {
        let mut status = peer.status.subscribe();
        peer.wanted.notify_one();
        let is_up = status.wait_for(|it| matches!(it, Status::Up { .. }));
        let _ = tokio::time::timeout(JOINING_TIME, is_up).await;
    }
    Ok(())
}

pub async fn remove(peers: &Rc<Peers>, name: String) -> Result<(), Refusal> {
    let name = PeerName::try_from(name).map_err(invalid)?;
    let _changing = peers.changing.lock().await;
    reload(peers).await?;
    if peers.config.settings().peers.contains_key(&name) {
        let (file, name) = (peers.config.home.config_file(), name.clone());
        off_thread(move || edit(&file, &name, |text| without_peer(text, &name))).await?;
        reload(peers).await?;
    }
    peers.table.reconciled().await;
    let files =
        ["token", cache::EXTENSION].map(|kind| super::file(&peers.config.home, &name, kind));
    let delete = move || files.iter().try_for_each(|file| private::delete(file));
    off_thread(delete).await.map_err(storage_refusal)
}

/// Reloads the settings so that a change to the peers takes effect, without stopping any other service.
async fn reload(peers: &Peers) -> Result<(), Refusal> {
    let take_peers = |fresh: Settings, current: &Settings| {
        let peers = fresh.peers.clone();
        let mut settings = fresh.keeping_services_of(current);
        settings.peers = peers;
        settings
    };
    peers
        .config
        .reload_with(take_peers)
        .await
        .map_err(|error| ErrorCode::BadSettings.because(error.to_string()))
}

/// Applies `change` to the text of the settings file. If the file is a symlink, it stays a symlink.
fn edit(
    file: &Path,
    name: &str,
    change: impl FnOnce(&str) -> Option<String>,
) -> Result<(), Refusal> {
    let (file, text) = settings::read_for_editing(file).map_err(storage_refusal)?;
    let changed = change(&text).ok_or_else(|| {
        ErrorCode::BadSettings.because(format!(
            "the peers in {} are written as one inline table; edit `{name}` there yourself, then run `canopy daemon reload`",
            file.display()
        ))
    })?;
    write(&file, &changed)
}

fn write(file: &Path, text: &str) -> Result<(), Refusal> {
    private::create_folder(&file.with_file_name(""))
        .and_then(|()| private::replace(file, text.as_bytes()))
        .and_then(|()| private::sync_entry(file))
        .map_err(|error| storage_refusal(format!("{}: {error}", file.display())))
}

fn invalid(why: &str) -> Refusal {
    ErrorCode::InvalidParams.because(why)
}
