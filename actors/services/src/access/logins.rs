//! What `devices.json` holds, and the rules of logging in. Times are Unix seconds.

use canopy_client::LoginCode;
use canopy_session::clock::SMALLEST_JUMP;
use canopy_wire::verbs::{CodeKind, CodeState, Invitation, InviteDevice, PushKeys, SubscribePush};
use canopy_wire::{ErrorCode, Refusal};
use serde::{Deserialize, Serialize};

use super::same_hash;

const DEVICES: usize = 100;
/// The most login codes that are kept. Beyond this number the oldest is forgotten.
const CODES: usize = 32;
/// How many wrong guesses void a short login code, the kind that a user types. Guesses from all addresses
/// count together, because such a code has only 40 bits.
const WRONG_GUESSES: u32 = 5;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Logins {
    pub devices: Vec<Entry>,
    codes: Vec<Code>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub id: String,
    pub name: String,
    /// The only origin from which the device's token is accepted.
    pub origin: String,
    pub sha256: String,
    pub created_at: u64,
    pub push: Option<Push>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Push {
    endpoint: String,
    p256dh: String,
    auth: String,
}

impl From<SubscribePush> for Push {
    fn from(SubscribePush { endpoint, keys: PushKeys { p256dh, auth } }: SubscribePush) -> Self {
        Self { endpoint, p256dh, auth }
    }
}

impl From<Push> for SubscribePush {
    fn from(Push { endpoint, p256dh, auth }: Push) -> Self {
        Self { endpoint, keys: PushKeys { p256dh, auth } }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Code {
    sha256: String,
    kind: CodeKind,
    expires_at: u64,
    wrong_guesses: u32,
    used_by: Option<String>,
}

impl Code {
    /// Whether the clock has been set back since the code was made. That must not extend the code's life.
    fn predates_clock_change(&self, now: u64) -> bool {
        self.expires_at > now + self.kind.lifetime().as_secs() + SMALLEST_JUMP / 1000
    }

    fn state(&self, now: u64) -> CodeState {
        if self.used_by.is_some() {
            CodeState::Used
        } else if self.wrong_guesses >= WRONG_GUESSES {
            CodeState::Voided
        } else if now >= self.expires_at || self.predates_clock_change(now) {
            CodeState::Expired
        } else {
            CodeState::Open
        }
    }
}

impl Logins {
    pub fn owner_of(&self, sha256: &str) -> Option<&Entry> {
        self.devices.iter().find(|it| same_hash(&it.sha256, sha256))
    }

    pub fn forget_push(&mut self, push: &Push) {
        self.devices.iter_mut().for_each(|it| drop(it.push.take_if(|held| held == push)));
    }

    /// Registers a login code. Registering the same code again neither extends its life nor revives it.
    pub fn invite(&mut self, InviteDevice { sha256, kind }: InviteDevice, now: u64) -> Invitation {
        if self.codes.iter().all(|it| it.sha256 != sha256) {
            self.codes.drain(..self.codes.len().saturating_sub(CODES - 1));
            let sha256 = sha256.clone();
            let expires_at = now + kind.lifetime().as_secs();
            self.codes.push(Code { sha256, kind, expires_at, wrong_guesses: 0, used_by: None });
        }
        self.invitation(&sha256, now)
    }

    pub fn invitation(&self, sha256: &str, now: u64) -> Invitation {
        let code = self.codes.iter().find(|it| it.sha256 == sha256);
        Invitation {
            state: code.map_or(CodeState::Expired, |it| it.state(now)),
            device_id: code.and_then(|it| it.used_by.clone()),
        }
    }

    pub fn withdraw(&mut self, sha256: &str) {
        self.codes.iter_mut().filter(|it| it.sha256 == sha256).for_each(|it| it.expires_at = 0);
    }

    /// Spends a login code. Returns the device's id, and whether the code came from `canopy pair`.
    /// Even a refusal may change `self`, because wrong guesses are counted.
    pub fn redeem(
        &mut self,
        code: &LoginCode,
        new_device: Entry,
    ) -> Result<(String, bool), Refusal> {
        let sha256 = code.sha256();
        let now = new_device.created_at;
        let refuse = |why: &str| {
            let next = "`canopy web` or `canopy pair` makes a new one";
            Err(ErrorCode::Unauthorized.because(format!("{why}; {next}")))
        };
        let Some(at) = self.codes.iter().position(|it| same_hash(&it.sha256, &sha256)) else {
            if code.is_typed() {
                self.count_wrong_guess(now);
            }
            return refuse("that code is wrong, or too old");
        };
        match self.codes[at].state(now) {
            CodeState::Open => {}
            CodeState::Used => return refuse("that code has been used"),
            CodeState::Expired => return refuse("that code has expired"),
            CodeState::Voided => return refuse("that code is void after too many wrong guesses"),
        }
        let id = self.enrol(new_device)?;
        self.codes[at].used_by = Some(id.clone());
        Ok((id, self.codes[at].kind != CodeKind::Link))
    }

    fn count_wrong_guess(&mut self, now: u64) {
        let is_at_risk =
            |it: &&mut Code| it.kind == CodeKind::Typed && it.state(now) == CodeState::Open;
        self.codes.iter_mut().filter(is_at_risk).for_each(|it| it.wrong_guesses += 1);
    }

    fn enrol(&mut self, new_device: Entry) -> Result<String, Refusal> {
        if let Some(known) = self.owner_of(&new_device.sha256) {
            return Ok(known.id.clone());
        }
        if self.devices.len() >= DEVICES {
            return Err(ErrorCode::TooManyDevices.because(format!(
                "{DEVICES} devices are logged in, which is the limit; see `canopy device ls`, and revoke some"
            )));
        }
        let id = new_device.id.clone();
        self.devices.push(new_device);
        Ok(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn invite(logins: &mut Logins, kind: CodeKind, now: u64) -> LoginCode {
        let code = LoginCode::mint(kind).unwrap();
        logins.invite(InviteDevice { sha256: code.sha256(), kind }, now);
        code
    }

    fn at(now: u64) -> Entry {
        Entry { id: now.to_string(), sha256: now.to_string(), created_at: now, ..Entry::default() }
    }

    #[test]
    fn a_code_expires_however_often_it_is_offered() {
        let mut logins = Logins::default();
        let (early, late) =
            (invite(&mut logins, CodeKind::Link, 0), invite(&mut logins, CodeKind::Link, 0));
        logins.invite(InviteDevice { sha256: late.sha256(), kind: CodeKind::Link }, 299);
        assert_eq!(logins.redeem(&early, at(299)), Ok(("299".into(), false)));
        assert!(logins.redeem(&late, at(300)).unwrap_err().message.contains("expired"));
    }

    #[test]
    fn devices_and_codes_are_bounded_and_a_full_list_spends_no_code() {
        let mut logins = Logins::default();
        for now in 0..DEVICES as u64 {
            let code = invite(&mut logins, CodeKind::Scanned, now);
            logins.redeem(&code, at(now)).unwrap();
        }
        let code = invite(&mut logins, CodeKind::Typed, 500);
        assert_eq!(logins.codes.len(), CODES);
        assert_eq!(logins.redeem(&code, at(500)).unwrap_err().code, ErrorCode::TooManyDevices);
        logins.devices.pop();
        assert_eq!(logins.redeem(&code, at(501)), Ok(("501".into(), true)));
    }
}
