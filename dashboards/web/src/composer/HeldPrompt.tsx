import type { ReactNode } from "react";
import { control, useOpenRow } from "../state/daemon";
import { showTerminal } from "../state/navigation";
import { hasTerminals } from "../state/views";
import { Banner } from "../ui/Banner";
import type { QueuedPrompt, QueueHold } from "../wire/types";

interface Props {
  session: string;
  hold?: QueueHold;
  queue: QueuedPrompt[];
}

/** Says why the next prompt is not being typed into Claude's terminal, and offers a way on. */
export function HeldPrompt({ session: key, hold, queue }: Props): ReactNode {
  const row = useOpenRow(key);
  const replyId = queue.find(({ at }) => !at)?.replyId;
  if (!hold || !replyId) return null;
  if (hold === "dialog") {
    return (
      <Banner
        tone="warning"
        action={hasTerminals(row) ? ["Show the dialog", () => showTerminal(key)] : undefined}
      >
        A prompt waits until the dialog in Claude's terminal is closed.
      </Banner>
    );
  }
  const sendAnyway = (): Promise<unknown> => control.call("steer_message", { key, replyId });
  return (
    <Banner tone="warning" action={["Send anyway", sendAnyway]}>
      A prompt waits, since Claude's terminal may hold a draft. Sending keeps the draft.
    </Banner>
  );
}
