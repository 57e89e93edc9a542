import type { ReactNode } from "react";
import { useDaemon } from "../state/daemon";
import { budgetLevel } from "../ui/Cost";
import { sentence } from "../ui/format";
import { describeToday, ESTIMATE } from "../ui/money";
import { Meter } from "../ui/parts";

/** What this machine's sessions have spent since midnight, against the day's budget. */
export function TodaysCost(): ReactNode {
  const today = useDaemon((daemon) => daemon.today);
  if (!today || (today.costUsd === 0 && today.budgetUsd === undefined)) return null;
  const { costUsd, budgetUsd } = today;
  const level = budgetLevel(costUsd, budgetUsd);
  return (
    <section className="todays-cost" aria-label="Today's cost">
      <strong className="cost" data-level={level}>
        {describeToday(today)}
      </strong>
      {budgetUsd !== undefined && <Meter percent={(100 * costUsd) / budgetUsd} level={level} />}
      <small>{sentence(ESTIMATE)}</small>
    </section>
  );
}
