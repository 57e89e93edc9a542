// Puts into words how a request was answered, and by whom.

import type { Answerer, Request } from "../wire/types";

export interface Verdict {
  text: string;
  /** Who decided, as the end of a sentence. */
  by?: string;
  /** Whether the request was allowed. Claude's terminal does not report this for its answers. */
  allowed?: boolean;
}

/** Describes the answer to a request. Returns nothing if the request was withdrawn. */
export function verdictOf(request: Request, optionId?: string, by?: Answerer): Verdict | undefined {
  const option = request.options.find((it) => it.optionId === optionId);
  if (!option)
    return by?.kind === "terminal" ? { text: "Answered in Claude's terminal" } : undefined;
  const allowed = option.kind.startsWith("allow");
  if (request.kind === "budget") {
    const text = allowed ? option.name.replace(/^Allow /, "Allowed ") : "Stopped the work";
    return { allowed, text, by: by && describeAnswerer(by) };
  }
  const plain = request.kind === "question" ? ["Declined", "Answered"] : ["Denied", "Allowed"];
  const isPlain = request.kind !== "plan" && option.kind.endsWith("once");
  const decided = (isPlain && plain[Number(allowed)]) || option.name;
  const text = by?.kind === "agent" ? `${decided} by an agent` : decided;
  return { allowed, text, by: by && describeAnswerer(by) };
}

/** A budget's request belongs to no tool call, so one note says what it asked and how it ended. */
export function describeBudget({ toolCall }: Request, verdict?: Verdict): string {
  const answer = verdict ? ` ${[verdict.text, verdict.by].filter(Boolean).join(" ")}.` : "";
  return `${toolCall.title}.${answer}`;
}

export function describeAnswerer({ kind, name = "" }: Answerer): string {
  const descriptions: Record<Answerer["kind"], string> = {
    local: "on the daemon's machine",
    agent: `by the agent of session ${name}`,
    device: `in the console, from ${name}`,
    token: `with the token ${name}`,
    relay: `from the machine ${name}`,
    terminal: "in Claude's terminal",
    other: "by another client",
  };
  return descriptions[kind];
}
