// The console's commands. The palette lists them, and shortcuts run them.

import {
  Activity,
  ArrowLeft,
  ArrowLeftToLine,
  ArrowRight,
  ArrowRightToLine,
  BellDot,
  Columns3,
  FoldHorizontal,
  Inbox,
  Keyboard,
  Monitor,
  Moon,
  Newspaper,
  PanelLeft,
  Plus,
  Search,
  Settings,
  Sun,
  UnfoldHorizontal,
  X,
} from "lucide-react";
import { flushSync } from "react-dom";
import { sessionsNeedingYou, useDaemon } from "../state/daemon";
import * as layout from "../state/layout";
import { openDialog, showLatest, showScreen, useNavigation } from "../state/navigation";
import { useOutbox } from "../state/outbox";
import { useTheme } from "../state/theme";
import { toast } from "../state/toasts";
import { type Command, sessionCommands } from "./sessionCommands";

const { useLayout } = layout;
const RESIZE_STEP = 0.05;

export const GENERAL: Command[] = [
  { name: "New session", icon: Plus, code: "KeyN", run: () => openDialog({ kind: "launcher" }) },
  { name: "Go to what needs you", icon: BellDot, code: "KeyA", run: goToNextWaiting },
  { name: "Inbox", icon: Inbox, code: "KeyU", run: () => showScreen("inbox") },
  { name: "Digest", icon: Newspaper, code: "KeyG", run: () => showScreen("digest") },
  { name: "Search sessions", icon: Search, code: "KeyF", run: search },
  { name: "Operations", icon: Activity, code: "KeyO", run: () => showScreen("operations") },
  { name: "Settings", icon: Settings, run: () => showScreen("settings") },
  {
    name: "Show or hide the sidebar",
    icon: PanelLeft,
    code: "KeyS",
    run: () => useLayout.setState(({ sidebar }) => ({ sidebar: !sidebar })),
  },
  {
    name: "Shortcuts",
    icon: Keyboard,
    code: "Slash",
    run: () => openDialog({ kind: "shortcuts" }),
  },
  { name: "Light theme", icon: Sun, run: () => useTheme.setState({ theme: "light" }) },
  { name: "Dark theme", icon: Moon, run: () => useTheme.setState({ theme: "dark" }) },
  { name: "System theme", icon: Monitor, run: () => useTheme.setState({ theme: "system" }) },
];

export function paneCommands(key: string): Command[] {
  const move = (step: number) => () => layout.movePane(key, layout.indexOf(key) + step);
  const focus = (step: 1 | -1) => () => layout.focusNeighbour(step);
  return [
    { name: "Previous pane", icon: ArrowLeft, code: "BracketLeft", run: focus(-1) },
    { name: "Next pane", icon: ArrowRight, code: "BracketRight", run: focus(1) },
    { name: "Move the pane left", icon: ArrowLeftToLine, code: "Comma", run: move(-1) },
    { name: "Move the pane right", icon: ArrowRightToLine, code: "Period", run: move(1) },
    { name: "Narrow the pane", icon: FoldHorizontal, code: "Minus", run: () => widen(key, -1) },
    { name: "Widen the pane", icon: UnfoldHorizontal, code: "Equal", run: () => widen(key, 1) },
    { name: "Even out the panes", icon: Columns3, code: "Digit0", run: layout.evenPanes },
    { name: "Close the pane", icon: X, code: "KeyW", run: () => layout.closePane(key) },
  ];
}

/** The commands by heading, including those of the session that has the focus. */
export function currentCommands(): Record<string, Command[]> {
  const { phone, session } = useNavigation.getState();
  const key = phone ? session : useLayout.getState().focused;
  return {
    General: GENERAL,
    "This session": key ? sessionCommands(key) : [],
    Panes: key && !phone ? paneCommands(key) : [],
  };
}

function widen(key: string, direction: 1 | -1): void {
  const { panes } = useLayout.getState();
  const isLast = layout.indexOf(key) === panes.length - 1;
  const divider = layout.indexOf(key) - Number(isLast);
  const step = RESIZE_STEP * (isLast ? -direction : direction);
  if (divider >= 0) layout.divide(divider, layout.shareOf(panes, divider) + step);
}

function search(): void {
  flushSync(() => {
    showScreen();
    useLayout.setState({ sidebar: true });
  });
  document.querySelector<HTMLElement>(".search input")?.focus();
}

/** The sessions that `goToNextWaiting` has been to in this round. */
const visited = new Set<string>();

/** Goes to each session that needs the user in turn, and focuses its card if it has one. */
function goToNextWaiting(): void {
  const { rows = [], requests } = useDaemon.getState();
  const waiting = sessionsNeedingYou(rows).map((row) => row.key);
  if (waiting.every((key) => visited.has(key))) visited.clear();
  const key = waiting.find((it) => !visited.has(it));
  if (key) {
    visited.add(key);
    showLatest(key, requests.find((it) => it.key === key)?.requestId);
  } else if (useOutbox.getState().prompts.some(({ refused }) => refused)) showScreen("inbox");
  else toast("Nothing needs you");
}
