// One item of a timeline.

import {
  Ban,
  Bot,
  Check,
  CircleAlert,
  Clock,
  Copy,
  FileText,
  GitFork,
  Globe,
  History,
  ListChecks,
  type LucideIcon,
  Pencil,
  Search,
  SquareTerminal,
  Trash2,
  TriangleAlert,
  Undo2,
  Wrench,
} from "lucide-react";
import { memo, type ReactNode, useState } from "react";
import { TurnSummary } from "../changes/TurnSummary";
import { Attachment } from "../content/Attachment";
import { Prose } from "../content/Prose";
import { ToolInput, ToolOutput } from "../content/ToolOutput";
import { Asked } from "../requests/Asked";
import { copy } from "../state/clipboard";
import { openDialog } from "../state/navigation";
import { attempt } from "../state/toasts";
import { baseName, counted } from "../ui/format";
import { ErrorBoundary, FoldHead, IconButton, Message, Spinner } from "../ui/parts";
import { textOf } from "../wire/content";
import type { ToolKind } from "../wire/types";
import { useFollower, useView } from "./follower";
import type { Item, ItemOf } from "./transcript";

export const TimelineItem = memo(function TimelineItem({ item }: { item: Item }): ReactNode {
  const isUndone = useView((view) => view.undone.includes(item.turn));
  // Hide a text item that the agent has retracted completely.
  if (item.kind === "text" && !item.text) return null;
  return (
    <div className="entry" data-kind={item.kind} data-undone={isUndone}>
      <ErrorBoundary>
        <Body item={item} />
      </ErrorBoundary>
      {isUndone && item.kind === "prompt" && !item.joined && (
        <p className="note undone">
          <Undo2 /> This turn was undone
        </p>
      )}
    </div>
  );
});

function Body({ item }: { item: Item }): ReactNode {
  const session = useFollower().key;
  switch (item.kind) {
    case "prompt":
      return <Prompt prompt={item} />;
    case "text":
      return <Prose text={item.text} session={session} />;
    case "thought":
      return (
        <Fold id={item.id} className="thought" summary="Thinking">
          <Prose text={item.text} session={session} />
        </Fold>
      );
    case "media":
      return <Attachment content={item.content} />;
    case "tool":
      return <Tool tool={item} />;
    case "note":
      return (
        <p className="note" data-tone={item.tone}>
          {item.tone !== "quiet" && <TriangleAlert />}
          <span>
            <Message text={item.text} />
          </span>
        </p>
      );
    case "changes":
      return <TurnSummary summary={item} />;
    case "recap":
      return (
        <div className="recap">
          <p className="eyebrow">
            <History /> Recap
          </p>
          <Prose text={item.text} session={session} />
        </div>
      );
  }
}

const LONGEST_PROMPT = 1500;

function Prompt({ prompt }: { prompt: ItemOf<"prompt"> }): ReactNode {
  const [whole, setWhole] = useState(false);
  const key = useFollower().key;
  const text = textOf(prompt.content);
  const isUndone = useView((view) => view.undone.includes(prompt.turn));
  const open = (kind: "fork" | "undo") => (): void =>
    openDialog({ kind, key, beforeReplyId: prompt.replyId });
  return (
    <div className="prompt">
      <div className="prompt-actions">
        <IconButton icon={Copy} label="Copy this prompt" onClick={() => attempt(copy(text))} />
        {!prompt.joined && (
          <IconButton icon={GitFork} label="Fork from here" onClick={open("fork")} />
        )}
        {!prompt.joined && !isUndone && (
          <IconButton icon={Undo2} label="Undo from here" onClick={open("undo")} />
        )}
      </div>
      <div className="bubble">
        <span className="unseen">You: </span>
        {whole ? text : text.slice(0, LONGEST_PROMPT)}
        {!whole && text.length > LONGEST_PROMPT && (
          <button type="button" className="more" onClick={() => setWhole(true)}>
            Show all
          </button>
        )}
        {prompt.content.map((content, place) => (
          <Attachment key={place} content={content} />
        ))}
      </div>
    </div>
  );
}

