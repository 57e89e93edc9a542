// What one session did in the span of a digest.

import { ArrowUpRight, ChevronRight } from "lucide-react";
import { memo, type ReactNode, useEffect, useRef } from "react";
import { Exact } from "../content/Code";
import { Tally } from "../content/Diff";
import { describeAnswerer } from "../conversation/verdicts";
import { showLatest } from "../state/navigation";
import { counted, dayAndTime, sentence } from "../ui/format";
import { dollars } from "../ui/money";
import type { PastAnswer, Row, SessionDigest } from "../wire/types";
import { useReading } from "./reading";

/** A session with more answers than this has them folded away. */
const MOST_ANSWERS_UNFOLDED = 3;

const COLOURS: Record<SessionDigest["outcome"], Row["state"]> = {
  asking: "asking",
  failed: "error",
  working: "working",
  waiting: "idle",
  finished: "unread",
};

interface Props {
  session: SessionDigest;
}

export const SessionEntry = memo(function SessionEntry({ session }: Props): ReactNode {
  const { key, title, outcome, detail } = session;
  const entry = useRef<HTMLLIElement>(null);
  useEffect(() => {
    if (useReading.getState().openedKey !== key) return;
    entry.current?.scrollIntoView({ block: "center" });
    useReading.setState({ openedKey: undefined });
  }, [key]);
  const open = (): void => {
    useReading.setState({ openedKey: key });
    showLatest(key);
  };
  return (
    <li ref={entry} data-outcome={outcome}>
      <button type="button" className="waiting-head" onClick={open}>
        <span className="dot" data-state={COLOURS[outcome]} />
        <strong className="clipped">{title || "Session"}</strong>
        <ArrowUpRight />
      </button>
      <Facts session={session} />
      {detail && (
        <p className="digest-detail plain">
          <Exact text={outcome === "asking" ? detail : sentence(detail)} />
        </p>
      )}
      <Answers session={session} />
    </li>
  );
});

function Facts({ session }: Props): ReactNode {
  const { project, schedule, turns, failedTurns, costUsd, changes, mergedInto } = session;
  return (
    <p className="digest-facts">
      <span>{project}</span>
      {schedule && <span>schedule {schedule}</span>}
      {turns > 0 && <span>{counted(turns, "turn")}</span>}
      {failedTurns > 0 && turns > 1 && <span data-tone="error">{failedTurns} failed</span>}
      <span>{costUsd === null ? "cost not reported" : dollars(costUsd)}</span>
      {changes && changes.files > 0 && (
        <span>
          {counted(changes.files, "file")} <Tally {...changes} />
        </span>
      )}
      {mergedInto && <span data-tone="good">merged into {mergedInto}</span>}
    </p>
  );
}

function Answers({ session: { answers, earlierAnswers } }: Props): ReactNode {
  if (answers.length === 0) return null;
  const list = (
    <ul className="digest-answers" aria-label="Answers">
      {earlierAnswers > 0 && <li>… {counted(earlierAnswers, "earlier answer")}</li>}
      {answers.map((answer, place) => (
        <li key={place}>
          {describeAnswer(answer)}:{" "}
          <span>
            <Exact text={answer.request} />
          </span>
        </li>
      ))}
    </ul>
  );
  if (answers.length <= MOST_ANSWERS_UNFOLDED) return list;
  return (
    <details className="further">
      <summary>
        <ChevronRight className="chevron" /> {counted(answers.length + earlierAnswers, "answer")}
      </summary>
      {list}
    </details>
  );
}

function describeAnswer({ at, allowed, by }: PastAnswer): string {
  const verb = allowed === undefined ? "Answered" : allowed ? "Allowed" : "Denied";
  return `${verb} ${dayAndTime(at)}${by ? `, ${describeAnswerer(by)}` : ""}`;
}
