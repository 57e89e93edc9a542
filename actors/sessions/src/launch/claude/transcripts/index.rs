//! A summary of each transcript, kept until its file changes.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use canopy_session::engine::claude::transcript::Summary;
use canopy_session::fold::title_from;
use canopy_wire::Row;
use canopy_wire::choices::DEFAULT_MODE;
use canopy_wire::event::Activity;

use crate::launch::transcripts::{Folders, Transcript};

#[derive(Default)]
pub struct Index(HashMap<PathBuf, Arc<Entry>>);

pub struct Entry {
    pub transcript: Transcript,
    summary: Summary,
}

impl Index {
    /// Updates the index from disk. An unreadable file is left out, and tried again the next time. This
    /// function blocks.
    pub fn refreshed(mut self, folders: &Folders) -> Self {
        let mut fresh = HashMap::with_capacity(self.0.len());
        for (project, config) in folders.projects() {
            for file in project.read_dir().into_iter().flatten().flatten() {
                let Some(transcript) = Transcript::at(file.path(), &config) else { continue };
                let kept = self.0.remove_entry(&transcript.file);
                fresh.extend(
                    kept.filter(|(_, it)| it.transcript.stamp == transcript.stamp).or_else(|| {
                        let summary = transcript.summary().ok()?;
                        Some((transcript.file.clone(), Entry { transcript, summary }.into()))
                    }),
                );
            }
        }
        Self(fresh)
    }

    /// Returns the entries whose transcripts hold a conversation, most recently modified first.
    pub fn entries(&self) -> Vec<Arc<Entry>> {
        let mut entries: Vec<_> =
            self.0.values().filter(|it| it.summary.has_begun()).cloned().collect();
        entries.sort_unstable_by_key(|entry| Reverse(entry.transcript.stamp.modified));
        entries
    }
}

impl Entry {
    pub fn row(&self, agent: &str) -> Row {
        let Self { transcript, summary } = self;
        let id = transcript.id.to_string();
        let cwd = &summary.cwd;
        Row {
            resume_id: id.clone(),
            session_id: id,
            title: summary.title().map_or_else(|| title_from(&summary.first_prompt), Into::into),
            project: cwd.file_name().unwrap_or(cwd.as_os_str()).to_string_lossy().into_owned(),
            cwd: cwd.clone(),
            state: Activity::Closed,
            started_at: summary.started / 1000,
            last_active_at: transcript.modified() / 1000,
            last_active_ms: transcript.modified(),
            first_prompt: summary.first_prompt.clone(),
            model: summary.model.clone().unwrap_or_default(),
            permission_mode: summary.mode.as_deref().unwrap_or(DEFAULT_MODE).into(),
            agent: agent.into(),
            ..Row::default()
        }
    }
}
