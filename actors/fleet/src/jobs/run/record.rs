//! What this machine must remember about a run of a job. The record is on disk before the job is claimed.

use std::path::PathBuf;

use canopy_wire::Millis;
use canopy_wire::verbs::JobState;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::formats::job::{JobId, Order};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub id: JobId,
    /// The key of the job's session. This machine picks it at random, so that a submitter cannot
    /// aim a job at an existing session.
    pub key: Uuid,
    pub order: Order,
    /// The folder to run in, as it was resolved when the job was admitted.
    pub folder: PathBuf,
    pub branch: Option<String>,
    pub lease: Millis,
    /// The submission's position in the job stream. `receipt` is the subject that acknowledges the
    /// submission.
    pub seq: u64,
    pub receipt: String,
    /// When the agent became ready. Once this is set, the session may already have received its prompt.
    pub started_at: Option<Millis>,
    /// How the run ended. This is saved before the session is stopped, because afterwards every
    /// ending would look like a stop.
    pub ending: Option<Ending>,
}

/// A job's final state, and the reason for it if the job did not succeed.
pub type Ending = (JobState, Option<String>);
