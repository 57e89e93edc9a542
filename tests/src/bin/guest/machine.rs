//! The guest under qemu, which is reached by `ssh` on loopback.
//!
//! canopy's data has a disk of its own. The agents' notes have another, which is mounted so that every write
//! is synced. A boot takes a long time under emulation, so the guest is saved once while neither disk is
//! mounted, and each power cut is followed by a restore of that state, with a new boot id.

use std::io::Write;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, UNIX_EPOCH};

use canopy_tests::chaos::Caller;

const BOOT_TIME: Duration = Duration::from_mins(5);
const ENVIRONMENT: &str = "export CANOPY_HOME=/data/canopy PATH=$HOME/bin:$PATH";
pub const MOUNT: &str = "mount /dev/vdb /data && mount -o sync /dev/vdc /notes";

pub struct Machine {
    folder: PathBuf,
    port: u16,
    qemu: Child,
}

/// A login of the user's, which forwards the daemon's socket to this machine until it is dropped.
pub struct Login {
    pub socket: PathBuf,
    ssh: Child,
}

impl Machine {
    pub fn boot(folder: &Path) -> Self {
        let machine = Self::start(folder, "off", &[]);
        let began = Instant::now();
        while !machine.ssh("root").arg("true").stderr(Stdio::null()).status().unwrap().success() {
            assert!(began.elapsed() < BOOT_TIME, "the guest did not boot; see console.log");
            std::thread::sleep(Duration::from_secs(1));
        }
        machine
    }

    /// Starts the guest as it was saved, with its two disks as the last power cut left them.
    pub fn restore(folder: &Path) -> (Self, Login) {
        let machine = Self::start(folder, "on", &["-incoming", "exec:cat state"]);
        let (boot, now) = (uuid::Uuid::new_v4(), UNIX_EPOCH.elapsed().unwrap().as_secs());
        let login = machine.log_in(&format!(
            "sudo sh -ec '{MOUNT}; date -s @{now}; echo {boot} >/run/boot-id
             mount --bind /run/boot-id /proc/sys/kernel/random/boot_id' && canopy daemon start"
        ));
        (machine, login)
    }

    fn start(folder: &Path, forgets_root_writes: &str, more: &[&str]) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let qemu = Command::new("qemu-system-x86_64")
            .args([
                "-m",
                "320",
                "-display",
                "none",
                "-monitor",
                "stdio",
                "-serial",
                "file:console.log",
            ])
            .args([
                "-kernel",
                "kernel",
                "-initrd",
                "initrd",
                "-append",
                "root=/dev/vda rw console=ttyS0",
            ])
            .args([
                "-drive",
                &format!("file=root.img,format=raw,if=virtio,snapshot={forgets_root_writes}"),
            ])
            .args([
                "-drive",
                "file=data.img,format=raw,if=virtio",
                "-drive",
                "file=notes.img,format=raw,if=virtio",
            ])
            .args([
                "-nic",
                &format!("user,model=virtio,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"),
            ])
            .args(more)
            .current_dir(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        Self { folder: folder.into(), port, qemu }
    }

    pub fn save(mut self) {
        self.run("root", "umount /data /notes && sync");
        let commands =
            "migrate_set_parameter max-bandwidth 4G\nmigrate \"exec:cat >state\"\nquit\n";
        self.qemu.stdin.as_ref().unwrap().write_all(commands.as_bytes()).unwrap();
        assert!(self.qemu.wait().unwrap().success());
    }

    /// Runs `script` in a login of its own, and returns what it printed.
    #[track_caller]
    pub fn run(&self, user: &str, script: &str) -> String {
        let output =
            self.ssh(user).arg(format!("{ENVIRONMENT}; exec 2>&1; {script}")).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout).trim().to_owned();
        assert!(output.status.success(), "`{script}` failed: {printed}");
        printed
    }

    /// Returns once `script` has run.
    pub fn log_in(&self, script: &str) -> Login {
        let socket = self.folder.join("daemon.sock");
        let mut ssh = self.ssh("user");
        ssh.args(["-oStreamLocalBindUnlink=yes", "-L", "./daemon.sock:/data/canopy/daemon.sock"]);
        ssh.arg(format!("{ENVIRONMENT}; {{ {script}; }} >/tmp/login.log 2>&1 && echo && cat"));
        let mut ssh =
            ssh.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let has_run = std::io::Read::read_exact(ssh.stdout.as_mut().unwrap(), &mut [0]).is_ok();
        assert!(has_run, "`{script}` failed: {}", self.run("root", "cat /tmp/login.log"));
        Login { socket, ssh }
    }

    fn ssh(&self, user: &str) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args([
            "-F",
            "none",
            "-i",
            "key",
            "-p",
            &self.port.to_string(),
            "-oBatchMode=yes",
            "-oLogLevel=error",
        ]);
        ssh.args([
            "-oStrictHostKeyChecking=no",
            "-oUserKnownHostsFile=/dev/null",
            "-oIdentityAgent=none",
        ]);
        ssh.args([
            "-oConnectionAttempts=5",
            "-oConnectTimeout=30",
            "-oKexAlgorithms=curve25519-sha256",
        ]);
        ssh.arg(format!("{user}@127.0.0.1")).current_dir(&self.folder);
        ssh
    }
}

impl Login {
    pub fn caller(&self) -> Caller {
        Caller::at(self.socket.clone())
    }
}

impl Drop for Machine {
    /// Cuts the power. Whatever the guest has not written to its disks is lost.
    fn drop(&mut self) {
        self.qemu.kill().and_then(|()| self.qemu.wait()).ok();
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        self.ssh.kill().and_then(|()| self.ssh.wait()).ok();
    }
}
