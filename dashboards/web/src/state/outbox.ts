// Prompts that the daemon has not yet acknowledged. Each is stored before it is sent, in a database
// that all tabs share, and its `replyId` makes it run once however often it is sent.

import { create } from "zustand";
import { newId } from "../wire/id";
import { isTransient, isRefusal } from "../wire/link";
import { control, rowOf, useDaemon } from "./daemon";
import { type Draft, returnToDraft } from "./drafts";
import { inputNames, readJsonInput, writeInput, writeJsonInput } from "./inputs";
import {
  type Change,
  changePrompt,
  changeStoredPrompt,
  listPrompts,
  type PendingPrompt,
} from "./pendingPrompts";
import { attempt, messageOf } from "./toasts";

export const useOutbox = create<{ prompts: PendingPrompt[] }>(() => ({ prompts: [] }));

export const SESSION_REMOVED = "The session has been removed.";

const RETRY_MS = 1000;
const TRIES = 10;

const otherTabs = new BroadcastChannel("outbox");
/**
 * The sessions with a prompt in flight. Each session sends one at a time, independently of the
 * others.
 */
const busy = new Set<string>();

/**
 * Adds a prompt to the outbox. If `details` has a reason in `refused`, the prompt is not sent until
 * the user asks.
 */
export async function post(
  key: string,
  draft: Draft,
  details: Partial<Pick<PendingPrompt, "steer" | "at" | "title" | "refused" | "replyId">> = {},
): Promise<void> {
  const defaults = { title: rowOf(key)?.title, steer: false, replyId: newId() };
  const pending = { ...draft, ...defaults, ...details, key, writtenAt: Date.now() };
  // Write the text to `localStorage` first. The database is asynchronous, so a reload could come
  // before it has the prompt.
  writeJsonInput(`posting ${pending.replyId}`, { ...pending, pictures: [] });
  await store(pending);
}

async function store(pending: PendingPrompt): Promise<void> {
  await change(pending, (stored) => stored ?? pending);
  writeInput(`posting ${pending.replyId}`, undefined);
}

/** Makes every unsent prompt wait until the user sends it again. */
export async function holdPrompts(reason: string): Promise<void> {
  for (const pending of await listPrompts()) {
    await change(pending, (stored) => stored && { ...stored, refused: stored.refused ?? reason });
  }
}

export async function discard(pending: PendingPrompt): Promise<void> {
  await change(pending, () => undefined);
}

export async function retry(pending: PendingPrompt): Promise<void> {
  await change(pending, (stored) => stored && { ...stored, refused: undefined });
}

export function canTakeBack({ tried, refused }: PendingPrompt): boolean {
  return !tried || refused !== undefined;
}

export async function takeBack(pending: PendingPrompt): Promise<void> {
  // A stored prompt must really leave the database, or it would be sent after the next reload.
  const apply = pending.isOnlyInMemory ? changePrompt : changeStoredPrompt;
  const stored = await apply(pending, (it) => (it && !canTakeBack(it) ? it : undefined));
  announce();
  if (stored && canTakeBack(stored)) returnToDraft(stored.key, stored.text, stored.pictures);
}

export async function watchOutbox(): Promise<void> {
  useDaemon.subscribe((now, before) => now.epoch !== before.epoch && attempt(reloadAndSend()));
  otherTabs.onmessage = () => attempt(reloadAndSend());
  const interrupted = inputNames("posting ").map((name) => readJsonInput<PendingPrompt>(name));
  await Promise.all(interrupted.map((pending) => pending && store(pending)));
  await reloadAndSend();
}

async function change(pending: PendingPrompt, how: Change): Promise<PendingPrompt | undefined> {
  const before = await changePrompt(pending, how);
  announce();
  return before;
}

/** Makes every tab, including this one, read the prompts again. */
function announce(): void {
  otherTabs.postMessage("changed");
  attempt(reloadAndSend());
}

async function reloadAndSend(): Promise<void> {
  const prompts = await listPrompts();
  useOutbox.setState({ prompts });
  if (useDaemon.getState().connection !== "online") return;
  for (const pending of prompts) {
    if (pending.refused || busy.has(pending.key)) continue;
    busy.add(pending.key);
    attempt(
      send(pending)
        .finally(() => busy.delete(pending.key))
        .then(reloadAndSend),
    );
  }
}

async function send(pending: PendingPrompt): Promise<void> {
  const { key, replyId, text, steer, at, pictures: attachments } = pending;
  if (!(await change(pending, (stored) => stored && { ...stored, tried: true }))) return;
  for (let tries = 1; ; tries++) {
    const error = await control
      .call("send_message", { key, replyId, text, steer, at, attachments })
      .then(
        () => undefined,
        (refusal: unknown) => refusal,
      );
    if (isRefusal(error, "offline")) return;
    if (!isTransient(error) || tries === TRIES) {
      const refused = error === undefined ? undefined : reasonOf(error);
      return void (await change(pending, (it) => (it && refused ? { ...it, refused } : undefined)));
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

function reasonOf(error: unknown): string {
  return isRefusal(error, "no_such_session") ? SESSION_REMOVED : messageOf(error);
}
