// Keeps the outbox's prompts in the database. While the database fails, this tab keeps its changes
// in memory, so that prompts are still sent.

import { promisifyRequest, values } from "idb-keyval";
import { outboxStore } from "../storage/database";
import type { Draft } from "./drafts";

export interface PendingPrompt extends Draft {
  replyId: string;
  key: string;
  /** The session's title, which is needed if the session is gone by the time the prompt is sent. */
  title?: string;
  steer: boolean;
  /** The time until which the daemon is to hold the prompt, in Unix seconds. */
  at?: number;
  writtenAt: number;
  /**
   * Whether sending has been tried. The daemon may then have the prompt even if no answer came, so
   * it can no longer be taken back.
   */
  tried?: boolean;
  /** Why the prompt was refused or held back. It then waits for the user. */
  refused?: string;
  /** The prompt could not be stored, and is lost if the page closes before it is sent. */
  isOnlyInMemory?: boolean;
}

/** Returns a prompt's new value, or `undefined` to delete it. */
export type Change = (current?: PendingPrompt) => PendingPrompt | undefined;

/** What the database held when it last answered, by `replyId`. */
let stored = new Map<string, PendingPrompt>();
/** The changes that the database did not take, by `replyId`. A deleted prompt is `undefined`. */
const unstored = new Map<string, PendingPrompt | undefined>();

/** Lists the prompts in the order in which they were written. */
export async function listPrompts(): Promise<PendingPrompt[]> {
  const read = await values<PendingPrompt>(outboxStore).catch(() => undefined);
  if (read) stored = new Map(read.map((prompt) => [prompt.replyId, prompt]));
  const latest = [...new Map([...stored, ...unstored]).values()];
  return latest.filter((it) => it !== undefined).sort((a, b) => a.writtenAt - b.writtenAt);
}

/** Changes a prompt in the database, or else in memory. Returns its old value. */
export async function changePrompt(
  prompt: PendingPrompt,
  how: Change,
): Promise<PendingPrompt | undefined> {
  if (unstored.has(prompt.replyId)) return changeInMemory(prompt, how);
  return changeStoredPrompt(prompt, how).catch(() => changeInMemory(prompt, how));
}

/** Changes a prompt in one transaction, so that two tabs cannot both win. Returns its old value. */
export async function changeStoredPrompt(
  { replyId }: PendingPrompt,
  how: Change,
): Promise<PendingPrompt | undefined> {
  let before: PendingPrompt | undefined;
  const changed = await outboxStore("readwrite", async (store) => {
    const found = await promisifyRequest<PendingPrompt | undefined>(store.get(replyId));
    // Keep the value from an earlier try, which may have deleted the prompt and then lost its
    // connection before the commit was confirmed.
    before = found ?? before;
    const changed = how(found && (unstored.get(replyId) ?? found));
    if (changed) store.put(changed, replyId);
    else store.delete(replyId);
    await promisifyRequest(store.transaction);
    return changed;
  });
  before = unstored.get(replyId) ?? before;
  unstored.delete(replyId);
  if (changed) stored.set(replyId, changed);
  else stored.delete(replyId);
  return before;
}

function changeInMemory({ replyId }: PendingPrompt, how: Change): PendingPrompt | undefined {
  const before = unstored.has(replyId) ? unstored.get(replyId) : stored.get(replyId);
  const changed = how(before);
  unstored.set(replyId, changed && { ...changed, isOnlyInMemory: !stored.has(replyId) });
  return before;
}
