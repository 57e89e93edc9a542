// Where the user is: a screen, a dialog over it, and on a phone one session.

import { create } from "zustand";
import { goToBookmark } from "./bookmark";
import type { Row } from "../wire/types";
import { setAddress, watchHistory } from "./history";
import { closePane, openPane } from "./layout";
import { showView } from "./views";

export type Screen = "inbox" | "digest" | "operations" | "settings";
const SCREENS: Screen[] = ["inbox", "digest", "operations", "settings"];

/** The dialogs that need nothing but a session's key. */
export type SessionDialogKind =
  "tasks" | "rename" | "remove" | "account" | "redo" | "merge" | "merge progress" | "send later";

export type Dialog =
  | { kind: "launcher" | "palette" | "shortcuts" }
  | { kind: SessionDialogKind; key: string }
  | { kind: "changes"; key: string; replyId?: string; path?: string }
  | { kind: "file"; key: string; path: string }
  | { kind: "fork" | "undo"; key: string; beforeReplyId?: string }
  | { kind: "log out"; deviceId: string }
  | { kind: "live elsewhere"; row: Row };

interface Navigation {
  phone: boolean;
  screen?: Screen;
  /** The session that fills a phone's screen. */
  session?: string;
  /** The request that a link or a shortcut leads to, until it has been brought into view. */
  target?: { key: string; requestId: string };
  /** The open dialogs, of which the last is on top. */
  dialogs: Dialog[];
}

const narrow = matchMedia("(max-width: 720px), (max-height: 480px) and (pointer: coarse)");

export const useNavigation = create<Navigation>(() => ({ phone: narrow.matches, dialogs: [] }));

export function openDialog(dialog: Dialog): void {
  useNavigation.setState(({ dialogs }) => ({
    dialogs: [...dialogs.filter((it) => it.kind !== dialog.kind), dialog],
  }));
}

export function closeDialog(dialog: Dialog): void {
  useNavigation.setState(({ dialogs }) => ({ dialogs: dialogs.filter((it) => it !== dialog) }));
}

export function showScreen(screen?: Screen): void {
  useNavigation.setState({ screen, session: undefined });
}

/** On a phone, the session covers the screen that it was opened from, and Back uncovers that. */
export function showSession(key: string, beside = false): void {
  if (useNavigation.getState().phone) return useNavigation.setState({ session: key });
  showScreen();
  openPane(key, beside);
}

/** Shows Claude's terminal for a session. From the inbox, this opens the session's pane too. */
export function showTerminal(key: string): void {
  showView(key, "terminal");
  if (useNavigation.getState().screen === "inbox") showSession(key, true);
}

export function leaveSession(): void {
  useNavigation.setState({ session: undefined });
}

/** Shows what is new in a session: the given request, or else the end of the conversation. */
export function showLatest(key: string, requestId?: string): void {
  useNavigation.setState({ dialogs: [], target: requestId ? { key, requestId } : undefined });
  goToBookmark(key, undefined);
  showSession(key, true);
}

/** Replaces a session that a link named by the start of its key, as `canopy ls` prints it. */
export function expandShortKey(shortKey: string, key: string): void {
  const { target } = useNavigation.getState();
  closePane(shortKey);
  showLatest(key, target?.key === shortKey ? target.requestId : undefined);
}

export function clearTarget(): void {
  useNavigation.setState({ target: undefined });
}

/**
 * Navigates to what the address names after `#`. A link goes to what is new in a conversation,
 * while a reload keeps its scroll position.
 */
export function followAddress(hash: string, isLink: boolean): void {
  const address = new URLSearchParams(hash);
  // Leave an address with a login code to `restoreLogin`, which removes the code and then calls
  // this again.
  if (address.has("login")) return;
  const key = address.get("session");
  if (!key) showScreen(SCREENS.find((name) => address.has(name)));
  else if (isLink) showLatest(key, address.get("request") ?? undefined);
  else showSession(key, true);
}

function writeAddress(): void {
  const { session, screen } = useNavigation.getState();
  const hash = session ? `#session=${session}` : screen ? `#${screen}` : "";
  if (hash !== location.hash) setAddress(`/${hash}`);
}

export function watchAddress(): void {
  useNavigation.subscribe(writeAddress);
  watchHistory({ arrived: followAddress, moved: writeAddress });
  narrow.addEventListener("change", () => {
    const { session } = useNavigation.getState();
    useNavigation.setState({ phone: narrow.matches });
    if (session) showSession(session, true);
  });
}
