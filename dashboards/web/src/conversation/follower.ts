// Follows one session's events, exactly once and in order, across lost links and daemon restarts.

import { createContext, use } from "react";
import { createStore, useStore } from "zustand";
import { loadBookmark } from "../state/bookmark";
import { whileVisible } from "../state/visibility";
import { trackWaitingPrompts } from "../state/withdrawals";
import { Link } from "../wire/link";
import type { Comment, Event, FromClient, FromDaemon, StatusLine } from "../wire/types";
import { drawBetweenKeys } from "./redraws";
import { type SessionState, UNKNOWN, withComment, withEvent, withSnapshot } from "./sessionState";
import { type Item, Transcript } from "./transcript";

const PAGE_TURNS = 20;
const MOST_TURNS_AT_FIRST = 500;

export interface View extends SessionState {
  /** A `stale` view shows the session as it was when the connection was lost. */
  freshness: "loading" | "live" | "stale";
  /** Why the session cannot be followed. */
  refusal?: string;
  items: Item[];
  /**
   * Whether the latest change added items at the start. The list then keeps its distance from the
   * end.
   */
  prepended: boolean;
  older: "maybe" | "loading" | "none";
  status?: StatusLine;
  /** The `replyId` of each turn that is undone. */
  undone: string[];
}

const EMPTY: View = {
  ...UNKNOWN,
  freshness: "loading",
  items: [],
  prepended: false,
  older: "none",
  undone: [],
};

export class Follower {
  readonly view = createStore<View>(() => EMPTY);
  /**
   * Which folded items the user has opened or closed. Kept here, since items unmount when scrolled
   * away.
   */
  readonly folds = new Map<string, boolean>();

  #link = new Link({
    opening: () => this.#opening(),
    receive: (frame) => this.#receive(frame),
    lost: () => this.#live && this.view.setState({ freshness: "stale" }),
  });
  #seq?: number;
  #before = 0;
  #earlier: Item[] = [];
  #transcript = new Transcript("latest");
  #sessionState = UNKNOWN;
  /** Whether each turn that has ever been undone still is, by `replyId`. */
  #isUndone = new Map<string, boolean>();
  #redraw?: ReturnType<typeof setTimeout>;

  constructor(readonly key: string) {}

  /** Starts following, and returns the function that stops it. */
  start(): () => void {
    return whileVisible(this.#link);
  }

  async loadOlder(): Promise<void> {
    if (this.view.getState().older !== "maybe" || !this.#live) return;
    this.view.setState({ older: "loading" });
    try {
      const page = await this.#link.call("read_events", {
        before: this.#before,
        turns: PAGE_TURNS,
      });
      const transcript = new Transcript(`before ${this.#before}`);
      page.events.forEach((event) => transcript.add(event));
      page.events.toReversed().forEach((event) => this.#noteUndone(event, true));
      // Prepend to the items that are drawn, leaving newer ones for the next redraw. The list loses
      // its scroll position if both of its ends change at once.
      const items = [...transcript.items, ...this.view.getState().items];
      this.#before = page.before;
      this.#earlier = [...transcript.items, ...this.#earlier];
      this.view.setState({ items, prepended: true, older: page.more ? "maybe" : "none" });
    } catch (error) {
      this.view.setState({ older: "maybe" });
      throw error;
    }
  }

  /** Shows a comment that the daemon has just saved. The state that has it arrives a little later. */
  showSavedComment(comment: Comment): void {
    this.#sessionState = withComment(this.#sessionState, comment);
    this.view.setState({ comments: this.#sessionState.comments });
  }

  get #live(): boolean {
    return this.view.getState().freshness === "live";
  }

  #opening(): FromClient {
    const back = Math.min(loadBookmark(this.key)?.turnsBack ?? 0, MOST_TURNS_AT_FIRST);
    const since = this.#seq === undefined ? { turns: PAGE_TURNS + back } : { after: this.#seq };
    const wanted = { events: true, state: true, status: true, summary: true };
    return { type: "attach", key: this.key, ...wanted, ...since };
  }

  #receive(frame: FromDaemon): void {
    switch (frame.type) {
      case "attach_ok":
        if (this.#seq !== undefined) return;
        this.#before = frame.before;
        return this.view.setState({ older: frame.before > 1 ? "maybe" : "none" });
      case "events":
        this.#seq = frame.seq;
        frame.events.forEach((event) => this.#add(event));
        return this.#drawSoon();
      case "caught_up":
        this.#seq = frame.seq;
        this.#sessionState = withSnapshot(this.#sessionState, frame.state);
        return this.#draw({ freshness: "live", refusal: undefined });
      case "state":
        this.#seq = frame.seq;
        this.#sessionState = withSnapshot(this.#sessionState, frame.state);
        return this.#drawSoon();
      case "status":
        return this.view.setState({ status: frame });
      case "attach_error":
        // A power cut erased what this page has shown, or the route to the session's machine has
        // changed. The link reconnects and reads the session from the start.
        if (frame.errorCode === "unknown_cursor") return this.#forget();
        if (frame.errorCode === "unavailable") return;
        if (frame.errorCode === "machine_offline" && this.#seq !== undefined) return;
        if (["no_such_session", "session_damaged"].includes(frame.errorCode)) this.#link.close();
        return this.view.setState({ refusal: frame.message });
    }
  }

  #add(event: Event): void {
    trackWaitingPrompts(this.key, event);
    this.#transcript.add(event);
    this.#sessionState = withEvent(this.#sessionState, event);
    this.#noteUndone(event);
  }

  /**
   * Records an undo or a redo. This is kept apart from the items, since the turn may be in another
   * page of history. An event that `isOlder` than those read so far does not overrule them.
   */
  #noteUndone(event: Event, isOlder = false): void {
    if (event.event !== "undone" && event.event !== "redone") return;
    if (isOlder && this.#isUndone.has(event.replyId)) return;
    this.#isUndone.set(event.replyId, event.event === "undone");
    const undone = [...this.#isUndone.keys()].filter((replyId) => this.#isUndone.get(replyId));
    this.view.setState({ undone });
  }

  /**
   * Schedules a redraw. The delay grows with the length of the last message, since each redraw
   * parses all of it.
   */
  #drawSoon(): void {
    if (!this.#live) return;
    const last = this.#transcript.items.at(-1);
    const delayMs = 40 + (last?.kind === "text" ? last.text.length / 500 : 0);
    const draw = (): void => drawBetweenKeys(() => this.#live && this.#draw({}));
    this.#redraw ??= setTimeout(draw, Math.min(delayMs, 1000));
  }

  #draw(change: Partial<View>): void {
    clearTimeout(this.#redraw);
    this.#redraw = undefined;
    const items = [...this.#earlier, ...this.#transcript.items];
    this.view.setState({ ...this.#sessionState, items, prepended: false, ...change });
  }

  #forget(): void {
    this.#seq = undefined;
    this.#earlier = [];
    this.#sessionState = UNKNOWN;
    this.#transcript = new Transcript("latest");
    this.#isUndone.clear();
    this.view.setState(EMPTY, true);
  }
}

export const FollowerContext = createContext<Follower | null>(null);

export function useFollower(): Follower {
  const follower = use(FollowerContext);
  if (!follower) throw new Error("this belongs inside a session");
  return follower;
}

export function useView<T>(select: (view: View) => T): T {
  return useStore(useFollower().view, select);
}
