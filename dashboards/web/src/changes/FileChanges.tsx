// What changed in one file, which can be folded away.

import { type ReactNode, useEffect, useRef, useState } from "react";
import { useFollower } from "../conversation/follower";
import { openDialog } from "../state/navigation";
import { ErrorBoundary, FoldHead } from "../ui/parts";
import type { ChangedFile } from "../wire/types";
import { CommentedDiff } from "./CommentedDiff";
import type { ShownComment } from "./comments";
import { FileLabel } from "./FileList";
import { linesOfFile } from "./placement";

interface Props {
  root: string;
  file: ChangedFile;
  comments: ShownComment[];
  startsOpen: boolean;
  /** Set when the file is chosen from a list. Each new object opens the file and scrolls to it. */
  jump?: object;
}

export function FileChanges({ root, file, comments, startsOpen, jump }: Props): ReactNode {
  const key = useFollower().key;
  const head = useRef<HTMLButtonElement>(null);
  /** Whether the file was last opened or closed, and the latest `jump` that has been applied. */
  const [chosen, setChosen] = useState<{ open: boolean; jump?: object }>();
  const isNewJump = jump !== undefined && jump !== chosen?.jump;
  if (isNewJump) setChosen({ open: true, jump });
  const open = chosen?.open ?? (startsOpen || comments.some(({ path }) => path === file.path));
  useEffect(() => {
    if (!jump) return;
    head.current?.scrollIntoView({ block: "start" });
    head.current?.focus({ preventScroll: true });
  }, [jump]);
  return (
    <div className="fold tool">
      <FoldHead ref={head} open={open} onClick={() => setChosen({ open: !open, jump })}>
        <FileLabel file={file} />
      </FoldHead>
      {open && (
        <div className="fold-body">
          <ErrorBoundary>
            <Patch file={file} comments={comments} />
          </ErrorBoundary>
          {file.status !== "deleted" && (
            <button
              type="button"
              className="more"
              onClick={() => openDialog({ kind: "file", key, path: `${root}/${file.path}` })}
            >
              View the file
            </button>
          )}
        </div>
      )}
    </div>
  );
}

function Patch({ file, comments }: Pick<Props, "file" | "comments">): ReactNode {
  if (file.binary) return <p className="output">A binary file.</p>;
  if (file.truncated) return <p className="output">This change is too large to show.</p>;
  const modeChange = describeModeChange(file.patch);
  return (
    <>
      {modeChange && <p className="output">{modeChange}</p>}
      {linesOfFile(file).length > 0 && <CommentedDiff file={file} comments={comments} />}
    </>
  );
}

function describeModeChange(patch: string): string | undefined {
  const [, before, after] = /^old mode \d*(\d{3})\nnew mode \d*(\d{3})$/m.exec(patch) ?? [];
  if (!after) return undefined;
  const effect = after === "755" ? "is now executable" : "is no longer executable";
  return `The file ${effect}: its mode changed from ${before} to ${after}.`;
}
