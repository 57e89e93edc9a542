import type { ReactNode } from "react";
import { needsYou } from "../state/daemon";
import { stateOf } from "../ui/Dot";
import { dayAndTime, sentence } from "../ui/format";
import { briefWait } from "../ui/waiting";
import type { Row } from "../wire/types";

/** Says what a session is waiting for, other than a person's answer. */
function waitOf(row: Row): string | undefined {
  const { waiting, retryAt, continuesAtReset, nextPromptAt, limitResetsAt } = row;
  if (waiting) return briefWait(waiting);
  if (retryAt && continuesAtReset) {
    return `tries again ${retryAt < Date.now() / 1000 + 60 ? "soon" : dayAndTime(retryAt)}`;
  }
  if (nextPromptAt) return `next prompt ${dayAndTime(nextPromptAt)}`;
  if (!limitResetsAt || limitResetsAt < Date.now() / 1000) return undefined;
  return `${continuesAtReset ? "goes on" : "limit resets"} ${dayAndTime(limitResetsAt)}`;
}

/**
 * The line of a listed session that says what it is waiting for, and whether it is exempt from
 * budgets.
 */
export function WaitRemark({ row }: { row: Row }): ReactNode {
  const state = stateOf(row);
  // Name the states "waiting" and "retrying", which have no colour of their own. A row that needs
  // the user names its state elsewhere.
  const namesState = ["waiting", "retrying"].includes(state) && !needsYou(row);
  const parts = [namesState && state, waitOf(row), row.uncounted && "uncounted"];
  const text = sentence(parts.filter(Boolean).join(" · "));
  if (!text) return null;
  const isWarning = state === "retrying" || row.uncounted;
  return (
    <small className="remark clipped" data-tone={isWarning ? "warning" : "quiet"} title={text}>
      {text}
    </small>
  );
}
