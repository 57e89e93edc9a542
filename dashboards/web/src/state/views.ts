// Whether each session shows its conversation, Claude's terminal or its shell. Each tab keeps
// its own choices.

import { create } from "zustand";
import { persist } from "zustand/middleware";
import { tabStorage } from "../storage/tabStorage";
import type { AgentRow, Row } from "../wire/types";
import { runsClaude } from "./agents";

export type PaneView = "conversation" | "terminal" | "shell";

const CHOICES_KEPT = 100;

interface Choice {
  key: string;
  view: PaneView;
}

const useChoices = create(
  persist(() => ({ choices: [] as Choice[] }), { name: "views", storage: tabStorage() }),
);

/**
 * The views that each session's pane offers, by key. The palette reads them here, since it has no
 * row for a stopped session.
 */
export const offeredViews = new Map<string, PaneView[]>();

export function showView(key: string, view: PaneView): void {
  const others = useChoices.getState().choices.filter((it) => it.key !== key);
  useChoices.setState({ choices: [...others.slice(-CHOICES_KEPT), { key, view }] });
}

export function usePaneView(key: string): PaneView {
  return useChoices(({ choices }) => choices.find((it) => it.key === key)?.view ?? "conversation");
}

/** The daemon serves terminals only for sessions that run on its own machine. */
export function hasTerminals(row: Row | undefined): boolean {
  return !row?.machine && !row?.sshHost;
}

/** The views that a session can show. One whose row has yet to come is taken to have them all. */
export function viewsOf(row: Row | undefined, agents: AgentRow[]): PaneView[] {
  if (!hasTerminals(row)) return ["conversation"];
  const isClaude = !row || row.inTerminal || runsClaude(row.agent, agents);
  return isClaude ? ["conversation", "terminal", "shell"] : ["conversation", "shell"];
}
