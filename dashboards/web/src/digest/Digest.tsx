// What has happened since the person last looked, and what it cost.

import { RotateCw } from "lucide-react";
import type { ReactNode } from "react";
import { counted, dayAndTime } from "../ui/format";
import { describeToday, dollars, ESTIMATE } from "../ui/money";
import { IconButton, Loaded, Problem, Segments } from "../ui/parts";
import type { Digest as DigestData } from "../wire/types";
import { CostCharts } from "./CostCharts";
import { forgetReading, type Span, SPANS, useDigest, useReading } from "./reading";
import { Schedules } from "./Schedules";
import { SessionGroups } from "./SessionGroups";

export function Digest(): ReactNode {
  const span = useReading((reading) => reading.span);
  const query = useDigest();
  const showOnlyNew = (): void => {
    forgetReading();
    query.reload();
  };
  return (
    <>
      <div className="digest-bar">
        <Segments
          options={Object.keys(SPANS) as Span[]}
          chosen={span}
          onChange={(chosen) => useReading.setState({ span: chosen })}
        />
        <IconButton icon={RotateCw} label="Refresh" onClick={query.reload} />
      </div>
      <Loaded query={query}>
        {(digest) => (
          <>
            <section className="digest-summary">
              <Summary digest={digest} />
              {/* This line takes up its room while still hidden, so that showing it moves nothing. */}
              {!SPANS[span] && digest.sessions.length > 0 && (
                <p className="aside" data-shown={query.isMarked}>
                  Marked as read.{" "}
                  <button type="button" className="link" onClick={showOnlyNew}>
                    Show only what is new
                  </button>
                </p>
              )}
              <Problem>{query.error && `This may be out of date. ${query.error}`}</Problem>
            </section>
            <SessionGroups sessions={digest.sessions} />
            <Schedules schedules={digest.schedules} now={digest.until} />
            <CostCharts days={digest.days} />
          </>
        )}
      </Loaded>
    </>
  );
}

function Summary({ digest }: { digest: DigestData }): ReactNode {
  const { sessions, costUsd, today } = digest;
  const since = dayAndTime(digest.since);
  const turns = sessions.reduce((sum, session) => sum + session.turns, 0);
  return (
    <>
      <strong>
        {sessions.length === 0
          ? `Nothing has happened since ${since}`
          : `Since ${since}: ${counted(turns, "turn")} in ${counted(sessions.length, "session")}`}
      </strong>
      <p className="aside">
        {costUsd > 0 && `${dollars(costUsd)} spent · `}
        {describeToday(today)} · {ESTIMATE}
      </p>
    </>
  );
}
