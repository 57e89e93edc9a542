//! Following a pairing, and saying how it goes.

use std::time::Duration;

use anyhow::Result;
use canopy_client::{Control, LoginCode};
use canopy_wire::verbs::{CheckInvitation, CodeKind, CodeState, Device, ListDevices};
use tokio::time::{Instant, sleep};

use crate::exit::Exit;
use crate::output;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How long someone whose device has just paired has to turn its notifications on.
const TIME_TO_ALLOW: Duration = Duration::from_mins(5);

pub struct PairingWatch<'a> {
    base: &'a str,
    typed: &'a LoginCode,
    open: Vec<&'a LoginCode>,
    paired: Vec<Device>,
    until: Instant,
}

impl<'a> PairingWatch<'a> {
    pub fn new(base: &'a str, scanned: &'a LoginCode, typed: &'a LoginCode) -> Self {
        let until = Instant::now() + CodeKind::Typed.lifetime();
        Self { base, typed, open: vec![scanned, typed], paired: Vec::new(), until }
    }

    pub async fn follow(&mut self, control: &mut Control) -> Result<Exit> {
        loop {
            self.check_codes(control).await?;
            if !self.paired.is_empty() && !allows_notifications(self.base) {
                output::note("notifications and installing the app need an https:// public_url");
                return Ok(Exit::DONE);
            }
            let devices = control.call(&ListDevices {}).await?.devices;
            let is_ours = |device: &&Device| self.paired.iter().any(|it| it.id == device.id);
            if let Some(device) = devices.iter().filter(is_ours).find(|it| it.notified) {
                let name = &device.name;
                output::line(format!(
                    "{name} has notifications on, and should show a test one now"
                ))?;
                return Ok(Exit::DONE);
            }
            self.paired.retain(|it| devices.iter().any(|device| device.id == it.id));
            if Instant::now() >= self.until || (self.open.is_empty() && self.paired.is_empty()) {
                return Ok(self.give_up(Exit::TIMED_OUT));
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// The exit code when the wait ends early. A device that has paired stays paired, so that is a
    /// success.
    pub fn give_up(&self, otherwise: Exit) -> Exit {
        let Some(Device { name, .. }) = self.paired.last() else {
            output::note("no device is paired; run `canopy pair` again for new codes");
            return otherwise;
        };
        output::note(format!("{name} stays paired; its notifications are not on yet"));
        Exit::DONE
    }

    async fn check_codes(&mut self, control: &mut Control) -> Result<()> {
        for code in self.open.clone() {
            let invitation = control.call(&CheckInvitation { sha256: code.sha256() }).await?;
            match invitation.state {
                CodeState::Open => continue,
                CodeState::Used => {
                    let mut devices = control.call(&ListDevices {}).await?.devices.into_iter();
                    let user = devices.find(|it| Some(&it.id) == invitation.device_id.as_ref());
                    user.map_or(Ok(()), |device| self.welcome(device, code))?;
                }
                CodeState::Voided => output::note(format!(
                    "{} is void after too many wrong guesses; if they were not yours, someone else can reach {}. Run `canopy pair` again for a new code to type",
                    code.in_halves(),
                    self.base
                )),
                CodeState::Expired => {}
            }
            self.open.retain(|it| it.is_typed() != code.is_typed());
        }
        Ok(())
    }

    fn welcome(&mut self, device: Device, code: &LoginCode) -> Result<()> {
        output::line(format!("Paired {} ({})", device.name, device.id))?;
        self.paired.push(device);
        self.until = self.until.max(Instant::now() + TIME_TO_ALLOW);
        if !allows_notifications(self.base) {
            return Ok(());
        }
        output::note(
            "now turn on notifications on that device; Ctrl-C skips that, and leaves it paired",
        );
        if !code.is_typed() && self.open.iter().any(|it| it.is_typed()) {
            output::tell(&format!(
                "\nAn iPhone or iPad notifies only from the installed app, which has its own login:\n  \
                 1. In Safari, tap Share, then Add to Home Screen.\n  \
                 2. Open canopy from the Home Screen, and type {}\n\n",
                self.typed.in_halves()
            ));
        }
        Ok(())
    }
}

/// Whether `base` can get notifications: browsers give a service worker only to a secure origin.
fn allows_notifications(base: &str) -> bool {
    let host = base.strip_prefix("http://").and_then(|rest| rest.split(':').next());
    matches!(host, None | Some("localhost" | "127.0.0.1"))
}
