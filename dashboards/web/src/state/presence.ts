// Tells the daemon what someone is looking at, so that it sends no notification about that.

import { control, needsYou, useDaemon } from "./daemon";
import { useLayout } from "./layout";
import { useNavigation } from "./navigation";

const REPORT_EVERY_MS = 10_000;
/** How long the daemon treats a report as true. */
const HOLDS_MS = 60_000;

function inSight(): string[] {
  const { phone, session, screen } = useNavigation.getState();
  if (document.hidden) return [];
  const asking = screen === "inbox" ? useDaemon.getState().rows?.filter(needsYou) : undefined;
  const shown = phone ? [session] : useLayout.getState().panes.map((pane) => pane.key);
  return [...shown, ...(asking ?? []).map((row) => row.key)].filter((key) => key !== undefined);
}

export function watchPresence(): void {
  let actedAt = 0;
  let last = { at: 0, what: "" };
  const report = (): void => {
    const visible = inSight();
    // Include the epoch, so that the report is sent again on a new connection.
    const what = `${useDaemon.getState().epoch} ${visible.join()}`;
    const isDue = what !== last.what || actedAt - last.at > REPORT_EVERY_MS;
    if (!isDue || Date.now() - actedAt > HOLDS_MS) return;
    last = { at: Date.now(), what };
    control.call("report_presence", { visible }).catch(() => {});
  };
  const acted = (): void => {
    actedAt = Date.now();
    report();
  };
  for (const event of ["keydown", "click", "wheel", "touchend"]) {
    addEventListener(event, acted, { capture: true, passive: true });
  }
  document.addEventListener("visibilitychange", report);
  [useDaemon, useLayout, useNavigation].forEach((store) => store.subscribe(report));
}
