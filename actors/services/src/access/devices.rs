//! The devices (browsers that have logged in to the console), and the single-use codes that log in new ones.
//!
//! Both are kept in one file, so that a single write spends a code and creates its device. Only
//! hashes of codes and tokens are stored.

use canopy_client::{LoginCode, Token};
use canopy_common::json_file::JsonFile;
use canopy_config::home::Home;
use canopy_wire::verbs::{Device, Invitation, InviteDevice, LoggedIn, SubscribePush};
use canopy_wire::{ErrorCode, Refusal};
use tracing::info;
use url::Url;
use uuid::Uuid;

use super::logins::{Entry, Logins};
use super::{Grant, check_hash, is_loopback};

const LONGEST_NAME: usize = 64;

pub struct Devices(JsonFile<Logins>);

/// A browser that wants to log in.
pub struct LoginRequest<'a> {
    pub code: &'a str,
    pub name: &'a str,
    pub origin: &'a str,
    /// The token that the browser already has. If it belongs to a valid device, the browser stays
    /// that device.
    pub token: Option<Token>,
}

/// A device that has subscribed to Web Push.
pub struct Subscriber {
    pub id: String,
    pub name: String,
    pub subscription: SubscribePush,
}

impl Devices {
    pub fn new(home: &Home) -> Self {
        Self(JsonFile::at(home.data().join("devices.json")))
    }

    /// Returns a grant if `token` belongs to a device and `fits` accepts the origin that the token
    /// is bound to.
    pub async fn check(
        &self,
        token: &Token,
        fits: impl Fn(&str) -> bool,
    ) -> Result<Option<Grant>, Refusal> {
        let logins = self.0.watch().await?;
        let owner = logins.borrow().owner_of(&token.sha256()).cloned();
        Ok(owner.filter(|it| fits(&it.origin)).map(|Entry { id, .. }| {
            let name = format!("device-{id}");
            let device = Some(id.clone());
            Grant::new(name, device, logins, move |logins| {
                logins.devices.iter().any(|it| it.id == id)
            })
        }))
    }

    pub async fn list(&self, asker: Option<&str>) -> Result<Vec<Device>, Refusal> {
        let row = |it: &Entry| Device {
            id: it.id.clone(),
            name: it.name.clone(),
            origin: it.origin.clone(),
            created_at: it.created_at,
            current: asker == Some(&it.id),
            notified: it.push.is_some(),
        };
        Ok(self.0.watch().await?.borrow().devices.iter().map(row).collect())
    }

    /// Whether any device has logged in from elsewhere than this machine.
    pub async fn is_any_paired(&self) -> bool {
        let is_paired = |it: &Entry| Url::parse(&it.origin).is_ok_and(|url| !is_loopback(&url));
        self.0.watch().await.is_ok_and(|logins| logins.borrow().devices.iter().any(is_paired))
    }

    /// Revokes a device. Revoking a device that is already gone is not an error, so the call is
    /// safe to repeat.
    pub async fn revoke(&self, id: &str) -> Result<(), Refusal> {
        let revoked =
            self.0.edit(|logins| Ok(logins.devices.extract_if(.., |it| it.id == id).count()));
        if revoked.await? > 0 {
            info!(id, "device revoked");
        }
        Ok(())
    }

    /// Sets or clears a device's push subscription. The subscription is stored with the device, so
    /// revoking the device removes it.
    pub async fn set_push(&self, id: &str, push: Option<SubscribePush>) -> Result<(), Refusal> {
        let gone = || ErrorCode::Unauthorized.because("this device was revoked; log in again");
        self.0
            .edit(|logins| {
                let push = push.map(Into::into);
                // A browser that logs in again becomes a new device but keeps its subscription, so
                // remove the subscription from the old device.
                push.iter().for_each(|push| logins.forget_push(push));
                logins.devices.iter_mut().find(|it| it.id == id).ok_or_else(gone)?.push = push;
                Ok(())
            })
            .await
    }

    /// Removes this exact subscription. A device that has since subscribed again keeps its new subscription.
    pub async fn forget_push(&self, push: SubscribePush) -> Result<(), Refusal> {
        let forget = |logins: &mut Logins| {
            logins.forget_push(&push.into());
            Ok(())
        };
        self.0.edit(forget).await
    }

    pub async fn subscribers(&self) -> Result<Vec<Subscriber>, Refusal> {
        let subscriber = |Entry { id, name, push, .. }| {
            Some(Subscriber { id, name, subscription: push?.into() })
        };
        Ok(self.0.watch().await?.borrow().devices.iter().cloned().filter_map(subscriber).collect())
    }

    pub async fn invite(&self, invite: InviteDevice) -> Result<Invitation, Refusal> {
        check_hash(&invite.sha256)?;
        self.0.edit(|logins| Ok(logins.invite(invite, now()))).await
    }

    pub async fn invitation(&self, sha256: &str) -> Result<Invitation, Refusal> {
        Ok(self.0.watch().await?.borrow().invitation(sha256, now()))
    }

    pub async fn withdraw(&self, sha256: &str) -> Result<(), Refusal> {
        let withdraw = |logins: &mut Logins| {
            logins.withdraw(sha256);
            Ok(())
        };
        self.0.edit(withdraw).await
    }

    pub async fn log_in(&self, request: LoginRequest<'_>) -> Result<LoggedIn, Refusal> {
        let LoginRequest { code, name, origin, token } = request;
        let code = LoginCode::parse(code).ok_or_else(|| {
            ErrorCode::InvalidParams.because(
                "that is no login code; type the 8 letters and digits that `canopy pair` shows",
            )
        })?;
        let is_live = match &token {
            Some(token) => self.check(token, |bound| bound == origin).await?.is_some(),
            None => false,
        };
        let held = token.filter(|_| is_live);
        let token = held.map_or_else(Token::mint, Ok).map_err(|error| {
            ErrorCode::Internal.because(format!("the system gave no random bytes: {error}"))
        })?;
        let new_device = Entry {
            id: Uuid::new_v4().simple().to_string()[..12].into(),
            name: clean_name(name),
            origin: origin.into(),
            sha256: token.sha256(),
            created_at: now(),
            push: None,
        };
        // A wrong guess is saved before it is answered, so that a restart cannot reset the count of guesses.
        let (device_id, paired) =
            self.0.edit(|logins| Ok(logins.redeem(&code, new_device))).await??;
        info!(id = device_id, origin, "device logged in");
        Ok(LoggedIn { token: token.reveal().into(), device_id, paired })
    }
}

/// Reduces a device's name to one short line.
fn clean_name(name: &str) -> String {
    let words = name.split(|it: char| it.is_whitespace() || it.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.is_empty() { "Browser".into() } else { line.chars().take(LONGEST_NAME).collect() }
}

fn now() -> u64 {
    canopy_shim::now() / 1000
}
