// One comment on a diff, as it was saved or while it is being written.

import { Pencil, Trash2 } from "lucide-react";
import { type KeyboardEvent, type ReactNode, useEffect, useRef } from "react";
import { create } from "zustand";
import { useFollower } from "../conversation/follower";
import { useTask } from "../state/task";
import { attempt } from "../state/toasts";
import { guardClicks } from "../ui/clickGuard";
import { focusAtEnd, GrowingTextarea } from "../ui/GrowingTextarea";
import { isComposing, isSubmit } from "../ui/keys";
import { IconButton, Problem } from "../ui/parts";
import type { Comment } from "../wire/types";
import { deleteComment, discardDraft, saveDraft, type ShownComment, writeDraft } from "./comments";

/**
 * The id of the draft that was last opened in this tab. Only that draft takes the focus, and not
 * one that is restored from storage.
 */
export const useActiveDraft = create<{ id?: string }>(() => ({}));

export function openDraft(key: string, comment: Comment): void {
  writeDraft(key, comment);
  useActiveDraft.setState({ id: comment.id });
}

interface Props {
  comment: ShownComment;
  /** Called as the editor closes, to put the focus somewhere near. */
  onLeave?(): void;
}

export function CommentCard({ comment, onLeave }: Props): ReactNode {
  const key = useFollower().key;
  if (comment.isDraft) return <Editor comment={comment} onLeave={onLeave} />;
  return (
    <div className="comment">
      <p className="plain">{comment.text}</p>
      <IconButton icon={Pencil} label="Edit the comment" onClick={() => openDraft(key, comment)} />
      <IconButton
        ref={guardClicks}
        icon={Trash2}
        label="Delete the comment"
        onClick={() => attempt(deleteComment(key, comment))}
      />
    </div>
  );
}

function Editor({ comment, onLeave }: Props): ReactNode {
  const follower = useFollower();
  const { key } = follower;
  const box = useRef<HTMLTextAreaElement>(null);
  const active = useActiveDraft();
  const saving = useTask();
  useEffect(() => {
    if (active.id === comment.id) focusAtEnd(box.current);
  }, [active, comment.id]);

  const save = (): void => {
    onLeave?.();
    saving.run(() => saveDraft(follower, comment.id));
  };
  const discard = (): void => {
    onLeave?.();
    discardDraft(key, comment.id);
  };
  // Esc in a draft that has text closes the dialog as usual, and the draft is kept.
  const onKeyDown = (event: KeyboardEvent): void => {
    if (isSubmit(event)) save();
    else if (event.key === "Escape" && !comment.text && !isComposing(event)) discard();
    else return;
    event.preventDefault();
  };
  return (
    <div className="comment draft">
      <GrowingTextarea
        ref={box}
        aria-label="Comment"
        placeholder="Comment, or choose a second line"
        value={comment.text}
        onChange={({ target }) => writeDraft(key, { ...comment, text: target.value })}
        onKeyDown={onKeyDown}
      />
      <Problem>{saving.problem}</Problem>
      <button ref={guardClicks} type="button" className="button small" onClick={discard}>
        Discard
      </button>
      <button type="button" className="button small" aria-busy={saving.busy} onClick={save}>
        Save
      </button>
    </div>
  );
}
