//! Lets the host of Claude's interface act as a session's agent. It reports Claude's hooks, replies and status as
//! lines on stdout, and runs the commands that come on stdin. It reads nothing off the screen.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use bytes::{Buf, BytesMut};
use canopy_journal::keys::InputKind;
use canopy_journal::record::Process;
use canopy_journal::terminal::{Command, Quiet, Report, Status};
use canopy_wire::json;

use super::client::Client;
use super::pty::Pty;
use super::reports::Reports;
use super::waiting_hooks::WaitingHooks;
use crate::holding::{Watched, close_at_end, readable, writable};
use crate::process;

/// The delay from a change on the screen until the status and the transcript are read. Claude redraws its screen
/// whenever either changes, so a redraw is the cue to read them.
const STATUS_DELAY: Duration = Duration::from_millis(100);
/// How often a person who goes on typing is reported again, so that they still count as present.
const KEY_INTERVAL: Duration = Duration::from_secs(20);
/// How long after the last hook, change of status or input from canopy the host reports [`Quiet::Short`].
const SHORT_QUIET: Duration = Duration::from_secs(2);
/// How long after [`Quiet::Short`] the host reports [`Quiet::Long`].
const LONG_QUIET: Duration = Duration::from_secs(18);
/// How long to wait before pressing a key in a dialog, because Claude ignores keys just after a dialog has opened.
const DIALOG_SETTLING: Duration = Duration::from_secs(1);

pub struct Reporter {
    stdin: Option<File>,
    commands: BytesMut,
    stdout: File,
    reports: Reports,
    hooks_run: u64,
    hooks: WaitingHooks,
    status: StatusFile,
    status_due: Option<Instant>,
    /// The next report that nothing has happened, and when it is due.
    quiet_due: Option<(Instant, Quiet)>,
    /// The keys to type once no dialog is open.
    keys: String,
    /// The key to press in the dialog, and when the dialog will take it. The time is set once the dialog is open.
    choice: Option<(String, Option<Instant>)>,
    viewers: Option<usize>,
    /// When [`Report::Key`] was last sent. Any other report clears this, so that the next key is reported at once.
    key_reported_at: Option<Instant>,
}

/// The file in which Claude keeps its status. It is named after Claude's pid.
struct StatusFile {
    folder: PathBuf,
    /// The host's program, which is Claude or a script that runs it.
    program: Option<Process>,
    /// A time just before the program was started.
    since: SystemTime,
    path: Option<PathBuf>,
    reported: Status,
}

impl Reporter {
    pub fn start(status_folder: PathBuf, program: Option<Process>) -> io::Result<Self> {
        let stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        rustix::io::ioctl_fionbio(&stdin, true)?;
        rustix::io::ioctl_fionbio(&stdout, true)?;
        let status = StatusFile {
            folder: status_folder,
            program,
            since: SystemTime::now() - Duration::from_secs(2),
            path: None,
            reported: Status::default(),
        };
        let mut reporter = Self {
            stdin: Some(stdin),
            commands: BytesMut::new(),
            stdout,
            reports: Reports::default(),
            hooks_run: 0,
            hooks: WaitingHooks::default(),
            status,
            status_due: None,
            quiet_due: None,
            keys: String::new(),
            choice: None,
            viewers: None,
            key_reported_at: None,
        };
        // The first report tells the daemon that viewers can attach.
        reporter.count_viewers(0);
        reporter.restart_quiet();
        Ok(reporter)
    }

