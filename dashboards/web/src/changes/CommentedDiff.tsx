// A file's numbered lines with their comments. Each number is a button that begins a comment.

import { type ReactNode, useRef, useState } from "react";
import { DiffLines, type Line } from "../content/Diff";
import { useFollower } from "../conversation/follower";
import { moveFocusWithArrows } from "../ui/keys";
import { newId } from "../wire/id";
import type { ChangedFile } from "../wire/types";
import { CommentCard, openDraft, useActiveDraft } from "./CommentCard";
import type { ShownComment } from "./comments";
import { linesOfFile, locationOf, rangeOf, widened } from "./placement";

export function CommentedDiff(props: { file: ChangedFile; comments: ShownComment[] }): ReactNode {
  const { file, comments } = props;
  const key = useFollower().key;
  const root = useRef<HTMLDivElement>(null);
  /** The index of the only line that Tab stops at. The arrow keys reach the others. */
  const [tabStop, setTabStop] = useState(0);
  const lines = linesOfFile(file);
  const placed = comments.flatMap((comment) => {
    const range = rangeOf(comment, file);
    return range ? [{ comment, ...range }] : [];
  });

  /**
   * Begins a comment on a line. If the open draft has no text yet, or Shift is held, this extends
   * that draft to the line instead.
   */
  const choose = (place: number, hasShift: boolean): void => {
    const { id } = useActiveDraft.getState();
    const open = placed.find(({ comment }) => comment.isDraft && comment.id === id);
    const changed = open && (hasShift || !open.comment.text) ? open : undefined;
    const wider = changed && widened(file, changed, place);
    const isReused = changed && (wider || !changed.comment.text);
    const comment = isReused ? changed.comment : { id: newId(), text: "" };
    setTabStop(wider?.last ?? place);
    openDraft(key, { ...comment, ...locationOf(file, wider ?? { first: place, last: place }) });
  };
  const focusLine = (place: number): void =>
    root.current?.querySelector<HTMLElement>(`[data-place="${place}"]`)?.focus();

  const gutter = ({ number, sign }: Line, place: number): ReactNode =>
    number === undefined ? (
      <span className="line-number" />
    ) : (
      <button
        type="button"
        className="line-number"
        aria-label={`Comment on ${sign === "-" ? "removed line" : "line"} ${number}`}
        tabIndex={place === (lines[tabStop]?.number === undefined ? 0 : tabStop) ? 0 : -1}
        data-place={place}
        data-repeatable
        data-commented={placed.some(({ first, last }) => first <= place && place <= last)}
        onFocus={() => setTabStop(place)}
        onClick={({ shiftKey }) => choose(place, shiftKey)}
      >
        {number}
      </button>
    );
  const below = (place: number): ReactNode =>
    placed
      .filter(({ last }) => last === place)
      .map(({ comment }) => (
        <CommentCard key={comment.id} comment={comment} onLeave={() => focusLine(place)} />
      ));
  return (
    <div
      ref={root}
      role="presentation"
      onKeyDown={(event) => moveFocusWithArrows(event, "button.line-number")}
    >
      <DiffLines
        {...{ lines, gutter, below }}
        path={file.path}
        leastShown={Math.max(0, ...placed.map(({ last }) => last + 1))}
      />
    </div>
  );
}
