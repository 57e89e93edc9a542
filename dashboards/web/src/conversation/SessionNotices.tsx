import type { ReactNode } from "react";
import { MergeNotices } from "../changes/MergeNotices";
import { control } from "../state/daemon";
import { cancelTurn } from "../state/withdrawals";
import { Banner, type BannerProps } from "../ui/Banner";
import { clockTime } from "../ui/format";
import { Message } from "../ui/parts";
import { fullWait } from "../ui/waiting";
import type { Row } from "../wire/types";

interface Notice extends BannerProps {
  text: string;
}

function noticeOf(row: Row): Notice | undefined {
  const { key, waiting, limitResetsAt, retryAt, continuesAtReset } = row;
  const restart = (): Promise<unknown> => control.call("restart_session", { key });
  const toggleContinuing = (): Promise<unknown> =>
    control.call("continue_at_reset", { key, cancel: continuesAtReset });
  if (row.offline) {
    const held = row.via === "relay" ? " Prompts and answers wait until it is back." : "";
    return { tone: "warning", text: `Its machine, ${row.machine}, is offline.${held}` };
  }
  if (row.state === "error" && row.reason) {
    return { tone: "error", text: row.reason, action: ["Restart", restart] };
  }
  if (waiting && key) {
    return {
      tone: "quiet",
      text: fullWait(waiting),
      action: ["Leave the line", () => cancelTurn(key)],
    };
  }
  if (limitResetsAt) {
    const time = clockTime(limitResetsAt);
    return {
      tone: "warning",
      text: continuesAtReset
        ? `This session continues by itself at ${time}.`
        : `The limit resets at ${time}.`,
      action: [continuesAtReset ? "Don't continue" : "Continue then", toggleContinuing],
    };
  }
  // Check the state too, since `retryAt` stays set until a later turn has ended.
  if (retryAt && row.state !== "working" && row.state !== "asking") {
    const next = continuesAtReset ? ` This session tries again at ${clockTime(retryAt)}.` : "";
    return {
      tone: "warning",
      text: `The model's service is down or overloaded.${next}`,
      action: [continuesAtReset ? "Stop trying" : "Keep trying", toggleContinuing],
    };
  }
  if (row.stalled) {
    const text = "The agent has been silent for a long time.";
    return { tone: "warning", text, action: ["Restart", restart] };
  }
  return undefined;
}

/** The banners that say what is wrong or unusual about a session, each with at most one action. */
export function SessionNotices({ row }: { row: Row }): ReactNode {
  const notice = noticeOf(row);
  return (
    <>
      {notice && (
        <Banner {...notice}>
          <Message text={notice.text} />
        </Banner>
      )}
      <MergeNotices row={row} />
    </>
  );
}