    pub fn watched(&self) -> impl Iterator<Item = Watched<'_>> {
        let stdout = writable(Some(&self.stdout).filter(|_| !self.reports.ready.is_empty()));
        [readable(self.stdin.as_ref()), stdout].into_iter().chain(self.hooks.watched())
    }

    pub fn deadline(&self) -> Option<Instant> {
        let release = self.hooks.release_at().filter(|_| self.wants_dialog());
        let choice = self.choice.as_ref().and_then(|(_, at)| *at);
        [
            self.status_due,
            self.quiet_due.map(|(at, _)| at),
            self.reports.deadline(),
            release,
            choice,
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Whether a viewer is attached, but Claude shows no dialog.
    fn wants_dialog(&self) -> bool {
        self.viewers > Some(0) && !self.status.reported.has_dialog()
    }

    pub fn key_pressed(&mut self, key: InputKind) {
        // The person's key may have closed the dialog that the choice was meant for.
        self.choice = None;
        if key == InputKind::Control('m') {
            self.report(&Report::EnterKey);
        } else if self.key_reported_at.is_none_or(|at| at.elapsed() >= KEY_INTERVAL) {
            self.report(&Report::Key);
        }
        if key == InputKind::Control('s') {
            self.report(&Report::StashKey);
        }
    }

    pub fn count_viewers(&mut self, count: usize) {
        if self.viewers.replace(count) != Some(count) {
            self.report(&Report::Viewers(count));
        }
    }

    pub fn screen_changed(&mut self) {
        self.status_due.get_or_insert_with(|| Instant::now() + STATUS_DELAY);
    }

    /// Reports a hook. The hook ends, and Claude goes on, once its connection `client` is dropped.
    pub fn hook_ran(&mut self, input: &[u8], client: Client, awaits_reply: bool) {
        // Read the status and the transcript first, so that what happened before the hook is reported before it.
        self.check_status();
        self.hooks_run += 1;
        let id = self.hooks_run;
        let is_from_subagent = self.reports.add_hook(id, input);
        self.key_reported_at = None;
        self.restart_quiet();
        if awaits_reply || self.reports.is_full() {
            self.hooks.add(id, client, awaits_reply, is_from_subagent);
        }
    }

    pub fn check_status(&mut self) {
        self.status_due = None;
        self.reports.read_transcript();
        if let Some(status) = self.status.read_if_changed() {
            if !status.has_dialog() {
                self.choice.take_if(|(_, at)| at.is_some());
            }
            self.report(&Report::Status(status));
            self.restart_quiet();
        }
    }

    /// Does whatever is due. `is_ready` says whether any of [`Self::watched`] is ready.
    pub fn serve(&mut self, is_ready: bool, pty: &mut Pty) {
        if is_ready {
            self.read_commands(pty);
            // Writing first may make the room that a hook is waiting for.
            self.write_reports();
            for id in self.hooks.serve(!self.reports.is_full()) {
                self.report(&Report::HookEnded { id });
            }
        }
        if self.reports.deadline().is_some() {
            self.reports.read_transcript();
        }
        let now = Instant::now();
        let is_quiet = self.quiet_due.is_some_and(|(at, _)| at <= now);
        if is_quiet || self.status_due.is_some_and(|at| at <= now) {
            self.check_status();
        }
        if self.wants_dialog()
            && let Some(id) = self.hooks.release_due()
        {
            self.report(&Report::HookReleased { id, at: crate::now() });
        }
        self.press_choice(pty);
        if !self.keys.is_empty() && !self.status.reported.has_dialog() {
            pty.write(std::mem::take(&mut self.keys).as_bytes());
            self.restart_quiet();
        }
        if let Some((_, quiet)) = self.quiet_due.take_if(|(at, _)| *at <= now) {
            self.report(&Report::Quiet(quiet));
            self.quiet_due = (quiet == Quiet::Short).then_some((now + LONG_QUIET, Quiet::Long));
        }
        self.write_reports();
    }

    /// Whether Claude has got as far as its input box.
    pub fn has_started(&self) -> bool {
        !self.status.reported.is_unknown()
    }

    /// Writes the last reports, as far as stdout takes them at once.
    pub fn finish(&mut self) {
        self.reports.finish();
        self.write_reports();
    }

    fn write_reports(&mut self) {
        if !self.reports.ready.is_empty()
            && let Ok(written) = self.stdout.write(&self.reports.ready)
        {
            self.reports.ready.advance(written);
        }
    }

    fn read_commands(&mut self, pty: &mut Pty) {
        let Some(stdin) = &mut self.stdin else { return };
        let mut block = [0; 16 * 1024];
        let read = stdin.read(&mut block);
        let got = close_at_end(&mut self.stdin, read);
        for piece in block[..got].split_inclusive(|byte| *byte == b'\n') {
            self.commands.extend_from_slice(piece);
            // A command that does not parse comes from a newer daemon, and is skipped.
            if piece.ends_with(b"\n")
                && let Ok(command) = json::parse_own(&std::mem::take(&mut self.commands))
            {
                self.run_command(command, pty);
            }
        }
    }

    fn run_command(&mut self, command: Command, pty: &mut Pty) {
        match command {
            Command::Type(keys) => {
                self.check_status();
                self.keys.push_str(&keys);
            }
            Command::Escape => {
                self.keys.clear();
                pty.write(b"\x1b");
                self.restart_quiet();
            }
            Command::Choose(key) => self.choice = Some((key, None)),
            Command::Reply { id, output } => {
                self.hooks.reply(id, output.as_ref().map(json::to_vec))
            }
            Command::Quit => pty.hang_up(),
        }
    }

    /// Presses the key that the daemon has chosen, once Claude's dialog is open and takes keys.
    fn press_choice(&mut self, pty: &mut Pty) {
        let Some((_, due)) = self.choice.as_mut().filter(|_| self.status.reported.has_dialog())
        else {
            return;
        };
        if *due.get_or_insert(Instant::now() + DIALOG_SETTLING) <= Instant::now() {
            // Reading the status drops the choice if the dialog has just closed.
            self.check_status();
            if let Some((key, _)) = self.choice.take() {
                pty.write(key.as_bytes());
            }
        }
    }

    fn restart_quiet(&mut self) {
        self.quiet_due = Some((Instant::now() + SHORT_QUIET, Quiet::Short));
    }

    fn report(&mut self, report: &Report) {
        self.key_reported_at = (*report == Report::Key).then(Instant::now);
        self.reports.add(report);
    }
}

impl StatusFile {
    fn read_if_changed(&mut self) -> Option<Status> {
        if self.path.is_none() {
            // Parents are listed before their children, so a Claude that a tool has started is not picked.
            let family = process::families(self.program.as_slice());
            let mut paths = family.iter().map(|it| self.folder.join(format!("{}.json", it.pid)));
            // Skip old files, because a killed Claude leaves its file behind, and this one may have the same pid.
            let is_new = |path: &PathBuf| {
                path.metadata().and_then(|it| it.modified()).is_ok_and(|at| at >= self.since)
            };
            self.path = paths.find(is_new);
        }
        let status: Status = json::parse(&fs::read(self.path.as_ref()?).ok()?).ok()?;
        if status == self.reported {
            return None;
        }
        self.reported = status.clone();
        Some(status)
    }
}
