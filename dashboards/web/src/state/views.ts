// Whether each session shows its conversation, Claude's terminal or its shell. Each browser keeps
// its own choices.

import { create } from "zustand";
import { persist } from "zustand/middleware";
import type { Row } from "../wire/types";

export type PaneView = "conversation" | "terminal" | "shell";

const CHOICES_KEPT = 100;

interface Choice {
  key: string;
  view: PaneView;
}

const useChoices = create(persist(() => ({ choices: [] as Choice[] }), { name: "views" }));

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
