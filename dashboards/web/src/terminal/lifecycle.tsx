// Starts a terminal, stays attached while it runs, and says so when it does not.

import { Asterisk } from "lucide-react";
import { type ReactNode, useEffect, useState } from "react";
import { useStore } from "zustand";
import { useOpenRow } from "../state/daemon";
import { focusPane } from "../state/layout";
import { useTask } from "../state/task";
import { messageOf } from "../state/toasts";
import { Blank, Message, Problem, Spinner } from "../ui/parts";
import { callOnNewLink, isRefusal } from "../wire/link";
import type { TerminalConnection } from "./connection";

/** The exit status after SIGHUP, with which canopy ends the program in a terminal that it stops. */
const HUNG_UP = 129;

interface Props {
  connection: TerminalConnection;
}

/**
 * Attaches to Claude's terminal if it runs, and otherwise offers to open it. Opening it restarts
 * the agent, so that waits for a click.
 */
export function ClaudeLifecycle({ connection }: Props): ReactNode {
  const { key } = connection;
  const { phase, hasScreen, exitStatus, refusal } = useStore(connection.state);
  const row = useOpenRow(key);
  const pid = row?.inTerminal ? row.pid : undefined;
  const task = useTask();
  const [stopTasks, setStopTasks] = useState(false);
  // A new pid means that Claude was launched again, in a new terminal.
  useEffect(() => (pid === undefined ? undefined : connection.attach()), [connection, pid]);

  const open = async (): Promise<void> => {
    try {
      await callOnNewLink("open_terminal", { key, size: connection.size, stopTasks });
    } catch (error) {
      setStopTasks(isRefusal(error, "background_tasks"));
      if (!isRefusal(error, "busy")) throw error;
      throw new Error("this session is in a turn; wait for it to end, or cancel it");
    }
    setStopTasks(false);
    focusPane(key);
  };

  if (pid !== undefined && phase !== "ended") return <Progress connection={connection} />;
  const problem = task.problem ?? refusal;
  const label = hasScreen ? "Open it again" : "Open Claude's terminal";
  const opener = (
    <button
      type="button"
      className={`button ${stopTasks ? "danger" : "primary"}`}
      aria-busy={task.busy}
      onClick={() => task.run(open)}
    >
      {task.busy && <Spinner />} {stopTasks ? "Stop that work and open" : label}
    </button>
  );
  if (hasScreen) {
    return <Ended text={problem ?? endOf("Claude's terminal", exitStatus)}>{opener}</Ended>;
  }
  return (
    <Blank icon={Asterisk} title="Use Claude's own interface">
      <p>This restarts the agent in a terminal. The conversation is kept.</p>
      <Problem>{problem}</Problem>
      {opener}
    </Blank>
  );
}

/** Starts the session's shell unless it is running, and attaches to it. */
export function ShellLifecycle({ connection }: Props): ReactNode {
  const { phase, exitStatus, refusal } = useStore(connection.state);
  const [attempt, setAttempt] = useState(0);
  const [problem, setProblem] = useState<string>();

  useEffect(() => {
    const leaving = new AbortController();
    const { signal } = leaving;
    callOnNewLink("open_shell", { key: connection.key, size: connection.size }, { signal }).then(
      () => signal.aborted || signal.addEventListener("abort", connection.attach()),
      (error: unknown) => signal.aborted || setProblem(messageOf(error)),
    );
    return () => leaving.abort();
  }, [connection, attempt]);

  const openAgain = (): void => {
    setProblem(undefined);
    setAttempt(attempt + 1);
    focusPane(connection.key);
  };

  if (phase !== "ended" && !problem) return <Progress connection={connection} />;
  return (
    <Ended text={problem ?? refusal ?? endOf("The shell", exitStatus)}>
      <button type="button" className="button primary" onClick={openAgain}>
        Open it again
      </button>
    </Ended>
  );
}

function Progress({ connection }: Props): ReactNode {
  const { phase, hasScreen } = useStore(connection.state);
  if (phase === "live") return null;
  return (
    <output className="floater top">
      <Spinner /> {hasScreen ? "Reconnecting" : "Connecting"}
    </output>
  );
}

function Ended({ text, children }: { text: string; children: ReactNode }): ReactNode {
  return (
    <div className="banner" data-tone="quiet">
      <output>
        <Message text={text} />
      </output>
      {children}
    </div>
  );
}

function endOf(subject: string, exitStatus: number | undefined): string {
  if (exitStatus === HUNG_UP) return `${subject} was stopped.`;
  return exitStatus ? `${subject} has ended with status ${exitStatus}.` : `${subject} has ended.`;
}
