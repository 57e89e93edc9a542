//! A shell under `canopy shell`, beside one under tmux and one in a bare terminal.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use canopy_tests::harness::{World, write};
use memchr::memmem::Finder;
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};

use crate::report::{median, quantile, row};

const PROMPT: &str = "ready>";
const KEYS: usize = 2000;
/// The pause between keys, so that each finds every process asleep, as a person's keys do.
const KEY_INTERVAL: Duration = Duration::from_millis(2);
const FLOOD_BYTES: usize = 100_000_000;
const FLOODS: &[(&str, &str)] = &[
    (
        "a redrawn screen",
        "\x1b[3;5H\x1b[1mBuilding\x1b[m 37 of 120\x1b[K\x1b[30;1H\x1b[38;5;244mserde_json v1.0\x1b[m",
    ),
    ("plain lines", "The quick brown fox jumps over the lazy dog, and then does so again.\n"),
    (
        "coloured lines",
        "\x1b[32m✓\x1b[m \x1b[1mtest\x1b[m 日本語 \x1b[38;5;244msrc/lib.rs:12\x1b[m passed\n",
    ),
];
const ATTACHES: usize = 21;

/// A pseudo-terminal of 120 by 40 that stands in for a person's, and the program that runs in it.
struct Window {
    master: File,
    program: Child,
}

impl Window {
    fn open(world: &World, command: &[&str]) -> Self {
        let master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap());
        fcntl_setfd(&master, FdFlags::CLOEXEC).unwrap();
        grantpt(&master).and_then(|()| unlockpt(&master)).unwrap();
        tcsetwinsize(&master, Winsize { ws_row: 40, ws_col: 120, ws_xpixel: 0, ws_ypixel: 0 })
            .unwrap();
        let name = ptsname(&master, Vec::new()).unwrap();
        let slave = || {
            File::options().read(true).write(true).open(OsStr::from_bytes(name.as_bytes())).unwrap()
        };
        let mut program = Command::new("setsid");
        program
            .arg("--ctty")
            .args(command)
            .env_clear()
            .envs(world.env())
            .env("TERM", "xterm-256color");
        program.current_dir(&world.project).stdin(slave()).stdout(slave()).stderr(slave());
        let mut window = Self { master, program: program.spawn().unwrap() };
        window.await_sign(PROMPT);
        window
    }

    fn await_sign(&mut self, sign: &str) {
        let (finder, mut block, mut kept) = (Finder::new(sign), [0; 16 * 1024], 0);
        loop {
            let filled = kept + self.master.read(&mut block[kept..]).unwrap();
            if finder.find(&block[..filled]).is_some() {
                return;
            }
            kept = filled.min(sign.len());
            block.copy_within(filled - kept..filled, 0);
        }
    }

    /// Types `keys`, and returns the milliseconds until `sign` is shown.
    fn time(&mut self, keys: &str, sign: &str) -> f64 {
        let began = Instant::now();
        self.master.write_all(keys.as_bytes()).unwrap();
        self.await_sign(sign);
        began.elapsed().as_secs_f64() * 1e3
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.program.kill().and_then(|()| self.program.wait()).unwrap();
    }
}

pub fn terminal(scale: usize) {
    let world = World::start();
    write(world.home.join(".bashrc"), format!("PS1='{PROMPT} '"));
    write(world.home.join(".tmux.conf"), "set -g status off\nset -g default-command bash\n");
    let session = world.open_fake(&[]);
    let (canopy, tmux) = (
        ["canopy", "shell", &session.key],
        ["tmux", "-S", "tmux", "new-session", "-A", "-s", "one"],
    );
    let mut windows = [&canopy[..], &tmux, &["bash"]].map(|command| Window::open(&world, command));

    echo(&mut windows);
    for (number, (name, line)) in FLOODS.iter().enumerate() {
        write(world.project.join("flood"), line.repeat(FLOOD_BYTES * scale / line.len()));
        let (keys, sign) =
            (format!("cat flood; echo end-$(({number}))\r"), format!("end-{number}"));
        let [ours, tmux, bare] = windows.each_mut().map(|it| it.time(&keys, &sign) / 1e3);
        let ratios =
            format!("{:.1} times as fast as tmux ({tmux:.2} s); bare {bare:.2} s", tmux / ours);
        row(
            &format!("{} MB of {name}", FLOOD_BYTES * scale / 1_000_000),
            format!("{ours:.2} s, {ratios}"),
        );
    }
    let host = &world.processes_named("terminal-host")[0];
    row("the host's peak memory", format!("{} MiB", host.peak_mib()));
    drop(windows);

    let [ours, tmux] = [&canopy[..], &tmux].map(|command| {
        median(Vec::from_iter((0..ATTACHES).map(|_| {
            let began = Instant::now();
            let _window = Window::open(&world, command);
            began.elapsed().as_secs_f64() * 1e3
        })))
    });
    row(
        "attaching, with 2,000 lines of scrollback",
        format!("{ours:.1} ms; tmux, with none, {tmux:.1} ms"),
    );
    world.program("tmux", &["-S", "tmux", "kill-server"]).ok();
}

/// Times each key's way to a program that repeats it, and back. The windows take turns, so that all meet the same noise.
fn echo(windows: &mut [Window; 3]) {
    let start = format!(
        "stty raw -echo; echo go-$((6*7)); dd bs=1 count={} status=none; stty sane\r",
        KEYS + 1
    );
    for window in windows.iter_mut() {
        window.time(&start, "go-42");
    }
    let mut times: [Vec<f64>; 3] = Default::default();
    for key in ["@", "%"].into_iter().cycle().take(KEYS) {
        for (window, times) in windows.iter_mut().zip(&mut times) {
            std::thread::sleep(KEY_INTERVAL);
            times.push(window.time(key, key) * 1e3);
        }
    }
    for window in windows {
        window.time(".", PROMPT);
    }
    for (name, share) in [("a key's echo, median", 0.5), ("a key's echo, p99", 0.99)] {
        let [ours, tmux, bare] = times.clone().map(|times| quantile(times, share));
        row(
            name,
            format!("{ours:.0} µs, {:.2} of tmux's ({tmux:.0} µs); bare {bare:.0} µs", ours / tmux),
        );
    }
}
