// Every session that needs its user, with what it asks, and every prompt that could not be sent.

import { ArrowUpRight, CircleCheck } from "lucide-react";
import type { ReactNode } from "react";
import { HeldPrompt } from "../composer/HeldPrompt";
import { SessionNotices } from "../conversation/SessionNotices";
import { RequestCard } from "../requests/RequestCard";
import { needsYou, type OpenRow, sessionsNeedingYou, useDaemon } from "../state/daemon";
import { showLatest } from "../state/navigation";
import { useOutbox } from "../state/outbox";
import { usePlaceOf } from "../state/places";
import { useQuery } from "../state/query";
import { BriefCost } from "../ui/Cost";
import { Dot, stateOf } from "../ui/Dot";
import { sentence } from "../ui/format";
import { Blank, Skeleton } from "../ui/parts";
import { UnsentPrompt } from "./UnsentPrompt";

/** How many things need the user. The inbox's badge, the tab's title and the app's icon show it. */
export function useInboxCount(): number {
  const sessions = useDaemon((daemon) => daemon.rows?.filter(needsYou).length ?? 0);
  return sessions + useOutbox((outbox) => outbox.prompts.filter(({ refused }) => refused).length);
}

export function Inbox(): ReactNode {
  const { rows, requests, connection } = useDaemon();
  const unsent = useOutbox((outbox) => outbox.prompts).filter(({ refused }) => refused);
  const placeOf = usePlaceOf();
  if (!rows) return <Skeleton />;
  const waiting = sessionsNeedingYou(rows);
  if (waiting.length + unsent.length === 0) {
    return (
      <Blank icon={CircleCheck} title="Nothing needs you">
        <p>Permissions, questions, plans and unread replies from every session arrive here.</p>
      </Blank>
    );
  }
  const sessions = waiting.map((row, place) => (
    <section key={row.key} className="waiting" aria-label={`${place + 1}: ${row.title}`}>
      <button type="button" className="waiting-head" onClick={() => showLatest(row.key)}>
        <Dot row={row} />
        <strong className="clipped">{row.title}</strong>
        <small className="clipped">
          {sentence(stateOf(row))} · {placeOf(row)}
        </small>
        <BriefCost row={row} />
        <ArrowUpRight />
      </button>
      {row.state === "idle" && row.reason && <IdleReason row={row} reason={row.reason} />}
      <SessionNotices row={row} />
      {requests
        .filter((request) => request.key === row.key)
        .map((request) => (
          <RequestCard
            key={request.requestId}
            session={row.key}
            request={request}
            live={connection === "online"}
          />
        ))}
    </section>
  ));
  return [
    ...sessions,
    ...unsent.map((it) => <UnsentPrompt key={`unsent ${it.replyId}`} pending={it} />),
  ];
}

/** Says why an idle session needs its user. A held prompt can be sent from here. */
function IdleReason({ row, reason }: { row: OpenRow; reason: string }): ReactNode {
  const { key, inTerminal, lastActiveMs } = row;
  // The row does not say which prompt is held, so ask again whenever that may have changed.
  const version = `${reason} ${lastActiveMs}`;
  const status = useQuery("session_status", inTerminal ? { key } : null, { version }).data;
  if (!status?.queueHeld) return <p className="aside">{sentence(reason)}.</p>;
  return <HeldPrompt session={key} hold={status.queueHeld} queue={status.queue} />;
}
