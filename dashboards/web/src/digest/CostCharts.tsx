// What was spent on each day and in each project. Every bar's figure is also there as text.

import { ChevronRight } from "lucide-react";
import { type ReactNode, useState } from "react";
import { counted, day } from "../ui/format";
import { dollars } from "../ui/money";
import { Meter } from "../ui/parts";
import type { DayCost } from "../wire/types";

const PROJECTS_AT_FIRST = 8;

type Figure = [name: string, costUsd: number];

export function CostCharts({ days }: { days: DayCost[] }): ReactNode {
  const total = days.reduce((sum, { costUsd }) => sum + costUsd, 0);
  const span = `the last ${counted(days.length, "day")}`;
  if (total === 0) {
    return (
      <section aria-label="Cost">
        <h3>Cost</h3>
        <p className="card aside">No cost has been reported in {span}.</p>
      </section>
    );
  }
  return (
    <>
      <section aria-label="Cost by day">
        <h3>
          Cost by day · {dollars(total)} in {span}
        </h3>
        <ByDay days={days} />
      </section>
      <section aria-label="Cost by project">
        <h3>Cost by project, in {span}</h3>
        <ByProject days={days} />
      </section>
    </>
  );
}

/**
 * Formats a `YYYY-MM-DD` date. It is read as local noon, since a bare date would be read as UTC,
 * and could be shown as the day before.
 */
function nameOfDay(date: string): string {
  return day(new Date(`${date}T12:00`).getTime() / 1000);
}

function ByDay({ days }: { days: DayCost[] }): ReactNode {
  const figures = days.map((it): Figure => [nameOfDay(it.day), it.costUsd]);
  const most = Math.max(...days.map(({ costUsd }) => costUsd));
  const labelled = [figures[0], figures[Math.floor(figures.length / 2)], figures.at(-1)];
  return (
    <figure className="card day-chart">
      <div aria-hidden>
        <small>{dollars(most)}</small>
        <div className="day-bars">
          {figures.map(([name, costUsd]) => (
            <span key={name} title={`${name}: ${dollars(costUsd)}`}>
              {costUsd > 0 && <span style={{ height: `${(100 * costUsd) / most}%` }} />}
            </span>
          ))}
        </div>
        <div className="day-labels">
          {labelled.map((figure, place) => (
            <small key={place}>{figure?.[0]}</small>
          ))}
        </div>
      </div>
      <details className="further">
        <summary>
          <ChevronRight className="chevron" /> Figures for the days with a cost
        </summary>
        <Figures heading="Day" figures={figures.filter(([, costUsd]) => costUsd > 0).reverse()} />
      </details>
    </figure>
  );
}

function ByProject({ days }: { days: DayCost[] }): ReactNode {
  const [showsAll, setShowsAll] = useState(false);
  const totals = new Map<string, number>();
  for (const [project, costUsd] of days.flatMap(({ projects }) => Object.entries(projects))) {
    totals.set(project, (totals.get(project) ?? 0) + costUsd);
  }
  const figures = [...totals].sort(([, one], [, other]) => other - one);
  const rest = showsAll ? [] : figures.splice(PROJECTS_AT_FIRST);
  const restUsd = rest.reduce((sum, [, costUsd]) => sum + costUsd, 0);
  return (
    <>
      <figure className="card">
        <Figures heading="Project" figures={figures} />
      </figure>
      {rest.length > 0 && (
        <button type="button" className="more" onClick={() => setShowsAll(true)}>
          Show {counted(rest.length, "more project")}, with {dollars(restUsd)}
        </button>
      )}
    </>
  );
}

function Figures({ heading, figures }: { heading: string; figures: Figure[] }): ReactNode {
  const most = Math.max(...figures.map(([, costUsd]) => costUsd));
  return (
    <table className="figures">
      <thead className="unseen">
        <tr>
          <th>{heading}</th>
          <th>Share</th>
          <th>Cost</th>
        </tr>
      </thead>
      <tbody>
        {figures.map(([name, costUsd]) => (
          <tr key={name}>
            <th scope="row" className="clipped" title={name}>
              {name}
            </th>
            <td>
              <Meter percent={(100 * costUsd) / most} level="ok" />
            </td>
            <td>{dollars(costUsd)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
