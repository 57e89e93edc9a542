//! Verbs for the digest and the list of schedules.

use canopy_wire::verbs::{Digest, Done, ListSchedules, MarkDigestRead, ReadDigest, Schedules};
use canopy_wire::{Refusal, millis_of};

use super::Request;

pub async fn digest(request: &Request<'_>, ask: ReadDigest) -> Result<Digest, Refusal> {
    let sessions = &request.api.sessions;
    let per_day = request.fresh_settings().await.limits.per_day;
    request.release_lane();
    sessions.registry.loaded().await;
    let digest = sessions.ledger.digest(ask.since.map(millis_of)).await?;
    let today = sessions.ledger.today().await?.view(per_day);
    Ok(Digest { today, schedules: request.api.schedules.rows().await?, ..digest })
}

pub async fn mark_digest_read(
    request: &Request<'_>,
    mark: MarkDigestRead,
) -> Result<Done, Refusal> {
    request.api.sessions.ledger.mark_read(millis_of(mark.until)).await.map(|()| Done::default())
}

pub async fn list_schedules(request: &Request<'_>, _: ListSchedules) -> Result<Schedules, Refusal> {
    request.fresh_settings().await;
    Ok(Schedules { schedules: request.api.schedules.rows().await? })
}
