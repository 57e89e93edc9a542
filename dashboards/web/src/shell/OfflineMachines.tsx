// The machines that are offline.

import { CloudOff } from "lucide-react";
import type { ReactNode } from "react";
import { useDaemon } from "../state/daemon";
import { clockTime, day } from "../ui/format";

/** Within this time, a weekday is enough to say which day is meant. */
const RECENT_SECONDS = 6 * 24 * 3600;

function lastSeen(at?: number): string {
  if (!at) return "Never reached";
  const isRecent = Date.now() / 1000 - at < RECENT_SECONDS;
  return `Last seen ${isRecent ? clockTime(at) : day(at)}`;
}

export function OfflineMachines(): ReactNode {
  const offline = useDaemon((daemon) => daemon.machines).filter(({ online }) => !online);
  if (offline.length === 0) return null;
  return (
    <>
      <h2 className="eyebrow">Offline</h2>
      <ul aria-label="Machines that are offline">
        {offline.map(({ name, lastSeenAt, reason }) => (
          <li key={name} className="absentee" title={reason}>
            <CloudOff />
            <span className="clipped">{name}</span>
            <small>{lastSeen(lastSeenAt)}</small>
          </li>
        ))}
      </ul>
    </>
  );
}
