// Takes prompts out of a session's queue, and returns them to its prompt box. Each is stored before
// the daemon is asked, so that it comes back even if the answer is lost or the page is reloaded.

import { del, get, set } from "idb-keyval";
import { generalStore } from "../storage/database";
import { textOf } from "../wire/content";
import { isRefusal, isTransient } from "../wire/link";
import type { Content, Event, QueuedPrompt } from "../wire/types";
import { control, useDaemon } from "./daemon";
import { type Picture, returnToDraft } from "./drafts";
import { inputNames, readJsonInput, writeJsonInput } from "./inputs";
import { attempt } from "./toasts";

/**
 * The full content of each queued prompt of a followed session, by `replyId`. The session's
 * snapshot has only the text, which would not bring a withdrawn prompt's pictures back.
 */
const waitingPrompts = new Map<string, { key: string; content: Content[] }>();

/** Keeps `waitingPrompts` up to date. It must be given every event of a followed session. */
export function trackWaitingPrompts(key: string, event: Event): void {
  if (event.event === "queued" || event.event === "edited") {
    waitingPrompts.set(event.replyId, { key, content: event.content });
  } else if ("replyId" in event) {
    waitingPrompts.delete(event.replyId ?? "");
  }
}

export async function withdraw(key: string, prompt: QueuedPrompt): Promise<void> {
  remember(key, prompt);
  try {
    await control.call("withdraw_message", { key, replyId: prompt.replyId });
  } finally {
    await settleWithdrawals(key);
  }
}

/** Cancels the turn, which also empties the queue. */
export async function cancelTurn(key: string): Promise<void> {
  for (const [replyId, waiting] of waitingPrompts) {
    if (waiting.key === key) remember(key, { replyId, text: "" });
  }
  try {
    const { withdrawn } = await control.call("cancel", { key });
    withdrawn.forEach((prompt) => remember(key, prompt));
  } finally {
    await settleWithdrawals(key);
  }
}

export function watchWithdrawals(): void {
  useDaemon.subscribe((now, before) => {
    if (now.epoch === before.epoch) return;
    for (const name of inputNames("withdrawal "))
      attempt(settleWithdrawals(name.slice("withdrawal ".length)));
  });
}

function remembered(key: string): QueuedPrompt[] {
  return readJsonInput(`withdrawal ${key}`) ?? [];
}

function remember(key: string, { replyId, text }: QueuedPrompt): void {
  if (remembered(key).some((it) => it.replyId === replyId)) return;
  const content = waitingPrompts.get(replyId)?.content ?? [{ type: "text", text }];
  writeJsonInput(`withdrawal ${key}`, [...remembered(key), { replyId, text: textOf(content) }]);
  const pictures = content.filter((block) => block.type === "image");
  if (pictures.length > 0) attempt(set(`withdrawal ${replyId}`, pictures, generalStore));
}

/**
 * Asks the daemon what became of each stored prompt, and returns the withdrawn ones to the prompt
 * box. One that is still queued stays stored for a later call.
 */
export async function settleWithdrawals(key: string): Promise<void> {
  for (const { replyId, text } of remembered(key)) {
    const status = await statusOf(key, replyId);
    if (status === "unsettled") continue;
    const name = `withdrawal ${replyId}`;
    const pictures = await get<Picture[]>(name, generalStore).catch(() => undefined);
    const others = remembered(key).filter((it) => it.replyId !== replyId);
    // Another call, or another tab, has settled this prompt meanwhile.
    if (others.length === remembered(key).length) continue;
    if (status === "withdrawn") returnToDraft(key, text, pictures);
    writeJsonInput(`withdrawal ${key}`, others.length > 0 ? others : undefined);
    if (pictures) attempt(del(name, generalStore));
  }
}

async function statusOf(key: string, replyId: string): Promise<"withdrawn" | "ran" | "unsettled"> {
  try {
    const { withdrawn, queue } = await control.call("session_status", { key, replyId });
    if (withdrawn) return "withdrawn";
    return queue.some((it) => it.replyId === replyId) ? "unsettled" : "ran";
  } catch (error) {
    // If the daemon can never say, it is safer to return the text than to drop it.
    return isTransient(error) || isRefusal(error, "machine_offline") ? "unsettled" : "withdrawn";
  }
}
