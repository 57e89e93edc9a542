// Web Push for this device.

import { control } from "./daemon";

/** Why this browser cannot be notified, if it cannot. */
export function pushObstacle(): string | undefined {
  if (!isSecureContext) return "Notifications need an https address. See “Phones” in the manual.";
  if (!("PushManager" in window)) {
    return "This browser has no Web Push. On an iPhone, tap Share, then Add to Home Screen, and log in to that app with a code from canopy pair.";
  }
  if (Notification.permission === "denied") {
    return "Notifications are blocked for this site. Allow them in the browser's settings.";
  }
  return undefined;
}

export async function turnOnPush(): Promise<void> {
  // Ask for permission first, because Safari asks only as the direct result of a tap.
  if ((await Notification.requestPermission()) !== "granted") {
    throw new Error("the browser was not allowed to show notifications");
  }
  const { pushManager } = await navigator.serviceWorker.ready;
  const { publicKey } = await control.callWithRetry("push_key");
  // A subscription that was made for another key would block the new one.
  await (await pushManager.getSubscription())?.unsubscribe();
  await register(
    await pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: publicKey }),
  );
}

export async function turnOffPush(): Promise<void> {
  await control.call("unsubscribe_push");
  await (await subscription())?.unsubscribe();
}

/**
 * Registers the current subscription again, and returns whether there is one. A browser may replace
 * its subscription at any time, and the daemon has none for a new login.
 */
export async function renewPush(): Promise<boolean> {
  const current = await subscription();
  if (current) await register(current);
  return current !== null;
}

export async function testPush(): Promise<void> {
  const { deliveries } = await control.call("test_notification");
  const failure = deliveries.find((delivery) => delivery.error);
  if (failure) throw new Error(`the test was not delivered: ${failure.error}`);
}

async function subscription(): Promise<PushSubscription | null> {
  return pushObstacle()
    ? null
    : (await navigator.serviceWorker.ready).pushManager.getSubscription();
}

async function register(current: PushSubscription): Promise<void> {
  const { endpoint, keys: { p256dh = "", auth = "" } = {} } = current.toJSON();
  await control.callWithRetry("subscribe_push", { endpoint, keys: { p256dh, auth } });
}
