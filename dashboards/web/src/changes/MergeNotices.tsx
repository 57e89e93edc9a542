// The state of a session's merge, and its conflicts: as remarks in a list, and as banners.

import type { ReactNode } from "react";
import { control } from "../state/daemon";
import { openDialog, showSession } from "../state/navigation";
import { toast } from "../state/toasts";
import { Banner, type BannerProps } from "../ui/Banner";
import { Message, Spinner } from "../ui/parts";
import type { MergeStatus, PullRequest, Row } from "../wire/types";
import { describeChecks, describeConflict, describeMerge, isUnderWay, toneOf } from "./mergeState";

export function MergeRemarks({ row: { merge, conflicts } }: { row: Row }): ReactNode {
  return (
    <>
      {merge && (
        <small className="remark clipped" data-tone={toneOf(merge)} title={merge.message}>
          {describeMerge(merge)}
        </small>
      )}
      {conflicts?.map(describeConflict).map((text, place) => (
        <small key={place} className="remark clipped" data-tone="warning" title={text}>
          {text}
        </small>
      ))}
    </>
  );
}

export function MergeNotices({ row: { key, merge, conflicts = [] } }: { row: Row }): ReactNode {
  const other = conflicts.length === 1 ? conflicts[0]?.key : undefined;
  return (
    <>
      {conflicts.length > 0 && (
        <Banner
          tone="warning"
          action={other ? ["Show it", () => showSession(other, true)] : undefined}
        >
          {conflicts.map(describeConflict).join("\n")}
        </Banner>
      )}
      {key && merge && <MergeBanner session={key} merge={merge} />}
    </>
  );
}

interface MergeBannerProps {
  session: string;
  merge: MergeStatus;
  /** Called before the banner's button opens a dialog. */
  onLeave?(): void;
}

export function MergeBanner(props: MergeBannerProps): ReactNode {
  const { into, message, pullRequest } = props.merge;
  // Put a leading branch name in backticks, or `Message` would capitalise it.
  const text = message.startsWith(`${into} `)
    ? `\`${into}\`${message.slice(into.length)}`
    : message;
  return (
    <Banner tone={toneOf(props.merge)} action={actionOf(props)}>
      {isUnderWay(props.merge) && <Spinner />}
      <Message text={text} />
      {pullRequest && <Checks pullRequest={pullRequest} />}
    </Banner>
  );
}

function actionOf({ session: key, merge, onLeave }: MergeBannerProps): BannerProps["action"] {
  const open = (kind: "merge" | "remove") => (): void => {
    onLeave?.();
    openDialog({ kind, key });
  };
  const sendFailures = async (): Promise<void> => {
    await control.call("send_failed_checks", { key });
    toast("The agent has been asked to fix the checks");
  };
  switch (merge.stage) {
    case "waiting":
    case "updating":
    case "checking":
    case "fixing":
      return ["Cancel the merge", () => control.call("cancel_merge", { key })];
    case "landed":
      return ["Remove the session", open("remove")];
    case "proposed":
      return merge.pullRequest?.failed.length ? ["Send to the agent", sendFailures] : undefined;
    case "failed":
      return ["Merge again", open("merge")];
    case "landing":
    case "cancelled":
      return undefined;
  }
}

function Checks({ pullRequest }: { pullRequest: PullRequest }): ReactNode {
  return (
    <span className="checks">
      <WebLink url={pullRequest.url} name="Pull request" />
      <span>{describeChecks(pullRequest)}</span>
      {pullRequest.failed.map((check, place) => (
        <WebLink key={place} {...check} />
      ))}
    </span>
  );
}

/** Links only to a web address, since `url` comes from the output of `gh`, which is not trusted. */
function WebLink({ url, name }: { url: string; name: string }): ReactNode {
  if (!/^https?:\/\//i.test(url)) return <span>{name}</span>;
  return (
    <a href={url} target="_blank" rel="noopener noreferrer">
      {name}
    </a>
  );
}
