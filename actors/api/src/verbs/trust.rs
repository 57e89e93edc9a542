//! Verbs for folder trust, which decides whether a folder's own hooks, servers and settings may load.

use canopy_common::{off_thread, storage_refusal};
use canopy_sessions::launch::{self, trust};
use canopy_wire::verbs::{Done, FolderTrust, Trust, TrustFolder};
use canopy_wire::{ErrorCode, Refusal};
use canopy_workspace::{address, ssh};

use super::{Lane, Request};

pub async fn folder_trust(request: &Request<'_>, ask: FolderTrust) -> Result<Trust, Refusal> {
    let FolderTrust { path, ssh_host, agent, env } = ask;
    let place = request.api.sessions.planner.place(ssh_host.as_deref(), path, env).await?;
    let Some(host) = place.host.clone() else {
        return launch::folder_trust(
            &request.api.sessions.planner,
            place.folder,
            agent,
            Some(place.env),
        )
        .await;
    };
    request.move_to_read(Lane::Files(ssh_host)).await;
    launch::remote::folder_trust(
        &request.api.sessions.planner,
        &place.resolved().await?,
        &host,
        agent.as_deref(),
    )
    .await
}

pub async fn trust_folder(
    request: &Request<'_>,
    TrustFolder { path, ssh_host, revoke }: TrustFolder,
) -> Result<Done, Refusal> {
    let home = request.api.config.home.clone();
    let settings = request.api.config.settings();
    off_thread(move || {
        let folder = match ssh_host.as_deref() {
            Some(host) if path.is_absolute() => {
                address(Some(&ssh::Host::new(host, &settings)?.name), &path)
            }
            Some(_) => return Err(ErrorCode::InvalidCwd.because("path must be absolute")),
            None => canopy_workspace::existing_folder(&path)?,
        };
        trust::set(&home, folder.clone(), !revoke).map_err(storage_refusal)?;
        match trust::granted_by(&home, &folder).filter(|_| revoke) {
            Some(above) => {
                let message = format!(
                    "it is still trusted as part of {}; revoke that instead",
                    above.display()
                );
                Err(ErrorCode::InvalidParams.because(message))
            }
            None => Ok(Done::default()),
        }
    })
    .await
}
