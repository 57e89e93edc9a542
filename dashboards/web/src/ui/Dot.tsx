import type { ReactNode } from "react";
import type { Row } from "../wire/types";
import { sentence } from "./format";

/** What a session is doing, in the words of `canopy ls`. A session with no row has stopped. */
export function stateOf(row?: Row): string {
  if (!row) return "stopped";
  if (row.offline) return "offline";
  if (row.parked) return "parked";
  if (row.stalled) return "stalled";
  if (row.waiting) return "waiting";
  const state = shownState(row);
  const isResting = ["idle", "unread", "background"].includes(state);
  if (row.retrying && (state === "working" || state === "background")) return "retrying";
  if (isResting && row.retryAt && row.continuesAtReset) return "retrying";
  if (isResting && row.interrupted) return "interrupted";
  if (isResting && row.limitResetsAt) return "limited";
  if (isResting && !["end_turn", "cancelled", undefined].includes(row.lastStopReason))
    return "failed";
  return state === "closed" ? "stopped" : state;
}

/** A stopped session goes on showing how its last turn ended until someone has seen that. */
function shownState(row: Row): Row["state"] {
  return row.state === "closed" && row.needsYou ? "unread" : row.state;
}

/** The state whose colour a session has. */
export function colourOf(row?: Row): Row["state"] {
  if (!row) return "closed";
  return stateOf(row) === "failed" ? "error" : shownState(row);
}

export function Dot({ row }: { row?: Row }): ReactNode {
  const name = sentence(stateOf(row));
  return (
    <span className="dot" data-state={colourOf(row)} title={name}>
      <span className="unseen">{name}: </span>
    </span>
  );
}
