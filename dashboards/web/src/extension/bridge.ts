// Carries messages between an agent's own page, in its frame, and a page connection.

import { createStore } from "zustand";
import type { AssetResponse, FromFrame, PageDocument, ToFrame } from "../frame/messages";
import { useLayout } from "../state/layout";
import { openDialog } from "../state/navigation";
import { onThemeChange } from "../state/theme";
import { attempt, messageOf, toast } from "../state/toasts";
import { whileVisible } from "../state/visibility";
import { Link } from "../wire/link";
import type { Since } from "../wire/types";
import { currentTheme } from "./theme";

/** A message sent this shortly before a connection was lost may not have arrived. */
const RESEND_WINDOW_MS = 15_000;
/** The types of message that are safe to send twice. */
const REPEATABLE = ["io_message", "response"];

const ATTACH = {
  type: "attach",
  events: false,
  status: false,
  files: true,
  ui: true,
  restart: true,
} as const;

interface Alert {
  requestId: string;
  message: string;
  buttons: string[];
}

type PageFrame =
  | ({ type: "attach_ok"; resumed: boolean } & Since & PageDocument)
  | { type: "from-extension"; seq: number; message: unknown }
  | AssetResponse
  | { type: "open_url"; url: string }
  | ({ type: "canopy_ui"; action: "alert" } & Alert)
  | { type: "canopy_ui"; action: "notify"; body: string }
  | { type: "canopy_ui"; action: "error_banner"; message: string }
  | { type: "canopy_ui"; action: "show_content"; title: string; content: string };

interface Shown {
  /** A counter that is increased when the page must start over in a new frame. */
  generation: number;
  alert?: Alert;
  url?: string;
  content?: { title: string; content: string };
}

export class Bridge {
  readonly shown = createStore<Shown>(() => ({ generation: 0 }));

  #link = new Link({
    opening: () => ({ ...ATTACH, key: this.key, since: this.#since }),
    receive: (frame) => this.#receive(frame as unknown as PageFrame),
    lost: () => this.#unsent.unshift(...this.#takeUnconfirmed()),
  });
  #blank?: Window;
  #port?: MessagePort;
  #since?: Since;
  #unsent: { type?: string }[] = [];
  #sent: { message: { type?: string }; at: number }[] = [];
  #assets = new Set<string>();

  constructor(private readonly key: string) {}

  /** Starts the bridge, and returns the function that stops it. */
  start(frame: HTMLIFrameElement): () => void {
    let disconnect: (() => void) | undefined;
    // The frame announces that it is blank when it first loads, and again whenever the browser
    // moves it, which reloads it.
    const begin = ({ source, data }: MessageEvent): void => {
      if (!frame.contentWindow || source !== frame.contentWindow || data !== "blank") return;
      disconnect?.();
      this.#port?.close();
      this.#blank = frame.contentWindow;
      this.#since = undefined;
      this.#assets.clear();
      this.#unsent = this.#unsent.filter((message) => message.type === "io_message");
      disconnect = whileVisible(this.#link);
    };
    addEventListener("message", begin);
    const unwatch = onThemeChange(() =>
      this.#postToFrame({ type: "theme", theme: currentTheme() }),
    );
    return () => {
      removeEventListener("message", begin);
      unwatch();
      disconnect?.();
    };
  }

  answerAlert({ requestId }: Alert, button?: string): void {
    this.#link.send({ type: "canopy_ui_answer", requestId, button });
    this.shown.setState({ alert: undefined });
  }

  #receive(frame: PageFrame): void {
    switch (frame.type) {
      case "attach_ok":
        this.#since = { epoch: frame.epoch, seq: frame.seq };
        if (this.#blank) attempt(this.#fill(this.#blank, frame));
        else if (!frame.resumed) this.shown.setState((it) => ({ generation: it.generation + 1 }));
        this.#blank = undefined;
        this.#unsent.splice(0).forEach((message) => this.#post(message));
        return this.#assets.forEach((path) => this.#requestAsset(path));
      case "from-extension":
        if (this.#since) this.#since.seq = frame.seq;
        return this.#postToFrame({ type: frame.type, message: frame.message });
      case "asset_response":
        this.#assets.delete(frame.id);
        return this.#postToFrame(frame);
      case "open_url":
        return this.#offerLink(frame.url);
      case "canopy_ui":
        if (frame.action === "alert") this.shown.setState({ alert: frame });
        if (frame.action === "show_content") this.shown.setState({ content: frame });
        if (frame.action === "notify") toast(frame.body);
        if (frame.action === "error_banner") toast(messageOf(frame.message), true);
    }
  }

  async #fill(frame: Window, { html, userScripts }: PageDocument): Promise<void> {
    const { port1, port2 } = new MessageChannel();
    this.#port = port1;
    port1.onmessage = ({ data }) => this.#onFrameMessage(data);
    const runtime = await (await fetch("/frame.js")).text();
    const filling = { html: withoutPolicy(html), userScripts, runtime, theme: currentTheme() };
    // The target must be "*", since an opaque origin has no name to address.
    frame.postMessage(filling, "*", [port2]);
  }

  #onFrameMessage(fromFrame: FromFrame): void {
    if (fromFrame.type === "asset") this.#requestAsset(String(fromFrame.path));
    if (fromFrame.type === "link") this.#offerLink(String(fromFrame.url));
    if (fromFrame.type === "focus") useLayout.setState({ focused: this.key });
    if (fromFrame.type !== "post") return;
    const { requestId, request } = fromFrame.message ?? {};
    if (request?.type !== "open_file") return this.#post(fromFrame.message ?? {});
    openDialog({ kind: "file", key: this.key, path: String(request.filePath) });
    const message = { type: "response", requestId, response: { type: "open_file_response" } };
    this.#postToFrame({ type: "from-extension", message });
  }

  /**
   * Sends a page's message to the daemon inside a wrapper, so that a page cannot make requests of
   * the daemon itself.
   */
  #post(message: { type?: string }): void {
    if (!this.#link.send({ type: "from-extension", message })) this.#unsent.push(message);
    else if (REPEATABLE.includes(message.type ?? "")) {
      this.#sent = [...this.#recent(), { message, at: Date.now() }];
    }
  }

  #recent(): { message: { type?: string }; at: number }[] {
    return this.#sent.filter(({ at }) => Date.now() - at < RESEND_WINDOW_MS);
  }

  #takeUnconfirmed(): { type?: string }[] {
    const unconfirmed = this.#recent().map(({ message }) => message);
    this.#sent = [];
    return unconfirmed;
  }

  #requestAsset(path: string): void {
    this.#assets.add(path);
    this.#link.send({ type: "asset_request", id: path, path });
  }

  /** Offers a link for the user to open, so that they first see where it leads. */
  #offerLink(url: string): void {
    if (/^(https?|mailto):/i.test(url)) this.shown.setState({ url });
  }

  #postToFrame(message: ToFrame): void {
    this.#port?.postMessage(message);
  }
}

/**
 * Removes a page's own policy and base, which name addresses that only VS Code has. The frame's
 * policy still applies.
 */
function withoutPolicy(html: string): string {
  return html.replace(/<(base\s|meta\s+http-equiv=["']?Content-Security-Policy)[^>]*>/gi, "");
}
