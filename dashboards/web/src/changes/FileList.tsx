// A list of changed files, with the numbers of lines added and removed.

import type { ReactNode } from "react";
import { Exact } from "../content/Code";
import { Tally } from "../content/Diff";
import { baseName, counted } from "../ui/format";
import type { FileSummary } from "../wire/types";

export function FileLabel({ file }: { file: FileSummary & { oldPath?: string } }): ReactNode {
  const { path, oldPath, status, added, removed } = file;
  const folders = path.slice(0, -baseName(path).length);
  return (
    <>
      {/* The folders are cut short first, since the file's name says the most. */}
      <span className="tool-title path" data-kind="execute" title={path}>
        <span className="clipped">
          <Exact text={oldPath ? `${oldPath} → ${folders}` : folders} />
        </span>
        <span className="clipped">
          <Exact text={baseName(path)} />
        </span>
      </span>
      {status !== "modified" && <small>{status}</small>}
      <Tally added={added} removed={removed} />
    </>
  );
}

interface Props {
  files: FileSummary[];
  /** How many files there are in all, if `files` has only the first of them. */
  total?: number;
  onChoose?(path: string): void;
}

export function FileList({ files, total = files.length, onChoose }: Props): ReactNode {
  return (
    <ul className="file-list" aria-label="Files">
      {files.map((file) => (
        <li key={file.path}>
          {onChoose ? (
            <button type="button" onClick={() => onChoose(file.path)}>
              <FileLabel file={file} />
            </button>
          ) : (
            <div>
              <FileLabel file={file} />
            </div>
          )}
        </li>
      ))}
      {total > files.length && (
        <li>
          <small>and {counted(total - files.length, "more file")}</small>
        </li>
      )}
    </ul>
  );
}
