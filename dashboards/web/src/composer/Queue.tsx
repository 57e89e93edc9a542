// Prompts that wait, either in the daemon's queue or in this browser until the daemon takes them.

import { Check, Clock, CloudOff, CornerDownRight, Pencil, RotateCw, X, Zap } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";
import { useFollower, useView } from "../conversation/follower";
import { control, useDaemon } from "../state/daemon";
import { returnToDraft } from "../state/drafts";
import { readInput, useInput, useInputNames, writeInput } from "../state/inputs";
import { focusPane } from "../state/layout";
import { canTakeBack, retry, takeBack, useOutbox } from "../state/outbox";
import type { PendingPrompt } from "../state/pendingPrompts";
import { attempt } from "../state/toasts";
import { settleWithdrawals, withdraw } from "../state/withdrawals";
import { guardClicks } from "../ui/clickGuard";
import { counted, dayAndTime, sentence } from "../ui/format";
import { focusAtEnd, GrowingTextarea } from "../ui/GrowingTextarea";
import { isComposing, isSubmit } from "../ui/keys";
import { IconButton, Problem } from "../ui/parts";
import type { QueuedPrompt } from "../wire/types";
import { HeldPrompt } from "./HeldPrompt";

export function Queue(): ReactNode {
  const key = useFollower().key;
  const queue = useView((view) => view.queue);
  const hold = useView((view) => view.queueHeld);
  const paused = useView((view) => view.queuePaused) && queue.length > 0;
  const prompts = useOutbox((outbox) => outbox.prompts).filter(
    (pending) => pending.key === key && !queue.some(({ replyId }) => replyId === pending.replyId),
  );
  // An editor stays open after its prompt has left the queue, so that nothing typed is lost.
  const edited = useInputNames(`edit ${key} `).map((name) => name.slice(`edit ${key} `.length));
  const isLoading = useView((view) => view.freshness === "loading");
  const gone = isLoading ? [] : edited.filter((id) => !queue.some(({ replyId }) => replyId === id));
  /**
   * The prompt whose edit was begun in this pane. Only its editor takes the focus, and not one that
   * is restored from storage.
   */
  const [begun, setBegun] = useState<string>();
  const beginEdit = ({ replyId, text }: QueuedPrompt): void => {
    setBegun(replyId);
    writeInput(`edit ${key} ${replyId}`, text);
  };
  // Check on withdrawals whenever the queue changes. One that was sent just before the connection
  // dropped may take effect only after the reconnection.
  useEffect(() => attempt(settleWithdrawals(key)), [key, queue.length]);
  if (queue.length + prompts.length + gone.length === 0) return null;
  return (
    <div className="queue">
      {paused && (
        <div ref={guardClicks} className="banner" data-tone="quiet">
          <span>The queue is paused.</span>
          <button
            type="button"
            className="button small"
            onClick={() => attempt(control.call("resume_queue", { key }))}
          >
            Resume
          </button>
        </div>
      )}
      <HeldPrompt session={key} hold={hold} queue={queue} />
      <ol aria-label="Queue">
        {[...gone.map((replyId) => ({ replyId, text: "" })), ...queue].map((prompt) => {
          const { replyId } = prompt;
          return (
            <li key={replyId} ref={guardClicks}>
              {edited.includes(replyId) ? (
                <Editor
                  replyId={replyId}
                  isGone={gone.includes(replyId)}
                  takesFocus={replyId === begun}
                />
              ) : (
                <Waiting prompt={prompt} onEdit={() => beginEdit(prompt)} />
              )}
            </li>
          );
        })}
        {prompts.map((pending) => (
          <Unsent key={pending.replyId} pending={pending} />
        ))}
      </ol>
    </div>
  );
}

function Waiting({ prompt, onEdit }: { prompt: QueuedPrompt; onEdit(): void }): ReactNode {
  const key = useFollower().key;
  const turnRunning = useView((view) => view.turnRunning);
  // Remember the steer here, since no event comes until the agent takes the prompt at its next
  // step.
  const [joining, setJoining] = useState(false);
  const steer = async (): Promise<void> => {
    await control.call("steer_message", { key, replyId: prompt.replyId });
    // With no turn running there is none to join: steering only makes a scheduled prompt run now.
    setJoining(turnRunning);
  };
  const act = (action: () => Promise<void>) => () => {
    attempt(action());
    focusPane(key);
  };
  const text = <span className="clipped">{prompt.text.slice(0, 300) || "Attachments"}</span>;
  if (joining && turnRunning) {
    return (
      <>
        <Zap /> {text} <small>Joins the turn</small>
      </>
    );
  }
  return (
    <>
      {prompt.at ? <Clock /> : <CornerDownRight />}
      {text}
      <HeldUntil at={prompt.at} />
      {(turnRunning || prompt.at) && (
        <IconButton
          icon={Zap}
          label={prompt.at ? "Send now" : "Steer the running turn"}
          onClick={act(steer)}
        />
      )}
      {!prompt.textTruncated && <IconButton icon={Pencil} label="Edit" onClick={onEdit} />}
      <IconButton icon={X} label="Withdraw" onClick={act(() => withdraw(key, prompt))} />
    </>
  );
}

function HeldUntil({ at }: { at?: number }): ReactNode {
  return at && <small className="held-until">{sentence(dayAndTime(at))}</small>;
}

interface EditorProps {
  replyId: string;
  isGone: boolean;
  takesFocus: boolean;
}

function Editor({ replyId, isGone, takesFocus }: EditorProps): ReactNode {
  const key = useFollower().key;
  const name = `edit ${key} ${replyId}` as const;
  const text = useInput(name) ?? "";
  const close = (): void => {
    writeInput(name, undefined);
    focusPane(key);
  };
  const save = async (): Promise<void> => {
    if (isGone) returnToDraft(key, text);
    else await control.callWithRetry("edit_message", { key, replyId, text });
    // More may have been typed while a slow link held up the answer.
    if (readInput(name) === text) close();
  };
  return (
    <>
      <GrowingTextarea
        ref={takesFocus ? focusAtEnd : undefined}
        aria-label="Queued prompt"
        value={text}
        onChange={({ target }) => writeInput(name, target.value)}
        onKeyDown={(event) => {
          if (event.key === "Escape" && !isComposing(event)) close();
          if (!isSubmit(event)) return;
          event.preventDefault();
          attempt(save());
        }}
      />
      <IconButton icon={Check} label="Save" onClick={() => attempt(save())} />
      <IconButton icon={X} label="Leave it as it was" onClick={close} />
      {isGone && <Problem>It has left the queue. Saving puts this text in the prompt box.</Problem>}
    </>
  );
}

function Unsent({ pending }: { pending: PendingPrompt }): ReactNode {
  const offline = useDaemon((daemon) => daemon.connection !== "online");
  return (
    <li ref={guardClicks}>
      {offline ? <CloudOff /> : <CornerDownRight />}
      <span className="clipped">
        {pending.text.slice(0, 300) || counted(pending.pictures.length, "image")}
      </span>
      <HeldUntil at={pending.at} />
      {offline && !pending.refused && (
        <small>Sends when back online{pending.isOnlyInMemory && ", if this page stays open"}</small>
      )}
      {pending.refused && (
        <IconButton icon={RotateCw} label="Send again" onClick={() => attempt(retry(pending))} />
      )}
      {canTakeBack(pending) && (
        <IconButton
          icon={Pencil}
          label="Take back to edit"
          onClick={() => attempt(takeBack(pending))}
        />
      )}
      <Problem>{pending.refused}</Problem>
    </li>
  );
}
