// The service worker: it opens the app with no network, shows pushes, and answers from their buttons.

import { saveTap } from "../storage/tappedNotification";
import { newId } from "../wire/id";
import { callOnNewLink, isRefusal, Link } from "../wire/link";
import { loadToken } from "../wire/token";
import type { PushMessage } from "../wire/types";

declare const self: ServiceWorkerGlobalScope;

const CACHE = "shell";
const SHELL = ["/", "/main.js", "/main.css", "/languages.js", "/icon.svg"];
/** How long to wait for the network, since a sleeping machine neither answers nor refuses. */
const TIMEOUT_MS = 4000;
/** How long a new notification waits for the list of those that it replaces. */
const LISTING_TIMEOUT_MS = 1000;

self.addEventListener("install", (event) => {
  void self.skipWaiting();
  event.waitUntil(caches.open(CACHE).then((cache) => cache.addAll(SHELL)));
});

self.addEventListener("activate", (event) => event.waitUntil(self.clients.claim()));

self.addEventListener("fetch", (event) => {
  const { origin, pathname } = new URL(event.request.url);
  const isShell = origin === location.origin && SHELL.includes(pathname);
  if (isShell && event.request.method === "GET") event.respondWith(freshOrCached(pathname));
});

async function freshOrCached(path: string): Promise<Response> {
  const cache = await caches.open(CACHE);
  const fresh = fetch(path).then(async (response) => {
    if (response.ok) await cache.put(path, response.clone());
    return response;
  });
  const late = new Promise<undefined>((resolve) => setTimeout(resolve, TIMEOUT_MS));
  const answer = await Promise.race([fresh.catch(() => undefined), late]);
  // Treat a 5xx as offline, since a proxy answers for a daemon that is down.
  return answer && answer.status < 500 ? answer : ((await cache.match(path)) ?? fresh);
}

self.addEventListener("push", (event) => {
  const message = event.data?.json() as PushMessage;
  const actions = [
    ...(message.allowOptionId ? [{ action: message.allowOptionId, title: "Allow" }] : []),
    ...(message.denyOptionId ? [{ action: message.denyOptionId, title: "Deny" }] : []),
  ];
  event.waitUntil(show(message, actions));
});

async function show(
  message: PushMessage,
  actions: { action: string; title: string }[],
): Promise<void> {
  const { title, body, tag } = message;
  const options = { body, tag, actions, renotify: true, data: message, icon: "/icon-192.png" };
  // iOS revokes a subscription whose push shows nothing, so no failure here may skip the showing.
  await closeNotifications(tag).catch(() => {});
  await self.registration.showNotification(title, options);
}

/**
 * Closes the earlier notifications with this tag. Other systems replace them by themselves, but iOS
 * keeps them.
 */
async function closeNotifications(tag: string): Promise<void> {
  const late = new Promise<[]>((resolve) => setTimeout(resolve, LISTING_TIMEOUT_MS, []));
  const earlier = await Promise.race([self.registration.getNotifications({ tag }), late]);
  for (const notification of earlier) notification.close();
}

self.addEventListener("notificationclick", (event) => {
  const message = event.notification.data as PushMessage;
  event.notification.close();
  event.waitUntil(event.action ? answer(message, event.action) : open(message));
});

async function answer(message: PushMessage, optionId: string): Promise<void> {
  const { key, requestId } = message;
  try {
    Link.token = (await loadToken()) ?? "";
    await callOnNewLink("answer_request", { key, requestId, optionId, answerId: newId() });
  } catch (error) {
    const isOver = isRefusal(error, "already_answered", "request_withdrawn");
    const title = isOver ? "Too late to answer" : "Your answer did not arrive";
    await show({ ...message, title, body: (error as Error).message }, []);
  }
}

async function open({ key, requestId }: PushMessage): Promise<void> {
  const place = new URLSearchParams();
  if (key) place.set("session", key);
  if (requestId) place.set("request", requestId);
  // Ignore a failure to store the tap, since most browsers also follow the address or the message
  // below.
  await saveTap(place.toString()).catch(() => {});
  const [page] = await self.clients.matchAll({ type: "window" });
  if (!page) return void (await self.clients.openWindow(`/#${place}`));
  page.postMessage(place.toString());
  await page.focus();
}
