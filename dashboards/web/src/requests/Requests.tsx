// The requests of the session in a pane.

import { X } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";
import { goToBookmark } from "../state/bookmark";
import { useFollower, useView } from "../conversation/follower";
import { returnUnusedAnswers } from "../state/answers";
import { control } from "../state/daemon";
import { useInputNames } from "../state/inputs";
import { clearTarget, useNavigation } from "../state/navigation";
import { IconButton } from "../ui/parts";
import type { Request } from "../wire/types";
import { RequestCard } from "./RequestCard";

/**
 * The session's open requests. Below an agent's own page, `onlyForms` limits them to the forms of
 * MCP servers, since the page shows all the others itself.
 */
export function Requests({ onlyForms }: { onlyForms?: boolean }): ReactNode {
  const key = useFollower().key;
  const all = useView((view) => view.requests);
  const requests = onlyForms ? all.filter(({ toolName }) => toolName === "elicitation") : all;
  const live = useView((view) => view.freshness === "live");
  const answers = useInputNames(`answer ${key} `);
  useEffect(() => {
    if (!live || answers.length === 0) return;
    return withOpenRequests(key, (open) => returnUnusedAnswers(key, open));
  }, [key, live, all, answers]);
  return (
    <>
      <ClosedRequestNotice />
      {requests.length > 0 && (
        <div className="requests">
          {requests.map((request) => (
            <RequestCard key={request.requestId} session={key} request={request} live={live} />
          ))}
        </div>
      )}
    </>
  );
}

/**
 * Asks the daemon which requests are open, since this pane's state may lag behind that of the
 * inbox, a notification or another tab. Returns a function that cancels the callback.
 */
function withOpenRequests(key: string, onAnswer: (open: Request[]) => void): () => void {
  const asking = new AbortController();
  control.callWithRetry("pending_requests", { key }, asking.signal).then(
    ({ requests }) => asking.signal.aborted || onAnswer(requests),
    () => {},
  );
  return () => asking.abort();
}

/**
 * If a link leads to a request that has closed, this says so, and scrolls to where it was asked.
 */
function ClosedRequestNotice(): ReactNode {
  const { key, view } = useFollower();
  const live = useView(({ freshness }) => freshness === "live");
  const hasOthers = useView(({ requests }) => requests.length > 0);
  const linked = useNavigation(({ target }) =>
    target?.key === key ? target.requestId : undefined,
  );
  const [isShown, setIsShown] = useState(false);
  // A new link hides the notice about the previous one.
  if (linked && isShown) setIsShown(false);
  useEffect(() => {
    if (!linked || !live) return;
    return withOpenRequests(key, (open) => {
      if (open.some(({ requestId }) => requestId === linked)) return;
      const { items } = view.getState();
      const item = items.find((it) => it.kind === "tool" && it.request?.requestId === linked);
      if (item) goToBookmark(key, { itemId: item.id, offset: 0, turnsBack: 0 });
      clearTarget();
      setIsShown(true);
    });
  }, [key, view, linked, live]);
  if (!isShown) return null;
  return (
    <div className="banner" data-tone="warning">
      <output>
        The request that you came for is already closed.{hasOthers && " The one below is another."}
      </output>
      <IconButton icon={X} label="Dismiss" onClick={() => setIsShown(false)} />
    </div>
  );
}
