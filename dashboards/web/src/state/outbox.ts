// Prompts that the daemon has not yet acknowledged. Each is stored before it is sent, in a database
// that all tabs share, and its `replyId` makes it run once however often it is sent.

import { clear, createStore, promisifyRequest, values } from "idb-keyval";
import { create } from "zustand";
import { newId } from "../wire/id";
import { isTransient, isRefusal } from "../wire/link";
import { control, useDaemon } from "./daemon";
import { type Draft, returnToDraft } from "./drafts";
import { attempt, messageOf } from "./toasts";

export interface PendingPrompt extends Draft {
  replyId: string;
  key: string;
  steer: boolean;
  writtenAt: number;
  /** The prompt may have arrived with only the answer lost, so it can no longer be taken back. */
  tried?: boolean;
  /** Why the daemon refused the prompt, which then waits for the user. */
  refused?: string;
}

export const useOutbox = create<{ prompts: PendingPrompt[] }>(() => ({ prompts: [] }));

const RETRY_MS = 1000;
const TRIES = 10;

const storage = createStore("outbox", "letters");
const otherTabs = new BroadcastChannel("outbox");
/**
 * The sessions with a prompt in flight. Each session sends one at a time, independently of the
 * others.
 */
const busy = new Set<string>();

export async function post(key: string, draft: Draft, steer: boolean): Promise<void> {
  const pending = { ...draft, key, steer, replyId: newId(), writtenAt: Date.now() };
  try {
    await change(pending, () => pending);
  } catch (error) {
    returnToDraft(key, draft.text, draft.pictures);
    throw error;
  }
}

export async function retry(pending: PendingPrompt): Promise<void> {
  await change(pending, (stored) => stored && { ...stored, refused: undefined });
}

export function canTakeBack({ tried, refused }: PendingPrompt): boolean {
  return !tried || refused !== undefined;
}

export async function takeBack(pending: PendingPrompt): Promise<void> {
  const stored = await change(pending, (it) => (it && !canTakeBack(it) ? it : undefined));
  if (stored && canTakeBack(stored)) returnToDraft(stored.key, stored.text, stored.pictures);
}

export const emptyOutbox = (): Promise<void> => clear(storage);

export async function watchOutbox(): Promise<void> {
  useDaemon.subscribe((now, before) => now.epoch !== before.epoch && attempt(readStorage()));
  otherTabs.onmessage = () => attempt(readStorage());
  await readStorage();
}

/**
 * Changes a stored prompt in one transaction, so that two tabs cannot both win. Returns its old
 * value.
 */
async function change(
  { replyId }: PendingPrompt,
  how: (stored?: PendingPrompt) => PendingPrompt | undefined,
): Promise<PendingPrompt | undefined> {
  const before = await storage("readwrite", async (store) => {
    const stored = await promisifyRequest<PendingPrompt | undefined>(store.get(replyId));
    const changed = how(stored);
    if (changed) store.put(changed, replyId);
    else store.delete(replyId);
    await promisifyRequest(store.transaction);
    return stored;
  });
  otherTabs.postMessage(replyId);
  attempt(readStorage());
  return before;
}

async function readStorage(): Promise<void> {
  const prompts = (await values<PendingPrompt>(storage)).sort((a, b) => a.writtenAt - b.writtenAt);
  useOutbox.setState({ prompts });
  if (useDaemon.getState().connection !== "online") return;
  for (const pending of prompts) {
    if (pending.refused || busy.has(pending.key)) continue;
    busy.add(pending.key);
    attempt(
      send(pending)
        .finally(() => busy.delete(pending.key))
        .then(readStorage),
    );
  }
}

async function send(pending: PendingPrompt): Promise<void> {
  const { key, replyId, text, steer, pictures: attachments } = pending;
  if (!(await change(pending, (stored) => stored && { ...stored, tried: true }))) return;
  for (let tries = 1; ; tries++) {
    const error = await control
      .call("send_message", { key, replyId, text, steer, attachments })
      .then(
        () => undefined,
        (refusal: unknown) => refusal,
      );
    if (isRefusal(error, "offline")) return;
    if (!isTransient(error) || tries === TRIES) {
      const refused = error === undefined ? undefined : messageOf(error);
      return void (await change(pending, (it) => (it && refused ? { ...it, refused } : undefined)));
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}
