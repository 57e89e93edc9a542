//! Verbs that set up the notifications which tell a user that a session needs attention.

use canopy_services::notifier::channels::{self, Subscription};
use canopy_services::notifier::{Notice, delivery};
use canopy_wire::limits::{NAME, RUNNING_SESSIONS};
use canopy_wire::verbs::{
    Deliveries, Delivery, Done, PublicKey, PushKey, ReportPresence, SubscribePush,
    TestNotification, UnsubscribePush,
};
use canopy_wire::{ErrorCode, Refusal};
use futures_util::future::join_all;

use super::Request;

pub async fn report_presence(
    request: &Request<'_>,
    report: ReportPresence,
) -> Result<Done, Refusal> {
    let is_id_long = report.awaiting.as_ref().is_some_and(|it| it.reply_id.len() > NAME);
    if report.visible.len() > RUNNING_SESSIONS || is_id_long {
        return Err(ErrorCode::InvalidParams.because(format!(
            "at most {RUNNING_SESSIONS} sessions can be visible, and an id is at most {NAME} bytes"
        )));
    }
    if !request.caller.is_forwarded.get() {
        request.api.fleet.pass_on_presence(&request.caller.peer_channels, &report);
    }
    request.caller.client_presence.report(report);
    Ok(Done::default())
}

pub async fn push_key(request: &Request<'_>, _: PushKey) -> Result<PublicKey, Refusal> {
    Ok(PublicKey { public_key: request.api.notifier.push_key().await? })
}

pub async fn subscribe_push(request: &Request<'_>, push: SubscribePush) -> Result<Done, Refusal> {
    let device = device(request)?;
    Subscription::check(&push).map_err(|why| ErrorCode::InvalidParams.because(why))?;
    request.api.devices.set_push(device, Some(push)).await?;
    request.api.notifier.device_subscribed();
    Ok(Done::default())
}

pub async fn unsubscribe_push(request: &Request<'_>, _: UnsubscribePush) -> Result<Done, Refusal> {
    request.api.devices.set_push(device(request)?, None).await.map(|()| Done::default())
}

pub async fn test_notification(
    request: &Request<'_>,
    _: TestNotification,
) -> Result<Deliveries, Refusal> {
    let mut channels = channels::all(&request.api.notifier).await;
    channels.retain(|channel| request.device().is_none_or(|device| device == channel.id()));
    if channels.is_empty() {
        return Err(ErrorCode::NotSetUp.because(match request.device() {
            Some(_) => "notifications are off on this device; turn them on first",
            None => "no way to notify is set up; add ntfy, webhook or desktop under [notify] in config.toml, or turn notifications on in a browser (`canopy web`, `canopy pair`)",
        }));
    }
    request.release_lane();
    let notice = Notice::test(&request.api.notifier);
    let tries = channels.iter().map(async |channel| Delivery {
        to: channel.name().into(),
        error: delivery::try_once(&request.api.notifier, &**channel, &notice).await.err(),
    });
    Ok(Deliveries { deliveries: join_all(tries).await })
}

fn device<'a>(request: &'a Request<'_>) -> Result<&'a str, Refusal> {
    let why =
        "a subscription belongs to a browser that has logged in, by `canopy web` or `canopy pair`";
    request.device().ok_or_else(|| ErrorCode::Unsupported.because(why))
}
