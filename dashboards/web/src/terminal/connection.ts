// Connects xterm.js to a session's terminal, and reconnects after a lost link or a daemon restart.

import type { Terminal } from "@xterm/xterm";
import { createStore } from "zustand";
import { useDaemon } from "../state/daemon";
import { whileVisible } from "../state/visibility";
import { decodeBase64 } from "../wire/base64";
import { Link } from "../wire/link";
import type { FromClient, FromDaemon, TerminalSize } from "../wire/types";
import { withControl } from "./keys";

/**
 * The sequence that resets the emulator and shows its cursor. Writing it, unlike calling `reset`,
 * takes effect after the output that is still queued.
 */
const RESET = "\x1bc\x1b[?25h";
/**
 * How many bytes the emulator may fall behind before the link is reopened. A browser cannot ask a
 * WebSocket to slow down.
 */
const MOST_UNREAD_BYTES = 4 << 20;
/** A long paste is sent in pieces of this size, since the daemon limits the length of a line. */
const INPUT_PIECE_BYTES = 1 << 14;

interface ConnectionState {
  phase: "detached" | "attaching" | "live" | "ended";
  /** Whether the emulator shows a screen, which stays after its program has ended. */
  hasScreen: boolean;
  exitStatus?: number;
  /** Why the daemon will not attach this browser. */
  refusal?: string;
  /** Whether the on-screen Ctrl key applies to the next key. */
  holdsControl: boolean;
}

export class TerminalConnection {
  readonly state = createStore<ConnectionState>(() => ({
    phase: "detached",
    hasScreen: false,
    holdsControl: false,
  }));

  #link = new Link({
    opening: () => this.#opening(),
    receive: (frame) => this.#receive(frame),
    lost: () => this.state.setState({ phase: "attaching" }),
    takesNoRequests: true,
  });
  #stopWatching?: () => void;
  #unreadBytes = 0;

  constructor(
    readonly key: string,
    readonly isShell: boolean,
    readonly emulator: Terminal,
  ) {
    emulator.onData((text) => this.#type(text));
    emulator.onBinary((bytes) => this.#send({ type: "terminal_input", data: btoa(bytes) }));
    emulator.onResize(() => this.#sendSize());
  }

  get size(): TerminalSize {
    return { columns: this.emulator.cols, rows: this.emulator.rows };
  }

  /** Attaches to the running terminal, and returns the function that detaches. */
  attach(): () => void {
    this.state.setState({ phase: "attaching", exitStatus: undefined, refusal: undefined });
    const closeLink = whileVisible(this.#link);
    // This link cannot be probed, so it is taken for dead whenever the control link is.
    const unsubscribe = useDaemon.subscribe((now, before) => {
      if (before.connection === "online" && now.connection === "offline") this.#link.reopen();
    });
    this.#stopWatching = () => (closeLink(), unsubscribe());
    return () => this.#stop({ phase: "detached" });
  }

  #stop(change: Partial<ConnectionState>): void {
    this.#stopWatching?.();
    this.#stopWatching = undefined;
    this.state.setState(change);
  }

  #opening(): FromClient {
    return { type: "attach_terminal", key: this.key, shell: this.isShell, size: this.size };
  }

  #receive(frame: FromDaemon): void {
    switch (frame.type) {
      case "terminal_output":
        return this.#show(decodeBase64(frame.data));
      case "terminal_exited":
        return this.#stop({ phase: "ended", exitStatus: frame.status });
      case "attach_error":
        if (frame.errorCode === "unavailable") return;
        if (frame.errorCode !== "not_running") {
          return this.#stop({ phase: "ended", refusal: frame.message });
        }
        // Claude's terminal may still be starting, so the link retries for as long as the session's
        // row says that it runs. A shell has no row.
        if (this.isShell) this.#stop({ phase: "ended" });
    }
  }

  #show(bytes: Uint8Array): void {
    if (this.state.getState().phase !== "live") {
      // The first output paints the whole screen, and expects a blank one.
      this.emulator.write(RESET);
      this.state.setState({ phase: "live", hasScreen: true });
      // The pane may have been resized since the link opened.
      this.#sendSize();
    }
    // If the emulator cannot keep up, attach again: the host then sends only the latest screen.
    if (this.#unreadBytes > MOST_UNREAD_BYTES) return this.#link.reopen();
    this.#unreadBytes += bytes.length;
    this.emulator.write(bytes, () => (this.#unreadBytes -= bytes.length));
  }

  /**
   * Sends typed text. It is dropped while the link is down, since the screen may have changed by
   * the time the link is back.
   */
  #type(text: string): void {
    const controlled = this.state.getState().holdsControl ? withControl(text) : undefined;
    if (controlled !== undefined) this.state.setState({ holdsControl: false });
    const bytes = new TextEncoder().encode(controlled ?? text);
    for (let start = 0; start < bytes.length; start += INPUT_PIECE_BYTES) {
      const piece = bytes.subarray(start, start + INPUT_PIECE_BYTES);
      this.#send({ type: "terminal_input", data: btoa(String.fromCharCode(...piece)) });
    }
  }

  #sendSize(): void {
    this.#send({ type: "terminal_resize", ...this.size });
  }

  #send(frame: FromClient): void {
    this.#link.send(frame);
  }
}
