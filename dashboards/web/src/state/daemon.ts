// The control connection, and all that the daemon pushes on it.

import { create } from "zustand";
import { HELLO, Link } from "../wire/link";
import type {
  AccountUsage,
  FromDaemon,
  Machine,
  PendingRequest,
  Row,
  Today,
  UpgradeState,
} from "../wire/types";
import { type OpenRow, withChanges } from "./roster";

export type { OpenRow };

interface Daemon {
  connection: "connecting" | "online" | "offline";
  /** Counts connections, so that what was read over a lost one can be read again. */
  epoch: number;
  /** Whether the daemon has been upgraded since this page first connected. */
  upgraded: boolean;
  /** The open sessions. This is absent until the first roster has come. */
  rows?: OpenRow[];
  /** The keys of the sessions that were removed most recently. */
  removed: string[];
  /** What this machine's sessions have spent since midnight. */
  today?: Today;
  requests: PendingRequest[];
  accounts: AccountUsage[];
  /** The other machines. */
  machines: Machine[];
  upgrade?: UpgradeState;
}

export const useDaemon = create<Daemon>(() => ({
  connection: "connecting",
  epoch: 0,
  upgraded: false,
  removed: [],
  requests: [],
  accounts: [],
  machines: [],
}));

export const control = new Link({
  opening: () => HELLO,
  receive,
  lost: () => useDaemon.setState({ connection: "offline" }),
});

let firstBuild: string | undefined;
/** A summary of the sessions that are asking. When it changes, the requests are fetched again. */
let askingSignature: string | undefined;

function receive(frame: FromDaemon): void {
  switch (frame.type) {
    case "hello_ok":
      firstBuild ??= frame.build;
      askingSignature = undefined;
      control.call("subscribe", { usage: true, machines: true, changes: true }).catch(() => {});
      return useDaemon.setState(({ epoch }) => ({
        connection: "online",
        epoch: epoch + 1,
        upgraded: frame.build !== firstBuild,
      }));
    case "session_state":
      useDaemon.setState({ removed: frame.removed, today: frame.today });
      return setRoster(frame.sessions as OpenRow[]);
    case "session_changes":
      if (frame.removed) useDaemon.setState({ removed: frame.removed });
      if (frame.today) useDaemon.setState({ today: frame.today });
      return setRoster(withChanges(useDaemon.getState().rows ?? [], frame));
    case "machine_state":
      return useDaemon.setState({ machines: frame.machines });
    case "usage_state":
      return useDaemon.setState({ accounts: frame.accounts });
    case "upgrade_state":
      return useDaemon.setState({ upgrade: frame.state });
  }
}

function setRoster(fresh: OpenRow[]): void {
  useDaemon.setState({ rows: fresh });

  const asking = fresh.filter((row) => row.state === "asking");
  const current = asking.map((row) => `${row.key} ${row.lastActiveMs} ${row.offline}`).join();
  if (current === askingSignature) return;
  askingSignature = current;
  control.call("pending_requests", { machines: true }).then(
    ({ requests }) => useDaemon.setState({ requests }),
    () => (askingSignature = undefined),
  );
}

export function rowOf(key: string | undefined): OpenRow | undefined {
  return useDaemon.getState().rows?.find((row) => row.key === key);
}

export function useOpenRow(key: string | undefined): OpenRow | undefined {
  return useDaemon(({ rows }) => rows?.find((row) => row.key === key));
}

export function needsYou(row: Row): boolean {
  // The relay holds prompts and answers for a machine that is offline.
  const isReachable = !row.offline || row.via === "relay";
  return isReachable && row.needsYou;
}

/**
 * The sessions that need the user, with the longest wait first, so that a new one moves no button.
 * Those with only an unread reply come last.
 */
export function sessionsNeedingYou(rows: OpenRow[]): OpenRow[] {
  const canWait = (row: Row): number =>
    Number(["unread", "background", "closed"].includes(row.state));
  const waiting = rows.filter(needsYou);
  return waiting.sort((a, b) => canWait(a) - canWait(b) || a.lastActiveMs - b.lastActiveMs);
}

/** The machines that can be searched, and can open a session. */
export function usePeers(): string[] {
  const machines = useDaemon((daemon) => daemon.machines);
  return machines.filter(({ live }) => live).map(({ name }) => name);
}

/** Probes every connection: with a short timeout after a sleep or a tap, and periodically too. */
export function watchLinks(): void {
  const probe = (timeoutMs: number) => () => {
    if (!document.hidden) Link.all.forEach((link) => link.probe(timeoutMs));
  };
  document.addEventListener("visibilitychange", probe(3000));
  for (const event of ["online", "offline", "pageshow"]) addEventListener(event, probe(3000));
  addEventListener("click", probe(5000), true);
  addEventListener("keydown", ({ key }) => key === "Enter" && probe(5000)(), true);
  setInterval(probe(25_000), 30_000);
}
