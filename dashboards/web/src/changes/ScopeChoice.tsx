// Which of a session's changes its diff shows.

import type { ReactNode } from "react";
import { useView } from "../conversation/follower";
import type { Item } from "../conversation/transcript";
import { textOf } from "../wire/content";

/** With neither field set, the scope is the whole folder. */
export interface Scope {
  replyId?: string;
  sinceLooked?: boolean;
}

const LONGEST_NAME = 60;

export function ScopeChoice(props: { scope: Scope; onChange(scope: Scope): void }): ReactNode {
  const { scope, onChange } = props;
  const turns = turnsWithChanges(useView((view) => view.items));
  if (scope.replyId && !turns.has(scope.replyId)) turns.set(scope.replyId, "One turn");
  const option = (value: Scope, name: string): ReactNode => (
    <option key={JSON.stringify(value)} value={JSON.stringify(value)}>
      {name}
    </option>
  );
  return (
    <select
      aria-label="Which changes"
      value={JSON.stringify(scope)}
      onChange={({ target }) => onChange(JSON.parse(target.value) as Scope)}
    >
      {option({}, "The whole folder")}
      {option({ sinceLooked: true }, "Since I last looked")}
      {[...turns].map(([replyId, name]) => option({ replyId }, name))}
    </select>
  );
}

/** Names each turn that changed files after its prompt, by `replyId`. The latest comes first. */
function turnsWithChanges(items: Item[]): Map<string, string> {
  const changed = new Set(items.filter((it) => it.kind === "changes").map((it) => it.turn));
  const turns = new Map<string, string>();
  for (const item of items.toReversed()) {
    if (item.kind !== "prompt" || item.joined || !changed.has(item.turn)) continue;
    turns.set(item.turn, `Turn: ${textOf(item.content).slice(0, LONGEST_NAME)}`);
  }
  return turns;
}
