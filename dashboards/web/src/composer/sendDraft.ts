import { goToBookmark } from "../state/bookmark";
import { changeDraft, draftOf } from "../state/drafts";
import { post } from "../state/outbox";
import { attempt } from "../state/toasts";

const LONGEST_TEXT = 2 ** 20;

/** Moves a session's draft to the outbox. If this throws, the draft stays as it was. */
export function sendDraft(key: string, how: { steer: boolean } | { at: number }): void {
  const draft = draftOf(key);
  if (draft.text.length > LONGEST_TEXT) {
    throw new Error("That is over a million characters. Save it in a file, and name that.");
  }
  attempt(post(key, draft, how));
  goToBookmark(key, undefined);
  changeDraft(key, { text: "", pictures: [] });
}