interface FoldProps {
  id: string;
  className: string;
  summary: ReactNode;
  startsOpen?: boolean;
  children: ReactNode;
}

function Fold({ id, className, summary, startsOpen = false, children }: FoldProps): ReactNode {
  const { folds } = useFollower();
  const [chosen, setChosen] = useState(folds.get(id));
  const open = chosen ?? startsOpen;
  const toggle = (): void => {
    folds.set(id, !open);
    setChosen(!open);
  };
  return (
    <div className={`fold ${className}`}>
      <FoldHead open={open} onClick={toggle}>
        {summary}
      </FoldHead>
      {open && <div className="fold-body">{children}</div>}
    </div>
  );
}

const TOOL_ICONS: Partial<Record<ToolKind, LucideIcon>> = {
  read: FileText,
  edit: Pencil,
  move: Pencil,
  delete: Trash2,
  search: Search,
  execute: SquareTerminal,
  think: Bot,
  fetch: Globe,
  switch_mode: ListChecks,
};

function Tool({ tool }: { tool: ItemOf<"tool"> }): ReactNode {
  const { call, steps, request, verdict } = tool;
  const key = useFollower().key;
  const isAsked = useView((view) =>
    view.requests.some((request) => request.toolCall.toolCallId === call.toolCallId),
  );
  const Icon = TOOL_ICONS[call.kind ?? "other"] ?? Wrench;
  const title = call.title ?? "Tool";
  const titleSaysAll = ["read", "edit", "think", "switch_mode"].includes(call.kind ?? "");
  const showsInput = call.kind === "execute" ? title.length > 40 : !titleSaysAll;
  const summary = (
    <>
      <Icon />
      <span className="tool-title" data-kind={call.kind}>
        {title}
      </span>
      {steps.length > 0 && <small>{counted(steps.length, "step")}</small>}
      {verdict && <small data-allowed={verdict.allowed}>{verdict.text}</small>}
      <Outcome tool={tool} isAsked={isAsked} />
    </>
  );
  const startsOpen =
    call.status === "failed"
      ? verdict?.allowed !== false
      : call.kind === "edit" && call.status === "completed";
  return (
    <Fold id={tool.id} className="tool" summary={summary} startsOpen={startsOpen}>
      {showsInput && request?.kind !== "question" && <ToolInput call={call} />}
      {request && <Asked request={request} result={call} session={key} />}
      {verdict?.by && (
        <p className="verdict">
          {verdict.text}. Decided {verdict.by}.
        </p>
      )}
      {steps.length > 0 && (
        <div className="steps">
          {steps.map((step) => (
            <TimelineItem key={step.id} item={step} />
          ))}
        </div>
      )}
      <ToolOutput call={call} session={key} />
      {call.locations?.slice(0, 20).map(({ path }, place) => (
        <button
          type="button"
          key={place}
          className="more"
          onClick={() => openDialog({ kind: "file", key, path })}
        >
          View {baseName(path)}
        </button>
      ))}
    </Fold>
  );
}

function Outcome({ tool, isAsked }: { tool: ItemOf<"tool">; isAsked: boolean }): ReactNode {
  const mark = (name: string, icon: ReactNode): ReactNode => (
    <span className="outcome" data-outcome={name} title={name}>
      {icon}
      <span className="unseen">{name}</span>
    </span>
  );
  if (tool.verdict?.allowed === false) return null;
  if (tool.call.status === "completed") return mark("done", <Check />);
  if (tool.call.status === "failed") return mark("failed", <CircleAlert />);
  if (tool.call.status === "unknown") return <small>result unknown</small>;
  if (tool.abandoned) return mark("cut off", <Ban />);
  return isAsked ? mark("waiting", <Clock />) : mark("running", <Spinner />);
}
