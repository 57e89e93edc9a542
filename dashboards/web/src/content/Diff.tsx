import { parsePatch, structuredPatch, type StructuredPatchHunk } from "diff";
import { type ReactNode, useMemo, useState } from "react";
import { counted } from "../ui/format";
import { Code, Exact, isDeceptive } from "./Code";
import { languageOf } from "./highlight";

const LINES_AT_ONCE = 300;
const TIMEOUT_MS = 50;

interface Line {
  sign: string;
  text: string;
  number?: number;
}

export function hunksBetween(before: string, after: string): StructuredPatchHunk[] {
  const options = { context: 3, timeout: TIMEOUT_MS };
  const patch = before && structuredPatch("", "", before, after, "", "", options);
  if (patch) return patch.hunks;
  const side = (sign: string, text: string): string[] =>
    text
      ? text
          .replace(/\n$/, "")
          .split("\n")
          .map((line) => sign + line)
      : [];
  const lines = [...side("-", before), ...side("+", after)];
  return [{ oldStart: 1, oldLines: 0, newStart: 1, newLines: 0, lines }];
}

export function hunksOf(patch: string): StructuredPatchHunk[] {
  return parsePatch(patch).flatMap((file) => file.hunks);
}

interface Props {
  path: string;
  hunks: StructuredPatchHunk[];
  /** Show line numbers, since the hunks' positions in the file are known. */
  numbered?: boolean;
  /** Show the file's name, since nothing above the diff does. */
  named?: boolean;
}

export function Diff({ path, hunks, numbered, named }: Props): ReactNode {
  const [shown, setShown] = useState(LINES_AT_ONCE);
  const lines = useMemo(() => hunks.flatMap(linesOf).slice(1), [hunks]);
  return (
    <div className="diff">
      {named && (
        <p className="diff-path">
          <Exact text={path} />
        </p>
      )}
      {lines.slice(0, shown).map(({ sign, text, number }, place) => (
        <div key={place} data-sign={sign}>
          {numbered && <span className="line-number">{number}</span>}
          <span className="sign">{sign === "@" ? "⋯" : sign}</span>
          {isDeceptive(text) ? (
            <code>
              <Exact text={text} />
            </code>
          ) : (
            <Code text={text} language={languageOf(path)} />
          )}
        </div>
      ))}
      {lines.length > shown && (
        <button type="button" className="more" onClick={() => setShown(shown * 4)}>
          {counted(lines.length - shown, "more line")}
        </button>
      )}
    </div>
  );
}

/** The hunk's lines, with a divider before them. */
function linesOf(hunk: StructuredPatchHunk): Line[] {
  let [before, after] = [hunk.oldStart, hunk.newStart];
  const lines = hunk.lines.filter((line) => !line.startsWith("\\"));
  const numbered = lines.map((line) => {
    const sign = line.charAt(0);
    const number = sign === "-" ? before : after;
    before += Number(sign !== "+");
    after += Number(sign !== "-");
    return { sign, number, text: line.slice(1).replace(/\r$/, "") };
  });
  return [{ sign: "@", text: "" }, ...numbered];
}

export function Tally({ added, removed }: { added: number; removed: number }): ReactNode {
  return (
    <span className="tally">
      {added > 0 && <ins>+{added}</ins>}
      {removed > 0 && <del>−{removed}</del>}
    </span>
  );
}
