// Which sessions are in panes. Each tab keeps its own.

import { create } from "zustand";
import { persist } from "zustand/middleware";
import { tabStorage } from "../storage/tabStorage";
import { toast } from "./toasts";

export const MOST_PANES = 6;
/** When two neighbouring panes are resized, each keeps at least this share of their joint width. */
const LEAST_SHARE = 0.15;

export interface Pane {
  key: string;
  weight: number;
}

interface Layout {
  panes: Pane[];
  focused?: string;
  sidebar: boolean;
}

export const useLayout = create<Layout>()(
  persist<Layout>(() => ({ panes: [], sidebar: true }), { name: "layout", storage: tabStorage() }),
);

/**
 * A counter that `focusPane` increases. A pane's input watches it, so that it takes the keyboard
 * even if its pane was focused already.
 */
export const useFocusRequests = create(() => 0);

export function focusPane(key: string | undefined): void {
  if (key === undefined) return;
  useLayout.setState({ focused: key });
  useFocusRequests.setState((calls) => calls + 1, true);
}

export function focusPaneAt(index: number): void {
  focusPane(useLayout.getState().panes.at(index)?.key);
}

export function focusNeighbour(step: 1 | -1): void {
  const { panes, focused } = useLayout.getState();
  focusPaneAt((indexOf(focused) + step) % panes.length);
}

/** Shows a session in the focused pane or, if `beside` and there is room, in a new one. */
export function openPane(key: string, beside: boolean): void {
  const { panes, focused } = useLayout.getState();
  if (indexOf(key) < 0) {
    const place = Math.max(indexOf(focused), 0);
    const replaced = beside && panes.length < MOST_PANES ? undefined : panes[place];
    if (beside && replaced)
      toast(`${MOST_PANES} panes is the most, so this took the place of pane ${place + 1}`);
    const average = panes.reduce((sum, pane) => sum + pane.weight, 0) / panes.length || 1;
    useLayout.setState({
      panes: replaced
        ? panes.with(place, { ...replaced, key })
        : [...panes, { key, weight: average }],
    });
  }
  focusPane(key);
}

export function closePane(key: string): void {
  const { panes, focused } = useLayout.getState();
  const left = panes.filter((pane) => pane.key !== key);
  const successor = left[Math.min(indexOf(key), left.length - 1)]?.key;
  useLayout.setState({ panes: left, focused: focused === key ? successor : focused });
  if (focused === key) focusPane(successor);
}

export function movePane(key: string, to: number): void {
  const { panes } = useLayout.getState();
  const moved = panes[indexOf(key)];
  if (!moved || to < 0 || to >= panes.length) return;
  useLayout.setState({ panes: panes.filter((pane) => pane !== moved).toSpliced(to, 0, moved) });
  focusPane(key);
}

/** The share that the pane at `index` has of the width of itself and the next pane. */
export function shareOf(panes: Pane[], index: number): number {
  const [left = 1, right = 1] = panes.slice(index, index + 2).map((pane) => pane.weight);
  return left / (left + right);
}

export function divide(index: number, share: number): void {
  const { panes } = useLayout.getState();
  const [left, right] = panes.slice(index);
  if (!left || !right) return;
  const both = left.weight + right.weight;
  const weight = both * Math.min(Math.max(share, LEAST_SHARE), 1 - LEAST_SHARE);
  useLayout.setState({
    panes: panes.toSpliced(index, 2, { ...left, weight }, { ...right, weight: both - weight }),
  });
}

export function evenPanes(): void {
  useLayout.setState(({ panes }) => ({ panes: panes.map((pane) => ({ ...pane, weight: 1 })) }));
}

export function indexOf(key: string | undefined): number {
  return useLayout.getState().panes.findIndex((pane) => pane.key === key);
}
