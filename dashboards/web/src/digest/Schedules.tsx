import type { ReactNode } from "react";
import { showLatest } from "../state/navigation";
import { useRow } from "../state/query";
import { dayAndTime, sentence } from "../ui/format";
import type { ScheduleRow } from "../wire/types";

interface Props {
  schedules: ScheduleRow[];
  /** The daemon's time when it listed them, in Unix seconds. */
  now: number;
}

/** When each schedule is next due, and what is wrong with it. */
export function Schedules({ schedules, now }: Props): ReactNode {
  if (schedules.length === 0) return null;
  return (
    <section aria-label="Schedules">
      <h3>Schedules</h3>
      <ul className="card digest-list schedules">
        {schedules.map((schedule) => {
          const { name, cron, problem, lastKey } = schedule;
          return (
            <li key={name}>
              <p>
                <strong>{name}</strong> <ScheduleStatus schedule={schedule} now={now} />
              </p>
              <p className="digest-facts">
                <code>{cron}</code>
                {lastKey && <LastRun session={lastKey} />}
              </p>
              {problem && (
                <p className="digest-detail plain" data-tone="error">
                  {sentence(problem)}
                </p>
              )}
            </li>
          );
        })}
      </ul>
    </section>
  );
}

/** Links to a run's session, if there is one. The run may have failed to open, or been removed. */
function LastRun({ session: key }: { session: string }): ReactNode {
  const row = useRow(key).data;
  if (row?.key !== key) return null;
  return (
    <button type="button" className="link" onClick={() => showLatest(key)}>
      Show its last run
    </button>
  );
}

function ScheduleStatus({ schedule, now }: { schedule: ScheduleRow; now: number }): ReactNode {
  const { name, parked, nextAt } = schedule;
  if (parked) {
    return (
      <span data-tone="error">
        is parked; Operations or <code>canopy revive {name}</code> starts it again
      </span>
    );
  }
  if (nextAt === undefined) return "is never due again";
  if (nextAt >= Math.floor(now)) return `is next due ${dayAndTime(nextAt)}`;
  return <span data-tone="warning">is due, and waits for its last run to end</span>;
}
