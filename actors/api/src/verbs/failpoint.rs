//! Debug builds only: `failpoint {name, times}` makes a part of the daemon panic.

use canopy_wire::Refusal;
use canopy_wire::verbs::{Done, Verb};
use serde::{Deserialize, Serialize};

use super::Request;

#[derive(Serialize, Deserialize)]
pub struct Failpoint {
    name: String,
    times: u32,
}

impl Verb for Failpoint {
    const NAME: &str = "failpoint";
    type Result = Done;
}

pub async fn arm(_: &Request<'_>, Failpoint { name, times }: Failpoint) -> Result<Done, Refusal> {
    canopy_common::failpoint::arm(name, times);
    Ok(Done::default())
}
