//! Verbs that manage who may connect from the network: tokens, and browsers that have logged in.

use canopy_common::port::Port;
use canopy_wire::verbs::{
    AddToken, CheckInvitation, ConsoleAddress, ConsoleUrls, Devices, Done, Invitation,
    InviteDevice, ListDevices, ListTokens, RevokeDevice, RevokeToken, Tokens, WithdrawInvitation,
};
use canopy_wire::{ErrorCode, Refusal};

use super::Request;

pub async fn list_devices(request: &Request<'_>, _: ListDevices) -> Result<Devices, Refusal> {
    Ok(Devices { devices: request.api.devices.list(request.device()).await? })
}

pub async fn revoke_device(request: &Request<'_>, revoke: RevokeDevice) -> Result<Done, Refusal> {
    request.api.devices.revoke(&revoke.id).await.map(|()| Done::default())
}

pub async fn console_address(
    request: &Request<'_>,
    _: ConsoleAddress,
) -> Result<ConsoleUrls, Refusal> {
    let port = request.api.http.borrow().clone();
    let local = port.url().ok_or_else(|| {
        let why = match &port {
            Port::Failed { reason, .. } => reason,
            Port::Closed | Port::Open(_) => "its HTTP listener is down; see `canopy tree`",
        };
        ErrorCode::HttpOff.because(format!("the daemon serves no console: {why}"))
    })?;
    let public = request.api.config.settings().http.public_url.clone().map(|url| url.origin);
    Ok(ConsoleUrls { local, public })
}

pub async fn invite_device(
    request: &Request<'_>,
    invite: InviteDevice,
) -> Result<Invitation, Refusal> {
    request.api.devices.invite(invite).await
}

pub async fn check_invitation(
    request: &Request<'_>,
    CheckInvitation { sha256 }: CheckInvitation,
) -> Result<Invitation, Refusal> {
    request.api.devices.invitation(&sha256).await
}

pub async fn withdraw_invitation(
    request: &Request<'_>,
    WithdrawInvitation { sha256 }: WithdrawInvitation,
) -> Result<Done, Refusal> {
    request.api.devices.withdraw(&sha256).await.map(|()| Done::default())
}

pub async fn add_token(request: &Request<'_>, add: AddToken) -> Result<Done, Refusal> {
    request.api.tokens.add(add.name, add.sha256).await.map(|()| Done::default())
}

pub async fn list_tokens(request: &Request<'_>, _: ListTokens) -> Result<Tokens, Refusal> {
    Ok(Tokens { tokens: request.api.tokens.list().await? })
}

pub async fn revoke_token(request: &Request<'_>, revoke: RevokeToken) -> Result<Done, Refusal> {
    request.api.tokens.revoke(&revoke.name).await.map(|()| Done::default())
}
