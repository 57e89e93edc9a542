//! The checks that need no daemon: the settings, file modes and free space.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use canopy_config::home::Home;
use canopy_config::settings::{BadSettings, Settings};
use walkdir::WalkDir;

use super::{Check, Finding};
use crate::service::bundle;

/// With less free space than this, a long turn's journal may not fit, and its agent would be
/// paused.
const TOO_LITTLE: u64 = 200 << 20;
const LITTLE: u64 = 2 << 30;

pub fn settings(home: &Home, settings: &Result<Settings, BadSettings>) -> Finding {
    let check = Check("settings");
    let file = home.config_file();
    match settings {
        Err(error) => check.fail(error, "correct the file; no daemon starts until then"),
        Ok(_) if file.exists() => check.ok(file.display()),
        Ok(_) => check.ok(format!("the defaults, as there is no {}", file.display())),
    }
}

pub fn modes(home: &Home) -> Finding {
    let check = Check("file modes");
    let config = home.config_file();
    let user = rustix::process::geteuid().as_raw();
    // Skip the files that git and Claude write: they choose the modes, and the enclosing folder is
    // private.
    let foreign = ["worktrees", "trash", "accounts", "extensions", "scratch"]
        .map(|name| home.data().join(name));
    // Also skip the files that `codesign` writes in the app bundle, and those that Finder leaves.
    let is_foreign = |path: &Path| {
        foreign.iter().any(|folder| path.parent() == Some(folder))
            || path.ends_with("snapshots/contents.git")
            || path == bundle::path(home)
            || path.ends_with(".DS_Store")
    };
    let stored =
        WalkDir::new(home.data()).into_iter().filter_entry(|entry| !is_foreign(entry.path()));
    let stored = stored.flatten().map(|entry| entry.into_path());
    // Skip the backup copies of the settings that an editor leaves, since they are not canopy's
    // files.
    let is_ours = |path: &PathBuf| {
        let is_settings =
            path.file_name().is_some_and(|it| it.to_string_lossy().contains("config.toml"));
        path == home.data() || !(is_settings || path.is_symlink())
    };
    let stored = stored.filter(is_ours);
    // The settings name commands to run, so nobody else may write them. The user decides who may
    // read them.
    let files = stored.map(|path| (path, 0o077)).chain([(config.clone(), 0o022)]);
    let mut open: Vec<(PathBuf, u32)> = Vec::new();
    for (path, forbidden) in files {
        let Ok(metadata) = path.metadata() else { continue };
        if metadata.uid() != user && path != config {
            let fix = format!("sudo chown -R {user} {}", quoted(home.data()));
            return check.fail(format!("{} belongs to another user", path.display()), fix);
        }
        if metadata.mode() & forbidden != 0 {
            open.push((path, metadata.mode() & 0o777));
        }
    }
    let Some((first, mode)) = open.first() else {
        return check.ok(format!("only you can reach {}", home.data().display()));
    };
    let more =
        if open.len() > 1 { format!(", and {} more", open.len() - 1) } else { String::new() };
    let above = if *first == config { &config } else { home.data() };
    check.fail(
        format!("{} (mode {mode:o}) is not private{more}", first.display()),
        format!("chmod -R go-rwx {}", quoted(above)),
    )
}

pub fn disk(home: &Home) -> Finding {
    let check = Check("disk");
    let Some(disk) = home.data().ancestors().find_map(|path| rustix::fs::statvfs(path).ok()) else {
        return check.fail("its free space cannot be read", "set CANOPY_HOME to a local folder");
    };
    let free = disk.f_bavail.saturating_mul(disk.f_frsize);
    let detail = format!("{:.1} GiB free", free as f64 / f64::from(1 << 30));
    let fix = "free some space; `canopy prune --older-than 30d` deletes old sessions";
    match free {
        ..TOO_LITTLE => check.fail(detail, fix),
        TOO_LITTLE..LITTLE => check.note(detail, fix),
        LITTLE.. => check.ok(detail),
    }
}

fn quoted(path: &Path) -> String {
    super::quoted(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::super::Status;
    use super::*;

    #[test]
    fn the_modes_inside_a_worktree_are_the_project_s_own() {
        let root = tempfile::tempdir().unwrap();
        let set = |path: &str, mode| {
            fs::create_dir_all(root.path().join(path)).unwrap();
            fs::set_permissions(root.path().join(path), fs::Permissions::from_mode(mode)).unwrap();
            modes(&Home::at(root.path())).status
        };
        set("", 0o700);
        set("worktrees", 0o700);
        assert!(set("worktrees/shop/fix", 0o755) == Status::Ok);
        assert!(set("worktrees", 0o755) == Status::Fail);
    }
}
