// A session's current state: the snapshot that the daemon last sent, and the agent's to-do list.

import type { Comment, Event, PlanEntry, Snapshot } from "../wire/types";

export interface SessionState extends Snapshot {
  plan: PlanEntry[];
}

export const UNKNOWN: SessionState = {
  title: "",
  cwd: "",
  state: "idle",
  modes: [],
  models: [],
  efforts: [],
  ready: false,
  commands: [],
  turnRunning: false,
  queue: [],
  queuePaused: false,
  requests: [],
  tasks: [],
  comments: [],
  plan: [],
};

export function withSnapshot(now: SessionState, snapshot: Snapshot): SessionState {
  // A snapshot omits the fields that have no value, which would leave their old values in the store.
  return { ...now, reason: undefined, queueHeld: undefined, waitsFor: undefined, ...snapshot };
}

/** Adds or replaces a comment, or deletes one that has no text, as the daemon does. */
export function withComment(now: SessionState, comment: Comment): SessionState {
  const byId = new Map(now.comments.map((it) => [it.id, it]));
  if (comment.text.trim()) byId.set(comment.id, comment);
  else byId.delete(comment.id);
  return { ...now, comments: [...byId.values()] };
}

/**
 * Takes the plan from an event, since the snapshot has none.
 *
 * Open requests and `turnRunning` follow their events too. A peer, or a daemon that awaits its
 * upgrade, may be an older build that pushes no state, and its requests must still be answerable.
 */
export function withEvent(now: SessionState, event: Event): SessionState {
  switch (event.event) {
    case "turn_started":
      return { ...now, turnRunning: true };
    case "turn_ended":
      return { ...now, turnRunning: false };
    case "request":
      return { ...now, requests: [...now.requests, event] };
    case "answered":
      return { ...now, requests: now.requests.filter((it) => it.requestId !== event.requestId) };
    case "update":
      return event.update.sessionUpdate === "plan" ? { ...now, plan: event.update.entries } : now;
    default:
      return now;
  }
}
