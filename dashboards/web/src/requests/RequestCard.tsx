// A permission, a question, a plan or a budget that waits for an answer.

import { ListChecks, MessageCircleQuestion, ShieldQuestion, Wallet } from "lucide-react";
import { type KeyboardEvent, type ReactNode, useEffect, useRef, useState } from "react";
import { Exact } from "../content/Code";
import { ToolInput, ToolOutput } from "../content/ToolOutput";
import { type Answer, answerName, answersOf, sendAnswer } from "../state/answers";
import { useOpenRow } from "../state/daemon";
import { useFields } from "../state/inputs";
import { focusPane } from "../state/layout";
import { clearTarget, showTerminal, useNavigation } from "../state/navigation";
import { useTask } from "../state/task";
import { hasTerminals } from "../state/views";
import { guardClicks } from "../ui/clickGuard";
import { GrowingTextarea } from "../ui/GrowingTextarea";
import { isSubmit } from "../ui/keys";
import { ESTIMATE } from "../ui/money";
import { ErrorBoundary, Problem } from "../ui/parts";
import type { OptionKind, Request, RequestOption } from "../wire/types";
import { Questions } from "./Questions";

const HEADS = {
  permission: { Icon: ShieldQuestion, title: "Permission", noteLabel: "Add a note; Enter denies" },
  question: { Icon: MessageCircleQuestion, title: "Question", noteLabel: undefined },
  plan: { Icon: ListChecks, title: "Plan", noteLabel: "What should change? (optional)" },
  budget: { Icon: Wallet, title: "Budget reached", noteLabel: undefined },
};

interface Props {
  session: string;
  request: Request;
  /** Whether the daemon is connected. If it is not, the request may have been answered already. */
  live: boolean;
}

export function RequestCard({ session, request, live }: Props): ReactNode {
  const { requestId, kind, toolCall, choices = [] } = request;
  const { Icon, title, noteLabel } = HEADS[kind];
  const [{ replies, note = "" }, change] = useFields<Answer>(answerName(session, requestId));
  const [body, setBody] = useState<HTMLElement | null>(null);
  const card = useRef<HTMLFieldSetElement>(null);
  const isLinked = useNavigation((navigation) => navigation.target?.requestId === requestId);
  const task = useTask();
  const row = useOpenRow(session);
  // Some dialogs of Claude's own interface can be denied from here, but allowed only there.
  const canAllow = request.options.some((option) => option.kind.startsWith("allow"));
  const offersTerminal = !canAllow && row?.inTerminal && hasTerminals(row);

  useEffect(() => {
    if (!isLinked || !live) return;
    // Wait a frame, since the pane that has just been shown first focuses its prompt box.
    const frame = requestAnimationFrame(() => {
      card.current?.focus();
      clearTarget();
    });
    return () => cancelAnimationFrame(frame);
  }, [isLinked, live]);

  const answer = (option: RequestOption): void => {
    if (card.current?.closest(".pane")) focusPane(session);
    task.run(() => sendAnswer(session, request, option));
  };
  const answers = answersOf(choices, replies);
  const complete = choices.every(({ question, optional }) => optional || answers[question]);
  const answerOnEnter = (effect: OptionKind, isReady: boolean) => (event: KeyboardEvent) => {
    if (!isSubmit(event)) return;
    event.preventDefault();
    const option = request.options.find((it) => it.kind === effect);
    if (option && isReady && live) answer(option);
  };
  // A request that defaults to no lists Deny first. Move it to its usual place at the end, or a tap
  // meant for Deny would land on Allow.
  const options = request.defaultToNo
    ? [...request.options.slice(1), ...request.options.slice(0, 1)]
    : request.options;
  const isMain = (option: RequestOption): boolean =>
    option.kind === (request.defaultToNo ? "reject_once" : "allow_once");
  const isLasting = (option: RequestOption): boolean =>
    kind === "permission" && option.kind.endsWith("always");
  const buttonFor = (option: RequestOption): ReactNode => (
    <button
      type="button"
      key={option.optionId}
      className={isMain(option) ? "button primary" : "button"}
      data-lasting={isLasting(option)}
      // Only the buttons are disabled while offline. A disabled text box would lose the focus, and
      // the rest of a note would be typed elsewhere.
      disabled={!live || (isMain(option) && !complete)}
      onClick={() => answer(option)}
    >
      <Exact text={option.name} />
    </button>
  );

  return (
    <fieldset
      ref={card}
      className="request"
      data-kind={kind}
      aria-label={`${title}: ${toolCall.title ?? request.toolName}`}
      tabIndex={-1}
      disabled={task.busy}
    >
      <p className="eyebrow" role="alert">
        <Icon /> {title}
        {kind === "permission" && <span className="clipped">{request.toolName}</span>}
      </p>
      <div ref={setBody} className="request-body" tabIndex={0}>
        <ErrorBoundary>
          {showsTitle(request) && (
            <p className="plain">
              <Exact text={toolCall.title ?? ""} />
            </p>
          )}
          {kind === "budget" && (
            <p className="aside">The work waits for your answer. Amounts are {ESTIMATE}.</p>
          )}
          {(kind === "permission" || (kind === "plan" && !toolCall.content)) && (
            <ToolInput call={toolCall} />
          )}
          {kind === "question" ? (
            <Questions
              request={request}
              replies={replies}
              onChange={(changed) => change({ replies: changed, isSent: false })}
              onKeyDown={answerOnEnter("allow_once", complete)}
            />
          ) : (
            <ToolOutput call={toolCall} session={session} exact />
          )}
        </ErrorBoundary>
      </div>
      {useOverflow(body) && <p className="overflow">There is more below: scroll to read it all.</p>}
      <Problem>{task.problem}</Problem>
      <div ref={guardClicks} className="request-options">
        {offersTerminal && (
          <button type="button" className="button" onClick={() => showTerminal(session)}>
            Show Claude's terminal
          </button>
        )}
        {options.filter((option) => !isLasting(option)).map(buttonFor)}
        {noteLabel && (
          <GrowingTextarea
            aria-label={noteLabel}
            placeholder={noteLabel}
            value={note}
            onChange={({ target }) =>
              change({ note: target.value, noteId: undefined, isSent: false })
            }
            onKeyDown={answerOnEnter("reject_once", note.trim() !== "")}
          />
        )}
        {options.filter(isLasting).map(buttonFor)}
      </div>
    </fieldset>
  );
}

/** Whether to show the title, which is left out if the rest of the card says the same. */
function showsTitle({ kind, toolName, toolCall }: Request): boolean {
  if (kind === "question") return toolName === "elicitation";
  if (kind === "budget") return true;
  if (kind === "plan") return !toolCall.content;
  const { command } = Object(toolCall.rawInput) as { command?: unknown };
  return !(typeof command === "string" && command.startsWith(toolCall.title?.slice(0, -1) ?? ""));
}

/**
 * Whether content is hidden below the box. Blank lines can push the worst of a command out of
 * sight, and phones show no scroll bar.
 */
function useOverflow(box: HTMLElement | null): boolean {
  const [overflows, setOverflows] = useState(false);
  useEffect(() => {
    if (!box) return;
    const look = (): void =>
      setOverflows(box.scrollHeight - box.scrollTop - box.clientHeight > (overflows ? 2 : 8));
    const observer = new ResizeObserver(look);
    [box, ...box.children].forEach((element) => observer.observe(element));
    box.addEventListener("scroll", look);
    return () => {
      observer.disconnect();
      box.removeEventListener("scroll", look);
    };
  }, [box, overflows]);
  return overflows;
}
