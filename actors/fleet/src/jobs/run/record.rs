//! What this machine must remember of a run. It is on disk before the job is claimed.

use std::path::PathBuf;

use canopy_wire::Millis;
use canopy_wire::relay::job::{JobId, Order};
use canopy_wire::verbs::JobState;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub id: JobId,
    /// Chosen here and at random, so no submitter can aim a job at a session that exists.
    pub key: Uuid,
    pub order: Order,
    /// As it was admitted.
    pub folder: PathBuf,
    pub branch: Option<String>,
    pub lease: Millis,
    /// Its submission: where that is in the stream, and what acknowledges it.
    pub seq: u64,
    pub receipt: String,
    /// From then on the session may have had its prompt.
    pub started_at: Option<Millis>,
    /// Kept before the session is stopped, which would make any ending look like that.
    pub ending: Option<Ending>,
}

pub type Ending = (JobState, Option<String>);
