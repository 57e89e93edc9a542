// The dialog in which a session's changes are read and commented on.

import { CircleCheck, RotateCw } from "lucide-react";
import { type ReactNode, useState } from "react";
import { Tally } from "../content/Diff";
import { goToBookmark } from "../state/bookmark";
import { useFollower, useView } from "../conversation/follower";
import { useOpenRow } from "../state/daemon";
import { useQuery } from "../state/query";
import { useTask } from "../state/task";
import { guardClicks } from "../ui/clickGuard";
import { counted } from "../ui/format";
import { Modal } from "../ui/Modal";
import { Blank, IconButton, Loaded, Problem } from "../ui/parts";
import type { Changes as Diff } from "../wire/types";
import { CommentCard } from "./CommentCard";
import { sendReview, type ShownComment, useComments } from "./comments";
import { FileChanges } from "./FileChanges";
import { FileList } from "./FileList";
import { useMarkLooked } from "./looked";
import { rangeOf } from "./placement";
import { type Scope, ScopeChoice } from "./ScopeChoice";

const FILES_OPEN_AT_FIRST = 12;

interface Props {
  /** The turn to show at first, in place of the whole folder. */
  replyId?: string;
  /** The file to scroll to at first. */
  path?: string;
  onClose(): void;
}

export function Changes({ replyId, path, onClose }: Props): ReactNode {
  const key = useFollower().key;
  const [scope, setScope] = useState<Scope>({ replyId });
  const [jump, setJump] = useState<{ path?: string }>({ path });
  const title = useQuery("find_session", { query: key }).data?.title;
  const lastActive = useOpenRow(key)?.lastActiveMs;
  // A turn's changes are measured a moment after its last activity, so the diff since the reader
  // last looked must be read again once they arrive.
  const lastMeasured = useView((view) => view.items.findLast((it) => it.kind === "changes")?.id);
  const version = `${lastActive} ${scope.sinceLooked && lastMeasured}`;
  const changes = useQuery("session_diff", { key, ...scope }, { version });
  const diff = changes.isStale ? undefined : changes.data;
  const comments = useComments();
  useMarkLooked(key, scope.replyId ? undefined : diff?.mark);
  return (
    <Modal
      title={title ? `Changes in “${title}”` : "Changes"}
      shape="large"
      actions={<IconButton icon={RotateCw} label="Refresh" onClick={changes.reload} />}
      onClose={onClose}
    >
      <div className="review-bar">
        <ScopeChoice scope={scope} onChange={(chosen) => (setScope(chosen), setJump({}))} />
        {diff && diff.files.length > 0 && <Total diff={diff} />}
      </div>
      <div className="review">
        {diff && diff.files.length > 1 && (
          <FileList files={diff.files} onChoose={(chosen) => setJump({ path: chosen })} />
        )}
        <div className="modal-body" tabIndex={0} data-first>
          {(diff || changes.error) && <UnplacedComments comments={comments} diff={diff} />}
          <Loaded query={{ ...changes, data: diff }}>
            {({ base, root, files }) =>
              files.length === 0 ? (
                <Blank icon={CircleCheck} title="No changes">
                  <p>Nothing has changed since {baseOf(base)}.</p>
                </Blank>
              ) : (
                files.map((file, place) => (
                  <FileChanges
                    key={file.path}
                    {...{ root, file, comments }}
                    startsOpen={place < FILES_OPEN_AT_FIRST}
                    jump={jump.path === file.path ? jump : undefined}
                  />
                ))
              )
            }
          </Loaded>
        </div>
      </div>
      <Footer comments={comments} onSent={onClose} />
    </Modal>
  );
}

/** Names what a diff is measured from: a commit's hash is shortened, and a description is kept. */
function baseOf(base: string): ReactNode {
  return /^[\da-f]+$/.test(base) ? <code>{base.slice(0, 7)}</code> : base;
}

function Total({ diff: { base, files } }: { diff: Diff }): ReactNode {
  const sum = (side: "added" | "removed"): number =>
    files.reduce((total, file) => total + file[side], 0);
  return (
    <p className="aside">
      {counted(files.length, "file")} changed since {baseOf(base)}{" "}
      <Tally added={sum("added")} removed={sum("removed")} />
    </p>
  );
}

/** The comments that have no line to go under. They are still sent with the others. */
function UnplacedComments({
  comments,
  diff,
}: {
  comments: ShownComment[];
  diff?: Diff;
}): ReactNode {
  const unplaced = comments.filter((it) => !diff?.files.some((file) => rangeOf(it, file)));
  if (unplaced.length === 0) return null;
  return (
    <>
      <p className="aside">Comments on lines that are not in this diff, or have changed:</p>
      {unplaced.map((comment) => (
        <div key={comment.id} className="tool">
          <pre className="command">{`${comment.path}:${comment.line}\n${comment.snippet}`}</pre>
          <CommentCard comment={comment} />
        </div>
      ))}
    </>
  );
}

function Footer({ comments, onSent }: { comments: ShownComment[]; onSent(): void }): ReactNode {
  const follower = useFollower();
  const sending = useTask();
  const count = comments.filter(({ text }) => text.trim()).length;
  const send = async (): Promise<void> => {
    await sendReview(follower, comments);
    goToBookmark(follower.key, undefined);
    onSent();
  };
  return (
    <footer>
      <Problem>{sending.problem}</Problem>
      <output>Choose a line's number to comment on it.</output>
      {count > 0 && (
        <button
          ref={guardClicks}
          type="button"
          className="button primary"
          aria-busy={sending.busy}
          onClick={() => sending.run(send)}
        >
          Send {counted(count, "comment")}
        </button>
      )}
    </footer>
  );
}
