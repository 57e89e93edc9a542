// The sessions of a digest, grouped by outcome.

import { type ReactNode, useState } from "react";
import { counted } from "../ui/format";
import type { SessionDigest } from "../wire/types";
import { useReading } from "./reading";
import { SessionEntry } from "./SessionEntry";

const SHOWN_AT_FIRST = 10;
const MORE_AT_ONCE = 100;

const HEADINGS: Record<SessionDigest["outcome"], string> = {
  asking: "Needs your answer",
  failed: "Failed",
  working: "Working",
  waiting: "Waiting",
  finished: "Finished",
};

export function SessionGroups({ sessions }: { sessions: SessionDigest[] }): ReactNode {
  return Object.entries(HEADINGS).map(([outcome, heading]) => {
    const group = sessions.filter((session) => session.outcome === outcome);
    return group.length > 0 && <Group key={outcome} heading={heading} sessions={group} />;
  });
}

function Group({ heading, sessions }: { heading: string; sessions: SessionDigest[] }): ReactNode {
  const [limit, setLimit] = useState(() => {
    // If the reader is coming back from a session, show enough entries to include that session's.
    const opened = sessions.findIndex(({ key }) => key === useReading.getState().openedKey);
    return opened < SHOWN_AT_FIRST ? SHOWN_AT_FIRST : opened + SHOWN_AT_FIRST;
  });
  const left = sessions.length - limit;
  return (
    <section aria-label={heading}>
      <h3>
        {heading} · {sessions.length.toLocaleString()}
      </h3>
      <ul className="card digest-list">
        {sessions.slice(0, limit).map((session) => (
          <SessionEntry key={session.key} session={session} />
        ))}
      </ul>
      {left > 0 && (
        <button type="button" className="more" onClick={() => setLimit(limit + MORE_AT_ONCE)}>
          Show {counted(Math.min(left, MORE_AT_ONCE), "more session")}
        </button>
      )}
    </section>
  );
}
