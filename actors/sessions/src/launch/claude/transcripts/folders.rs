//! Claude's config folders that are in use on this machine. File access here blocks, but [`Folders::of`] does
//! not.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use canopy_common::config::Config;
use canopy_shim::private;
use canopy_wire::environment::Environment;
use uuid::Uuid;

use crate::launch::config_folder;
use crate::launch::route::account_folder;
use crate::launch::transcripts::Transcript;

#[derive(Clone)]
pub struct Folders {
    /// The folders that the daemon's environment and the settings point to.
    configured: Vec<PathBuf>,
    /// The file that lists the other folders that sessions and clients have used.
    others: PathBuf,
}

impl Folders {
    pub fn of(config: &Config) -> Self {
        let own = Environment::current();
        let settings = config.settings();
        let agent = settings.agent(settings.claude_agent());
        let agents = agent.map(|agent| own.clone().with(&agent.env)).unwrap_or_default();
        let accounts = settings.accounts().filter_map(|(id, _)| {
            Some(account_folder(&config.home, id, settings.account(id).ok()?, &agents))
        });
        let usual =
            [&Environment::default(), &own, &agents].map(|env| config_folder(Path::new("/"), env));
        let configured = usual.into_iter().chain(accounts).collect();
        Self { configured, others: config.home.data().join("claude-folders.json") }
    }

    pub fn only(config: PathBuf) -> Self {
        Self { configured: vec![config], others: PathBuf::new() }
    }

    pub fn all(&self) -> Vec<PathBuf> {
        let mut seen = HashSet::new();
        let all = self.configured.iter().cloned().chain(self.others());
        all.filter(|folder| seen.insert(folder.clone())).collect()
    }

    pub fn add(&self, folder: PathBuf) -> io::Result<()> {
        static EDITING: Mutex<()> = Mutex::new(());
        let _editing = EDITING.lock().unwrap_or_else(PoisonError::into_inner);
        let mut others = self.others();
        if self.configured.contains(&folder) || others.contains(&folder) {
            return Ok(());
        }
        others.retain(|other| other.exists());
        others.insert(folder);
        private::replace(&self.others, &serde_json::to_vec_pretty(&others)?)
    }

    /// Returns each project's folder with its config folder. A project that several config folders share is
    /// listed once.
    pub fn projects(&self) -> Vec<(PathBuf, PathBuf)> {
        let mut seen = HashSet::new();
        let mut projects = Vec::new();
        let mut configs = self.all();
        // Sort symlinks last, so that a project belongs to the config folder that holds it and not to an
        // account that links to it.
        configs.sort_by_cached_key(|config| config.join("projects").is_symlink());
        for config in configs {
            let real = config.join("projects").canonicalize().ok();
            let Some(real) = real.filter(|real| seen.insert(real.clone())) else { continue };
            let entries = real.read_dir().into_iter().flatten().flatten();
            projects.extend(entries.map(|project| (project.path(), config.clone())));
        }
        projects
    }

    /// Finds a conversation's transcript. Every project folder is tried, because a project folder's name is a
    /// lossy encoding of the working folder.
    pub fn locate(&self, id: Uuid) -> Option<Transcript> {
        let candidates = self.projects().into_iter().filter_map(|(project, config)| {
            Transcript::at(project.join(format!("{id}.jsonl")), &config)
        });
        // Skip empty transcripts, because starting Claude in another folder leaves one with the same id.
        let begun = candidates.filter(|it| it.summary().is_ok_and(|it| it.has_begun()));
        begun.max_by_key(|transcript| transcript.stamp.modified)
    }

    /// Reads the list of other folders. The list only says where to look, so an unreadable one counts as
    /// empty.
    fn others(&self) -> BTreeSet<PathBuf> {
        serde_json::from_slice(&fs::read(&self.others).unwrap_or_default()).unwrap_or_default()
    }
}
