// Folds a session's events into the items that a timeline shows. An item never changes: one that
// grows is replaced, so only that one is drawn again.

import { capitalised } from "../ui/format";
import { textOf } from "../wire/content";
import type { Answerer, Chunk, Content, Event, Request, ToolCall, Update } from "../wire/types";
import { STOP_DESCRIPTIONS } from "../wire/types";
import { describeBudget, type Verdict, verdictOf } from "./verdicts";

type Tone = "quiet" | "warning" | "error";

type TurnChanges = Extract<Event, { event: "turn_changes" }>;

type Body =
  | { kind: "prompt"; replyId?: string; content: Content[]; joined: boolean }
  | { kind: "text" | "thought"; messageId?: string; text: string }
  | { kind: "media"; content: Content }
  | {
      kind: "tool";
      call: ToolCall;
      steps: Item[];
      /**
       * The request that the user was shown. It is kept because the call's result replaces the plan
       * or the diff that it had.
       */
      request?: Request;
      verdict?: Verdict;
      abandoned?: boolean;
    }
  | { kind: "note"; tone: Tone; text: string }
  | { kind: "recap"; text: string }
  | ({ kind: "changes" } & TurnChanges);

export type Item = Body & {
  /** The id is the same after a reload, so a scroll position can name it. */
  id: string;
  /** The `replyId` of the prompt that began the item's turn. */
  turn: string;
};
export type ItemOf<K extends Item["kind"]> = Item & { kind: K };

/**
 * Whether canopy itself wrote this prompt to make the agent go on, as after a budget was raised.
 * The daemon's `continuation_id` makes these ids.
 */
function isContinuation(replyId: string | undefined): boolean {
  return /^continue-\d+$/.test(replyId ?? "");
}

export class Transcript {
  readonly items: Item[] = [];
  #turn: string;
  #count = 0;
  #turnStart = 0;
  /**
   * The path to each tool call: its index among the items, then among the steps of each subagent
   * that it is nested in.
   */
  #tools = new Map<string, number[]>();
  #requests = new Map<string, Request>();

  /**
   * Items that come before the first turn get ids that begin with `name`, so each page of history
   * needs a different one.
   */
  constructor(name: string) {
    this.#turn = name;
  }

  add(event: Event): void {
    switch (event.event) {
      case "turn_started": {
        const { replyId, content } = event;
        if (replyId) {
          this.#turn = replyId;
          this.#count = 0;
        }
        this.#turnStart = this.items.length;
        if (content) return this.#push({ kind: "prompt", replyId, content, joined: false });
        return this.#note("quiet", "The agent went on by itself");
      }
      case "update":
        return this.#update(event.update);
      case "retracted":
        return this.#retract(event.messageId, event.keep);
      case "request":
        return this.#asked(event);
      case "answered":
        return this.#answered(event.requestId, event.optionId, event.by);
      case "turn_ended": {
        const description = STOP_DESCRIPTIONS[event.stopReason];
        if (!description) return;
        this.#abandonTools();
        if (event.stopReason === "cancelled")
          return this.#note("quiet", "Cancelled", event.message);
        const tone = event.stopReason === "error" ? "error" : "warning";
        return this.#note(tone, capitalised(description), event.message);
      }
      case "agent":
        if (event.state === "parked") this.#note("error", "The agent is parked", event.reason);
        if (event.state === "backoff") this.#note("warning", "Restarting the agent", event.reason);
        if (event.state === "stopped") {
          this.#note("quiet", "Stopped", event.reason?.replace(/^it was stopped$/, ""));
        }
        return;
      case "notice":
        return this.#note(event.severity === "info" ? "quiet" : event.severity, event.message);
      case "recap":
        return this.#push({ kind: "recap", text: event.text });
      case "turn_changes":
        return this.#changes(event);
    }
  }

  /** Puts a turn's changes at the end of that turn. The next turn may have begun before they came. */
  #changes(changes: TurnChanges): void {
    const turn = changes.replyId ?? this.#turn;
    if (turn === this.#turn) return this.#push({ kind: "changes", ...changes });
    const place = this.items.findLastIndex((item) => item.turn === turn) + 1;
    const id = `${this.#turn}/${this.#count++}`;
    this.items.splice(place, 0, { kind: "changes", ...changes, id, turn });
    if (place <= this.#turnStart) this.#turnStart++;
    for (const [toolCallId, [top = 0, ...steps]] of this.#tools) {
      if (top >= place) this.#tools.set(toolCallId, [top + 1, ...steps]);
    }
  }

  #update(update: Update): void {
    switch (update.sessionUpdate) {
      case "user_message_chunk": {
        const { content, messageId: replyId } = update;
        const last = this.items.at(-1);
        if (update._meta?.parentToolCallId) return;
        if (isContinuation(replyId)) {
          return this.#note("quiet", "The agent was told", textOf([content]));
        }
        if (last?.kind !== "prompt" || !last.joined || last.replyId !== replyId) {
          return this.#push({ kind: "prompt", replyId, content: [content], joined: true });
        }
        return void this.items.splice(-1, 1, { ...last, content: [...last.content, content] });
      }
      case "agent_message_chunk":
        return this.#stream("text", update);
      case "agent_thought_chunk":
        return this.#stream("thought", update);
      case "tool_call":
      case "tool_call_update":
        return this.#tool(update, update.sessionUpdate === "tool_call");
    }
  }

