import type { HLJSApi } from "highlight.js";
import { create } from "zustand";

/** Code that is longer than this is not highlighted, since some grammars take quadratic time. */
const LONGEST = 30_000;
const LONGEST_LINE = 500;

export const useHighlighter = create<{ hljs?: HLJSApi }>(() => ({}));
let asked = false;

/**
 * Returns highlighted HTML, or nothing if the code must stay plain. The grammars load on first use,
 * so a caller must subscribe to `useHighlighter` to be drawn again once they have.
 */
export function highlight(code: string, language: string): string | undefined {
  const { hljs } = useHighlighter.getState();
  if (!asked && language) {
    asked = true;
    import("./languages.js").then(
      (module) => useHighlighter.setState({ hljs: module.default }),
      () => (asked = false),
    );
  }
  const isLong = code.length > LONGEST || code.split("\n").some((it) => it.length > LONGEST_LINE);
  if (isLong || !hljs?.getLanguage(language)) return undefined;
  return hljs.highlight(code, { language, ignoreIllegals: true }).value;
}

export function languageOf(path: string): string {
  return path.split(/[./]/).at(-1) ?? "";
}
