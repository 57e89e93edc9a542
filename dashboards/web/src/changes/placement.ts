// Relates comments to the lines of a diff.

import { hunksOf, type Line, linesOf } from "../content/Diff";
import type { ChangedFile, Comment } from "../wire/types";

/** The most lines that one comment quotes. */
const LONGEST_SNIPPET = 40;

/** A range of lines in a file's diff, as indices. It includes both ends. */
interface Range {
  first: number;
  last: number;
}

const parsed = new WeakMap<ChangedFile, Line[]>();

export function linesOfFile(file: ChangedFile): Line[] {
  const lines = parsed.get(file) ?? linesOf(hunksOf(file.patch));
  parsed.set(file, lines);
  return lines;
}

/** The lines that a comment is on, unless they are not in this diff or have changed. */
export function rangeOf(comment: Comment, file: ChangedFile): Range | undefined {
  if (comment.path !== file.path) return undefined;
  const lines = linesOfFile(file);
  const quoted = comment.snippet.split("\n");
  const first = lines.findIndex((it) => it.number === comment.line && quote(it) === quoted[0]);
  if (first < 0) return undefined;
  return { first, last: Math.min(first + quoted.length, lines.length) - 1 };
}

/** Widens `range` to the line at `place`, unless that is in another hunk or too far away. */
export function widened(file: ChangedFile, range: Range, place: number): Range | undefined {
  const wider = { first: Math.min(range.first, place), last: Math.max(range.last, place) };
  const lines = linesIn(file, wider);
  const fits = lines.length <= LONGEST_SNIPPET && lines.every((it) => it.number !== undefined);
  return fits ? wider : undefined;
}

/** The fields with which a comment names the lines in `range`. */
export function locationOf(file: ChangedFile, range: Range): Omit<Comment, "id" | "text"> {
  const lines = linesIn(file, range);
  return { path: file.path, line: lines[0]?.number ?? 0, snippet: lines.map(quote).join("\n") };
}

function linesIn(file: ChangedFile, { first, last }: Range): Line[] {
  return linesOfFile(file).slice(first, last + 1);
}

function quote({ sign, text }: Line): string {
  return sign + text;
}
