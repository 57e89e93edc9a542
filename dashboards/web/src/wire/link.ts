// One connection of the wire protocol, which reconnects by itself.

import type { ErrorCode, FromClient, FromDaemon, Verbs } from "./types";

export type Verb = keyof Verbs;
export type Params<V extends Verb> = Partial<Verbs[V]["params"]> & {
  /** The other machine that is to run the request. */
  machine?: string;
};
export type Result<V extends Verb> = Verbs[V]["result"];

class Refusal extends Error {
  constructor(
    readonly code: ErrorCode | "offline",
    message: string,
  ) {
    super(message);
  }
}

export function isRefusal(error: unknown, ...codes: Refusal["code"][]): error is Refusal {
  return error instanceof Refusal && codes.includes(error.code);
}

/** Whether nothing was wrong with the request, so that the same one may be sent again. */
export function isTransient(error: unknown): boolean {
  return isRefusal(error, "offline", "unavailable");
}

interface LinkHandler {
  opening(): FromClient;
  receive?(frame: FromDaemon): void;
  lost?(): void;
  /** Set for a terminal connection, on which the daemon answers no requests, and so no probes. */
  takesNoRequests?: boolean;
}

export const HELLO: FromClient = { type: "hello", protocolVersion: 1 };

/** The frames that show a connection to be accepted. A terminal connection has no greeting. */
const ACCEPTANCES: FromDaemon["type"][] = ["hello_ok", "attach_ok", "terminal_output"];

const PROBE_KEY = "00000000-0000-4000-8000-000000000000";
const FIRST_RETRY_MS = 100;
const LONGEST_RETRY_MS = 5000;
const HANDSHAKE_MS = 10_000;
const UPLOAD_BYTES = 1 << 14;
const RETRY_LIMIT_MS = 60_000;

interface Waiter {
  resolve(result: unknown): void;
  reject(refusal: Refusal): void;
}

export class Link {
  static token = "";
  static readonly all = new Set<Link>();

  #socket?: WebSocket;
  #accepted = false;
  #waiters = new Map<string, Waiter>();
  #lastId = 0;
  #retryMs = FIRST_RETRY_MS;
  #retry?: ReturnType<typeof setTimeout>;
  #deadline?: ReturnType<typeof setTimeout>;
  /** The time at which the socket is replaced, unless a frame has arrived by then. */
  #deadlineAt = Infinity;

  constructor(private readonly handler: LinkHandler) {}

