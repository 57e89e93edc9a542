// How the daemon is doing: a waiting upgrade, what is parked, memory, and the supervision tree.

import { type ReactNode, useState } from "react";
import { control, useDaemon } from "../state/daemon";
import { showSession } from "../state/navigation";
import { useQuery } from "../state/query";
import { useTask } from "../state/task";
import { guardClicks } from "../ui/clickGuard";
import { bytes, counted } from "../ui/format";
import { Loaded, Message, Meter, Problem, Spinner } from "../ui/parts";
import type { TreeNode, Usages } from "../wire/types";

const LIVE = { everyMs: 1500 };

export function Operations(): ReactNode {
  const tree = useQuery("tree", {}, LIVE);
  const usage = useQuery("resource_usage", {}, LIVE);
  const titleOf = useTitles();
  const parked = tree.data?.children.flatMap((child) => parkedIn(child, [])) ?? [];
  // The daemon accepts a restart even if the child fails again at once. So remember the tree from
  // before, and report a failure if a later tree still has the child parked.
  const [restarted, setRestarted] = useState<{ path: string; treeBefore?: TreeNode }>();
  const restart = async (path: string[]): Promise<void> => {
    setRestarted(undefined);
    await control.call("restart_child", { path });
    setRestarted({ path: path.join("/"), treeBefore: tree.data });
    tree.reload();
  };
  const failedAgain = restarted?.treeBefore === tree.data ? undefined : restarted?.path;
  return (
    <>
      <Upgrade />
      {parked.length > 0 && (
        <section>
          <h3>Parked</h3>
          {parked.map(({ node, path }) => (
            <div key={path.join("/")} className="card trouble">
              <div>
                <strong>{path.map(titleOf).join(" › ")}</strong>
                <p className="plain">
                  <Message text={node.reason ?? ""} />
                </p>
              </div>
              <Action label="Restart" run={() => restart(path)} />
              <Problem>
                {failedAgain === path.join("/") && "It was restarted, and has failed again."}
              </Problem>
            </div>
          ))}
        </section>
      )}
      <section>
        <h3>Memory</h3>
        <Loaded query={usage}>{(usages) => <Memory {...usages} />}</Loaded>
      </section>
      <section>
        <h3>Supervision tree</h3>
        <Loaded query={tree}>
          {(root) => (
            <ul className="tree card">
              <Branch node={root} titleOf={titleOf} />
            </ul>
          )}
        </Loaded>
      </section>
    </>
  );
}

/**
 * Returns a function that gives a session's title for its key, and leaves other names as they are.
 */
function useTitles(): (name: string) => string {
  const rows = useDaemon((daemon) => daemon.rows);
  const titles = new Map(rows?.map((row) => [row.key, row.title]));
  return (name) => titles.get(name) ?? name;
}

function parkedIn(node: TreeNode, above: string[]): { node: TreeNode; path: string[] }[] {
  const path = [...above, node.name];
  const below = node.children.flatMap((child) => parkedIn(child, path));
  return node.state === "parked" && below.length === 0 ? [{ node, path }] : below;
}

function Action({ label, run }: { label: string; run(): Promise<unknown> }): ReactNode {
  const task = useTask();
  return (
    <>
      <button ref={guardClicks} type="button" className="button" onClick={() => task.run(run)}>
        {task.busy && <Spinner />} {label}
      </button>
      <Problem>{task.problem}</Problem>
    </>
  );
}

function Upgrade(): ReactNode {
  const upgrade = useDaemon((daemon) => daemon.upgrade);
  if (!upgrade) return null;
  const { runningBuild, pendingBuild, heldBy, refused } = upgrade;
  return (
    <section>
      <h3>Version</h3>
      <div className="card">
        <div>
          <strong>{pendingBuild ? "An upgrade is waiting" : "No upgrade is waiting"}</strong>
          <p>
            <code>{runningBuild}</code>
            {pendingBuild && <code> → {pendingBuild}</code>}
          </p>
          {pendingBuild && <p>Running turns go on through a restart.</p>}
          {heldBy.length > 0 && (
            <ul aria-label="Held by">
              {heldBy.map(({ key, title, reason }) => (
                <li key={key}>
                  Held by{" "}
                  <button type="button" className="link" onClick={() => showSession(key, true)}>
                    {title}
                  </button>
                  : {reason}
                </li>
              ))}
            </ul>
          )}
        </div>
        {pendingBuild && <Action label="Restart now" run={() => control.call("restart_now")} />}
        <Problem>{refused}</Problem>
      </div>
    </section>
  );
}

function Memory({ daemon, sessions }: Usages): ReactNode {
  const titleOf = useTitles();
  const users = Object.entries({ Daemon: daemon, ...sessions });
  const most = Math.max(...users.map(([, usage]) => usage.memoryBytes));
  return (
    <table className="card memory">
      <thead className="unseen">
        <tr>
          <th>Session</th>
          <th>Share</th>
          <th>Memory</th>
          <th>CPU</th>
        </tr>
      </thead>
      <tbody>
        {users.map(([key, { memoryBytes, cpuPercent }]) => (
          <tr key={key}>
            <td className="clipped">{titleOf(key)}</td>
            <td>
              <Meter percent={(100 * memoryBytes) / most} level="ok" />
            </td>
            <td>{bytes(memoryBytes)}</td>
            <td>{cpuPercent}% CPU</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Branch({ node, titleOf }: { node: TreeNode; titleOf(name: string): string }): ReactNode {
  const { name, kind, state, restarts, children } = node;
  return (
    <li>
      <div className="node" data-state={state}>
        <span className="clipped">{titleOf(name)}</span>
        {kind !== name && <small>{kind.replaceAll("_", " ")}</small>}
        {restarts > 0 && <small className="restarts">{counted(restarts, "restart")}</small>}
        <small className="node-state">{state}</small>
      </div>
      {children.length > 0 && (
        <ul>
          {children.map((child) => (
            <Branch key={child.name} node={child} titleOf={titleOf} />
          ))}
        </ul>
      )}
    </li>
  );
}
