// Comments on a diff. The daemon keeps those that are saved. One that is being written or edited is
// a draft, which is one of the stored inputs until the daemon has taken it.

import { useMemo } from "react";
import { type Follower, useFollower, useView } from "../conversation/follower";
import { control } from "../state/daemon";
import {
  type InputName,
  readJsonInput,
  useJsonInputs,
  writeInput,
  writeJsonInput,
} from "../state/inputs";
import type { Comment } from "../wire/types";

export interface ShownComment extends Comment {
  isDraft: boolean;
}

const draftName = (key: string, id: string): InputName => `comment ${key} ${id}`;

/** The followed session's comments. A draft takes the place of the saved comment that it edits. */
export function useComments(): ShownComment[] {
  const saved = useView((view) => view.comments);
  const drafts = useJsonInputs<Comment>(draftName(useFollower().key, ""));
  return useMemo(() => {
    const byId = new Map<string, ShownComment>();
    saved.forEach((comment) => byId.set(comment.id, { ...comment, isDraft: false }));
    drafts.forEach((comment) => byId.set(comment.id, { ...comment, isDraft: true }));
    return [...byId.values()];
  }, [saved, drafts]);
}

export function writeDraft(key: string, { id, path, line, snippet, text }: Comment): void {
  writeJsonInput(draftName(key, id), { id, path, line, snippet, text });
}

export function discardDraft(key: string, id: string): void {
  writeInput(draftName(key, id), undefined);
}

/** Saves a draft. The daemon deletes a comment that has no text. */
export async function saveDraft(follower: Follower, id: string): Promise<void> {
  const { key } = follower;
  const comment = readJsonInput<Comment>(draftName(key, id));
  if (!comment) return;
  await control.call("save_comment", { key, comment });
  follower.showSavedComment(comment);
  // Keep the draft if more was typed while the request was on its way.
  if (readJsonInput<Comment>(draftName(key, id))?.text === comment.text) discardDraft(key, id);
}

export async function deleteComment(key: string, comment: Comment): Promise<void> {
  await control.call("save_comment", { key, comment: { ...comment, text: "" } });
}

/** Sends the comments to the agent as one prompt, including those that are still drafts. */
export async function sendReview(follower: Follower, comments: ShownComment[]): Promise<void> {
  await Promise.all(comments.map(({ id }) => saveDraft(follower, id)));
  await control.call("send_review", { key: follower.key });
}