  open(): void {
    Link.all.add(this);
    clearTimeout(this.#retry);
    if (this.#socket) return;
    const credential = btoa(Link.token).replaceAll("+", "-").replaceAll("/", "_");
    const url = `${location.origin.replace("http", "ws")}/ws`;
    const socket = new WebSocket(url, `rcs.auth.${credential.replaceAll("=", "")}`);
    const ifCurrent =
      <E>(handle: (event: E) => void) =>
      (event: E) =>
        socket === this.#socket && handle(event);
    socket.onopen = ifCurrent(() => socket.send(JSON.stringify(this.handler.opening())));
    socket.onmessage = ifCurrent(({ data }) => this.#receive(JSON.parse(data) as FromDaemon));
    socket.onclose = ifCurrent(() => this.#reconnect());
    this.#socket = socket;
    this.#expectFrameWithin(HANDSHAKE_MS);
  }

  close(): void {
    Link.all.delete(this);
    clearTimeout(this.#retry);
    this.#drop();
  }

  /** Replaces the socket with a new one, if the link has one. */
  reopen(): void {
    if (this.#socket) this.#reconnect();
  }

  /**
   * Checks that the link is alive. A browser hides pings, and a socket can be dead for minutes
   * before it says so.
   */
  probe(timeoutMs: number): void {
    if (!this.#accepted) return this.open();
    if (this.handler.takesNoRequests) return;
    // A further probe must not put off the deadline of an earlier one.
    if (performance.now() + timeoutMs >= this.#deadlineAt) return;
    this.#expectFrameWithin(timeoutMs);
    // The daemon answers in order the requests that have the same session key, or that have none.
    // The probe has a key of its own, so that it never waits behind a slow request.
    this.call("daemon_status", { key: PROBE_KEY } as Params<"daemon_status">).catch(() => {});
  }

  /** Sends a frame that is not a request. Returns whether it was sent. */
  send(frame: object): boolean {
    if (this.#accepted) this.#socket?.send(JSON.stringify(frame));
    return this.#accepted;
  }

  call<V extends Verb>(verb: V, params: Params<V> = {}): Promise<Result<V>> {
    if (!this.#accepted) return Promise.reject(offline());
    const id = String(++this.#lastId);
    this.#socket?.send(JSON.stringify({ type: "request", id, verb, params }));
    return new Promise((resolve, reject) => this.#waiters.set(id, { resolve, reject }));
  }

  /** Retries across a lost link. Use it only for a request that is safe to send twice. */
  async callWithRetry<V extends Verb>(
    verb: V,
    params: Params<V> = {},
    signal?: AbortSignal,
  ): Promise<Result<V>> {
    let giveUpAt: number | undefined;
    for (;;) {
      signal?.throwIfAborted();
      try {
        return await this.call(verb, params);
      } catch (error) {
        giveUpAt ??= Date.now() + RETRY_LIMIT_MS;
        if (!isTransient(error) || Date.now() > giveUpAt) throw error;
        await new Promise((resolve) => setTimeout(resolve, FIRST_RETRY_MS));
      }
    }
  }

  #receive(frame: FromDaemon): void {
    clearTimeout(this.#deadline);
    this.#deadlineAt = Infinity;
    if (ACCEPTANCES.includes(frame.type)) {
      this.#accepted = true;
      this.#retryMs = FIRST_RETRY_MS;
    }
    if (frame.type !== "response") return this.handler.receive?.(frame);
    const waiter = this.#waiters.get(frame.id);
    this.#waiters.delete(frame.id);
    if (frame.error === undefined) waiter?.resolve(frame.result);
    else waiter?.reject(new Refusal(frame.errorCode ?? "internal", frame.error));
  }

  #expectFrameWithin(timeoutMs: number): void {
    clearTimeout(this.#deadline);
    this.#deadlineAt = performance.now() + timeoutMs;
    const unsent = this.#socket?.bufferedAmount ?? 0;
    this.#deadline = setTimeout(() => {
      // A probe waits behind a large prompt, so a link that is still uploading counts as alive.
      if ((this.#socket?.bufferedAmount ?? 0) < unsent && unsent > UPLOAD_BYTES)
        this.#expectFrameWithin(timeoutMs);
      else this.#reconnect();
    }, timeoutMs);
  }

  #reconnect(): void {
    this.#retry = setTimeout(() => this.open(), this.#retryMs);
    this.#retryMs = Math.min(this.#retryMs * 1.5, LONGEST_RETRY_MS);
    this.#drop();
  }

  #drop(): void {
    clearTimeout(this.#deadline);
    const socket = this.#socket;
    this.#socket = undefined;
    this.#accepted = false;
    socket?.close();
    this.#waiters.forEach((waiter) => waiter.reject(offline()));
    this.#waiters.clear();
    if (socket) this.handler.lost?.();
  }
}

/** Makes a request on a new connection, so that slow work delays nothing else. */
export async function callOnNewLink<V extends Verb>(
  verb: V,
  params: Params<V>,
  { receive, signal }: Pick<LinkHandler, "receive"> & { signal?: AbortSignal } = {},
): Promise<Result<V>> {
  const link = new Link({ opening: () => HELLO, receive });
  link.open();
  // Exempt this link from probes: it is silent for as long as the work takes, and must not be taken
  // for dead.
  Link.all.delete(link);
  try {
    return await link.callWithRetry(verb, params, signal);
  } finally {
    link.close();
  }
}

function offline(): Refusal {
  return new Refusal("offline", "the daemon cannot be reached; try again once it is back");
}
