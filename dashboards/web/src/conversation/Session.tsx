// One session, in a pane or on the whole of a phone.

import { AppWindow, CircleAlert, CloudOff, FileDiff, MessageSquare } from "lucide-react";
import { type ComponentProps, type ReactNode, useEffect } from "react";
import { RedoOffer } from "../changes/RedoOffer";
import { Composer } from "../composer/Composer";
import { Queue } from "../composer/Queue";
import { Page, togglePlain, usePlain } from "../extension/Page";
import { Requests } from "../requests/Requests";
import { SessionMenu } from "../shell/SessionMenu";
import { useAgents } from "../state/agents";
import { useDaemon, useOpenRow } from "../state/daemon";
import { expandShortKey, openDialog } from "../state/navigation";
import { usePlaceOf } from "../state/places";
import { useRow } from "../state/query";
import { offeredViews, usePaneView, viewsOf } from "../state/views";
import { TerminalView } from "../terminal/TerminalView";
import { Dot } from "../ui/Dot";
import { baseName, sentence } from "../ui/format";
import { Blank, IconButton, Skeleton } from "../ui/parts";
import { useView } from "./follower";
import { Following } from "./Following";
import { Plan } from "./Plan";
import { SessionNotices } from "./SessionNotices";
import { StatusBar } from "./StatusBar";
import { Timeline } from "./Timeline";
import { ViewSwitch } from "./ViewSwitch";

interface Props {
  sessionKey: string;
  /**
   * The pane's index. A browser resets the scroll position of an element that it moves, so the
   * history is mounted again when this changes, which restores the position.
   */
  place?: number;
  before?: ReactNode;
  after?: ReactNode;
  header?: ComponentProps<"header">;
}

export function Session(props: Props): ReactNode {
  return (
    <Following sessionKey={props.sessionKey}>
      <SessionContent {...props} />
    </Following>
  );
}

function SessionContent({ sessionKey: key, place, before, after, header }: Props): ReactNode {
  const open = useOpenRow(key);
  const knownTitle = useView((view) => view.title);
  const cwd = useView((view) => view.cwd);
  const row = useRow(key, { version: knownTitle }).data;
  const fullKey = row?.key;
  useEffect(() => {
    if (fullKey !== key && fullKey?.startsWith(key)) expandShortKey(key, fullKey);
  }, [key, fullKey]);
  const placeOf = usePlaceOf();
  const refusal = useView((view) => view.refusal);
  const title = row?.title ?? knownTitle;
  const isPlain = usePlain(({ keys }) => keys.includes(key));
  // The agent's own page exists only while the agent runs. Otherwise the composer is shown, and a
  // prompt from it starts the agent.
  const hasPage = open?.page && open.running;
  const chosenView = usePaneView(key);
  const views = viewsOf(row, useAgents().agents);
  useEffect(() => void offeredViews.set(key, views));
  const paneView = views.includes(chosenView) ? chosenView : "conversation";
  return (
    <>
      <header className="session-head" {...header}>
        {before}
        <Dot row={open} />
        <div className="session-name">
          <h2 title={title}>{title || "Session"}</h2>
          <span title={cwd}>{row ? placeOf(row) : baseName(cwd)}</span>
        </div>
        {views.length > 1 && !refusal && (
          <ViewSwitch sessionKey={key} offered={views} shown={paneView} />
        )}
        {hasPage && paneView === "conversation" && (
          <IconButton
            icon={isPlain ? AppWindow : MessageSquare}
            label={isPlain ? "Show the extension's page" : "Show canopy's view"}
            onClick={() => togglePlain(key)}
          />
        )}
        <IconButton
          className="roomy"
          icon={FileDiff}
          label="Changes"
          onClick={() => openDialog({ kind: "changes", key })}
        />
        <SessionMenu sessionKey={key} views={views} />
        {after}
      </header>
      {refusal ? (
        <Blank icon={CircleAlert} title="This session cannot be opened">
          <p>{sentence(refusal)}</p>
        </Blank>
      ) : paneView !== "conversation" ? (
        <>
          <TerminalView key={paneView} sessionKey={key} isShell={paneView === "shell"} />
          {/* Claude's terminal shows its own requests, but a shell would hide them. */}
          {paneView === "shell" && (
            <div className="dock">
              <Requests />
            </div>
          )}
        </>
      ) : hasPage && !isPlain ? (
        <>
          <Page key={open.pid} sessionKey={key} />
          <div className="dock">
            <SessionNotices row={open} />
            <Requests onlyForms />
            <Queue />
            <StatusBar row={row} />
          </div>
        </>
      ) : (
        <>
          <History key={place} />
          <div className="dock">
            {row && <SessionNotices row={row} />}
            <RedoOffer />
            <Plan />
            <Requests />
            <Queue />
            <Composer inTerminal={row?.inTerminal ?? false} />
            <StatusBar row={row} />
          </div>
        </>
      )}
    </>
  );
}

function History(): ReactNode {
  const loading = useView((view) => view.freshness === "loading");
  const empty = useView((view) => view.items.length === 0 && view.older === "none");
  const folder = useView((view) => baseName(view.cwd));
  const offline = useDaemon((daemon) => daemon.connection === "offline");
  if (loading && offline) {
    return (
      <Blank icon={CloudOff} title="canopy cannot be reached">
        <p>The conversation appears once it is back.</p>
      </Blank>
    );
  }
  if (loading) {
    return (
      <div className="timeline">
        <Skeleton lines={5} />
      </div>
    );
  }
  if (!empty) return <Timeline />;
  return (
    <Blank icon={MessageSquare} title={`What shall we do in ${folder}?`}>
      <p>
        <kbd>/</kbd> lists commands, and <kbd>@</kbd> names a file.
      </p>
    </Blank>
  );
}
