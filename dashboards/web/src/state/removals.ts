// What the console does when a session is removed, here or by any other client.

import { create } from "zustand";
import { persist } from "zustand/middleware";
import type { Comment, Row } from "../wire/types";
import { returnUnusedAnswers } from "./answers";
import { saveBookmark } from "./bookmark";
import { useDaemon } from "./daemon";
import { changeDraft, draftOf, isEmptyDraft, loadPictures, returnToDraft } from "./drafts";
import { inputNames, readInput, readJsonInput, writeInput } from "./inputs";
import { post, SESSION_REMOVED } from "./outbox";
import { attempt } from "./toasts";

const MOST_REMEMBERED = 1000;
/** The dialogs that store their fields for each session. */
const SESSION_FORMS = ["merge", "later", "rename", "fork"];

/**
 * The conversations of removed sessions. Claude keeps their transcripts, which the daemon then lists
 * as if they had never been sessions.
 */
export const useRemoved = create(
  persist(() => ({ resumeIds: [] as string[] }), { name: "removed" }),
);

export function hideConversation({ resumeId }: Row): void {
  const others = useRemoved.getState().resumeIds.filter((it) => it !== resumeId);
  useRemoved.setState({ resumeIds: [...others.slice(-MOST_REMEMBERED), resumeId] });
}

export function watchRemovals(): void {
  addEventListener(
    "storage",
    ({ key }) => key === "removed" && void useRemoved.persist.rehydrate(),
  );
  // Remember each session's last row, since it leaves the roster when it stops, which may be before
  // its removal is reported.
  const lastSeen = new Map<string, Row>();
  useDaemon.subscribe((now, before) => {
    now.rows?.forEach((row) => lastSeen.set(row.key, row));
    if (now.removed === before.removed) return;
    for (const key of now.removed.filter((it) => !before.removed.includes(it))) {
      const row = lastSeen.get(key);
      if (row) hideConversation(row);
      forgetFormsAndBookmark(key);
      attempt(rescueInputs(key, row?.title));
    }
  });
}

function forgetFormsAndBookmark(key: string): void {
  for (const form of SESSION_FORMS) writeInput(`form ${form} ${key}`, undefined);
  saveBookmark(key, undefined);
}

/** Moves what was being typed for a session to the inbox, since the session can no longer show it. */
async function rescueInputs(key: string, title?: string): Promise<void> {
  returnUnusedAnswers(key, []);
  for (const name of inputNames(`edit ${key} `)) {
    returnToDraft(key, readInput(name) ?? "");
    writeInput(name, undefined);
  }
  for (const name of inputNames(`comment ${key} `)) {
    const comment = readJsonInput<Comment>(name);
    if (comment?.text) returnToDraft(key, `${comment.path}:${comment.line}\n${comment.text}`);
    writeInput(name, undefined);
  }
  await loadPictures(key).catch(() => {});
  const draft = draftOf(key);
  if (isEmptyDraft(draft)) return writeInput(`draft ${key}`, undefined);
  // Derive the id from the draft, so that several tabs that do this add only one prompt.
  const replyId = `${key} ${draft.text.length}`;
  const posting = post(key, draft, { title, refused: SESSION_REMOVED, replyId });
  changeDraft(key, { text: "", pictures: [] });
  await posting;
}