  #stream(kind: "text" | "thought", { content, messageId, _meta }: Chunk): void {
    const list = this.#listAt(this.#placeOfParent(_meta?.parentToolCallId));
    const last = list.at(-1);
    if (content.type !== "text") this.#push({ kind: "media", content }, list);
    else if (last?.kind === kind && last.messageId === messageId) {
      list[list.length - 1] = { ...last, text: last.text + content.text };
    } else if (content.text) this.#push({ kind, messageId, text: content.text }, list);
  }

  #tool(call: ToolCall, isNew: boolean): void {
    if (!isNew && this.#tools.has(call.toolCallId)) {
      const changed = Object.entries(call).filter(([, value]) => value !== null);
      const change = Object.fromEntries(changed);
      return this.#change(call.toolCallId, (tool) => ({ call: { ...tool.call, ...change } }));
    }
    const parent = this.#placeOfParent(call._meta?.parentToolCallId);
    const list = this.#listAt(parent);
    this.#tools.set(call.toolCallId, [...parent, list.length]);
    this.#push({ kind: "tool", call, steps: [] }, list);
  }

  /**
   * Cuts a message back to its first `keep` characters. An item that loses all its text stays in
   * the list, since the paths in `#tools` must not change.
   */
  #retract(messageId: string, keep: number): void {
    for (let place = this.#turnStart; place < this.items.length; place++) {
      const item = this.items[place];
      if (item?.kind !== "text" || item.messageId !== messageId) continue;
      const kept = Array.from(item.text).slice(0, keep);
      this.items[place] = { ...item, text: kept.join("") };
      keep -= kept.length;
    }
  }

  #asked(request: Request): void {
    this.#requests.set(request.requestId, request);
    const { toolCallId } = request.toolCall;
    if (this.#tools.has(toolCallId)) this.#change(toolCallId, () => ({ request }));
  }

  #answered(requestId: string, optionId?: string, by?: Answerer): void {
    const request = this.#requests.get(requestId);
    this.#requests.delete(requestId);
    const verdict = request && verdictOf(request, optionId, by);
    if (request?.kind === "budget") return this.#note("quiet", describeBudget(request, verdict));
    if (!verdict) return;
    const { toolCallId, title } = request.toolCall;
    if (this.#tools.has(toolCallId)) this.#change(toolCallId, () => ({ verdict }));
    else this.#note("quiet", verdict.text, title);
  }

  /**
   * Marks the turn's unfinished tools as abandoned, since a turn that was cut off sends no results.
   */
  #abandonTools(): void {
    for (const [id, [top = 0]] of this.#tools) {
      if (top >= this.#turnStart) this.#change(id, () => ({ abandoned: true }));
    }
  }

  /**
   * Returns the path to the call that started a subagent. A subagent can outlive its turn, so if
   * that call is in a page that is not loaded, this adds a placeholder for it.
   */
  #placeOfParent(id: string | undefined): number[] {
    if (id === undefined) return [];
    if (!this.#tools.has(id)) {
      this.#tool({ toolCallId: id, title: "Subagent", kind: "think", status: "completed" }, true);
    }
    return this.#tools.get(id) ?? [];
  }

  /**
   * Returns the list at `place`, ready to be changed: each item on the path to it has been copied.
   */
  #listAt(place: number[]): Item[] {
    return place.reduce((list, index) => {
      const tool = list[index] as ItemOf<"tool">;
      const steps = [...tool.steps];
      list[index] = { ...tool, steps };
      return steps;
    }, this.items);
  }

  #change(id: string, change: (tool: ItemOf<"tool">) => Partial<ItemOf<"tool">>): void {
    const place = this.#tools.get(id) ?? [];
    const list = this.#listAt(place.slice(0, -1));
    const index = place.at(-1) ?? 0;
    const tool = list[index] as ItemOf<"tool">;
    list[index] = { ...tool, ...change(tool) };
  }

  #note(tone: Tone, text: string, detail?: string): void {
    this.#push({ kind: "note", tone, text: detail ? `${text}: ${detail}` : text });
  }

  #push(body: Body, list = this.items): void {
    list.push({ ...body, id: `${this.#turn}/${this.#count++}`, turn: this.#turn });
  }
}
