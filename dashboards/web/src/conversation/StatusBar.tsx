import { GitBranch, GitMerge, ListTodo, Server } from "lucide-react";
import type { ReactNode } from "react";
import { Tally } from "../content/Diff";
import { useDaemon } from "../state/daemon";
import { openDialog } from "../state/navigation";
import { FullCost } from "../ui/Cost";
import { counted } from "../ui/format";
import { Meter, Spinner } from "../ui/parts";
import type { Row } from "../wire/types";
import { useFollower, useView } from "./follower";

function activityOf({ state, retrying }: Row): string | undefined {
  if (state !== "working" && state !== "background") return undefined;
  if (retrying) return "Retrying";
  return state === "working" ? "Working" : "Background";
}

export function StatusBar({ row }: { row?: Row }): ReactNode {
  const key = useFollower().key;
  const status = useView((view) => view.status);
  const tasks = useView((view) => view.tasks.length);
  const offline = useDaemon((daemon) => daemon.connection === "offline");
  const stale = useView(
    ({ freshness }) => freshness === "stale" || (offline && freshness !== "live"),
  );
  const activity = row && activityOf(row);
  const tokens = status && `${status.contextUsed.toLocaleString()} tokens of context are in use`;
  return (
    <div className="status-bar">
      {status?.remoteHost && (
        <span>
          <Server /> {status.remoteHost}
        </span>
      )}
      {status?.branch && (
        <button
          type="button"
          title="Show the changes"
          onClick={() => openDialog({ kind: "changes", key })}
        >
          <GitBranch /> <span className="clipped">{status.branch}</span>
          {row?.changes && <Tally {...row.changes} />}
        </button>
      )}
      {(row?.worktreeBranch ?? row?.openedIn) && (
        <button type="button" className="whole" onClick={() => openDialog({ kind: "merge", key })}>
          <GitMerge /> Merge
        </button>
      )}
      {tasks > 0 && (
        <button
          type="button"
          title="Show the background tasks"
          onClick={() => openDialog({ kind: "tasks", key })}
        >
          <ListTodo /> <span className="clipped">{counted(tasks, "task")}</span>
        </button>
      )}
      <output className="activity">
        {(stale || activity) && <Spinner />}
        <span className="clipped">{stale ? "Reconnecting" : activity}</span>
      </output>
      {status && status.contextLevel !== "unknown" && (
        <span title={tokens}>
          <Meter percent={status.contextPct} level={status.contextLevel} />
          {status.contextPct}%<span className="context-label"> context</span>
        </span>
      )}
      {row && <FullCost row={row} />}
    </div>
  );
}
