import { parsePatch, structuredPatch, type StructuredPatchHunk } from "diff";
import { Fragment, type ReactNode, useMemo, useState } from "react";
import { counted } from "../ui/format";
import { Code, Exact, isDeceptive } from "./Code";
import { languageOf } from "./highlight";

const LINES_AT_ONCE = 300;
const TIMEOUT_MS = 50;

export interface Line {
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
  /** Whether to show the file's name, for when nothing above the diff does. */
  named?: boolean;
}

export function Diff({ hunks, ...rest }: Props & { hunks: StructuredPatchHunk[] }): ReactNode {
  const lines = useMemo(() => linesOf(hunks), [hunks]);
  return <DiffLines lines={lines} {...rest} />;
}

interface LinesProps extends Props {
  lines: Line[];
  /** This many lines are shown without being asked for, however long the diff is. */
  leastShown?: number;
  gutter?(line: Line, place: number): ReactNode;
  below?(place: number): ReactNode;
}

export function DiffLines(props: LinesProps): ReactNode {
  const { path, named, lines, leastShown = 0, gutter, below } = props;
  const [askedFor, setAskedFor] = useState(LINES_AT_ONCE);
  const shown = Math.max(askedFor, leastShown);
  return (
    <div className="diff">
      {named && (
        <p className="diff-path">
          <Exact text={path} />
        </p>
      )}
      {lines.slice(0, shown).map((line, place) => (
        <Fragment key={place}>
          <div data-sign={line.sign}>
            {gutter?.(line, place)}
            <span className="sign">{line.sign === "@" ? "⋯" : line.sign}</span>
            {isDeceptive(line.text) ? (
              <code>
                <Exact text={line.text} />
              </code>
            ) : (
              <Code text={line.text} language={languageOf(path)} />
            )}
          </div>
          {below?.(place)}
        </Fragment>
      ))}
      {lines.length > shown && (
        <button type="button" className="more" onClick={() => setAskedFor(shown * 4)}>
          {counted(lines.length - shown, "more line")}
        </button>
      )}
    </div>
  );
}

/** The hunks' lines, with a divider between one hunk and the next. */
export function linesOf(hunks: StructuredPatchHunk[]): Line[] {
  return hunks.flatMap(linesOfHunk).slice(1);
}

/** The hunk's lines, with a divider before them. */
function linesOfHunk(hunk: StructuredPatchHunk): Line[] {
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
