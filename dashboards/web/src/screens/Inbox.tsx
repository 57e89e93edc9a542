// Every session that needs its user, with what it asks.

import { ArrowUpRight, CircleCheck } from "lucide-react";
import type { ReactNode } from "react";
import { Condition } from "../conversation/Condition";
import { RequestCard } from "../requests/RequestCard";
import { sessionsNeedingYou, useDaemon } from "../state/daemon";
import { showSession } from "../state/navigation";
import { Dot, stateOf } from "../ui/Dot";
import { placeOf, sentence } from "../ui/format";
import { Blank, Skeleton } from "../ui/parts";

export function Inbox(): ReactNode {
  const { rows, requests, connection } = useDaemon();
  if (!rows) return <Skeleton />;
  const waiting = sessionsNeedingYou(rows);
  if (waiting.length === 0) {
    return (
      <Blank icon={CircleCheck} title="Nothing needs you">
        <p>Permissions, questions, plans and unread replies from every session arrive here.</p>
      </Blank>
    );
  }
  return waiting.map((row, place) => (
    <section key={row.key} className="waiting" aria-label={`${place + 1}: ${row.title}`}>
      <button type="button" className="waiting-head" onClick={() => showSession(row.key, true)}>
        <Dot row={row} />
        <strong className="clipped">{row.title}</strong>
        <small className="clipped">
          {sentence(stateOf(row))} · {placeOf(row)}
        </small>
        <ArrowUpRight />
      </button>
      {/* The reason says why an idle session needs its user, such as a prompt that is held. */}
      {row.state === "idle" && row.reason && <p className="aside">{sentence(row.reason)}.</p>}
      <Condition row={row} />
      {requests
        .filter((request) => request.key === row.key)
        .map((request, at) => (
          <RequestCard
            key={request.requestId}
            session={row.key}
            request={request}
            live={connection === "online"}
            place={`${place} ${at}`}
          />
        ))}
    </section>
  ));
}
