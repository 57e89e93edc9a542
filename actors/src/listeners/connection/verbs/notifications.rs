//! Being told when a session needs someone.

use canopy_wire::limits::{NAME, RUNNING_SESSIONS};
use canopy_wire::verbs::{
    Deliveries, Delivery, Done, PublicKey, PushKey, ReportPresence, SubscribePush,
    TestNotification, UnsubscribePush,
};
use canopy_wire::{ErrorCode, Refusal};
use futures_util::future::join_all;

use super::Request;
use crate::listeners::connection::gateway;
use crate::notifier::channels::{self, Subscription};
use crate::notifier::{Notice, delivery};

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
    gateway::pass_on_presence(request.client, &report);
    request.client.attendee.report(report);
    Ok(Done::default())
}

pub async fn push_key(request: &Request<'_>, _: PushKey) -> Result<PublicKey, Refusal> {
    Ok(PublicKey { public_key: request.daemon.notifications.identity.public_key().await? })
}

pub async fn subscribe_push(request: &Request<'_>, push: SubscribePush) -> Result<Done, Refusal> {
    let device = device(request)?;
    Subscription::check(&push).map_err(|why| ErrorCode::InvalidParams.because(why))?;
    request.daemon.devices.set_push(device, Some(push)).await?;
    request.daemon.notifications.subscribed.notify_one();
    Ok(Done::default())
}

pub async fn unsubscribe_push(request: &Request<'_>, _: UnsubscribePush) -> Result<Done, Refusal> {
    request.daemon.devices.set_push(device(request)?, None).await.map(|()| Done::default())
}

pub async fn test_notification(
    request: &Request<'_>,
    _: TestNotification,
) -> Result<Deliveries, Refusal> {
    let mut channels = channels::all(request.daemon).await;
    channels.retain(|channel| request.device().is_none_or(|device| device == channel.id()));
    if channels.is_empty() {
        return Err(ErrorCode::NotSetUp.because(match request.device() {
            Some(_) => "notifications are off on this device; turn them on first",
            None => "no way to notify is set up; add ntfy, webhook or desktop under [notify] in config.toml, or turn notifications on in a browser (`canopy web`, `canopy pair`)",
        }));
    }
    request.step_aside();
    let notice = Notice::test(request.daemon);
    let tries = channels.iter().map(async |channel| Delivery {
        to: channel.name().into(),
        error: delivery::try_once(request.daemon, &**channel, &notice).await.err(),
    });
    Ok(Deliveries { deliveries: join_all(tries).await })
}

fn device<'a>(request: &'a Request<'_>) -> Result<&'a str, Refusal> {
    let why =
        "a subscription belongs to a browser that has logged in, by `canopy web` or `canopy pair`";
    request.device().ok_or_else(|| ErrorCode::Unsupported.because(why))
}
