// What a session's agent runs in the background: commands, subagents and timers.

import { ListTodo } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { control } from "../state/daemon";
import { useQuery } from "../state/query";
import { useTask } from "../state/task";
import { toast } from "../state/toasts";
import { guardClicks } from "../ui/clickGuard";
import { Modal } from "../ui/Modal";
import { Blank, FoldHead, Loaded, Problem } from "../ui/parts";
import type { BackgroundTask } from "../wire/types";

const EVERY_SECOND = { everyMs: 1000 };

export function BackgroundTasks(props: { session: string; onClose(): void }): ReactNode {
  const { session, onClose } = props;
  const listed = useQuery("list_tasks", { key: session }, EVERY_SECOND);
  return (
    <Modal title="Background tasks" shape="large" onClose={onClose}>
      <div className="modal-body" tabIndex={0} data-first>
        <Loaded query={listed}>
          {({ tasks }) =>
            tasks.length === 0 ? (
              <Blank icon={ListTodo} title="Nothing runs in the background">
                <p>Servers, subagents and timers that the agent starts are listed here.</p>
              </Blank>
            ) : (
              tasks.map((task) => (
                <Task
                  key={task.id}
                  {...{ session, task }}
                  isAlone={tasks.length === 1}
                  onStopped={listed.reload}
                />
              ))
            )
          }
        </Loaded>
      </div>
    </Modal>
  );
}

interface TaskProps {
  session: string;
  task: BackgroundTask;
  isAlone: boolean;
  onStopped(): void;
}

function Task({ session, task, isAlone, onStopped }: TaskProps): ReactNode {
  const [open, setOpen] = useState(isAlone);
  const stopping = useTask();
  const stop = async (): Promise<void> => {
    const { askedAgent } = await control.call("stop_task", { key: session, taskId: task.id });
    if (askedAgent) toast("Only the agent can stop that task, so it was asked to");
    onStopped();
  };
  return (
    <section className="background-task" aria-label={task.description}>
      <div className="fold tool">
        <FoldHead open={open} onClick={() => setOpen(!open)}>
          <span className="tool-title clipped">{task.description}</span>
          <small>{task.kind}</small>
        </FoldHead>
        {open && <Output session={session} taskId={task.id} />}
        <Problem>{stopping.problem}</Problem>
      </div>
      <button
        ref={guardClicks}
        type="button"
        className="button"
        disabled={stopping.busy}
        onClick={() => stopping.run(stop)}
      >
        Stop
      </button>
    </section>
  );
}

/** Shows a task's output, and keeps its end in view unless the reader has scrolled up. */
function Output({ session, taskId }: { session: string; taskId: string }): ReactNode {
  const read = useQuery("read_task_output", { key: session, taskId }, EVERY_SECOND);
  const box = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (isAtEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  });
  return (
    <div className="fold-body">
      <Loaded query={read}>
        {({ output, truncated }) => (
          <pre
            ref={box}
            className="output"
            tabIndex={0}
            onScroll={({ currentTarget: it }) =>
              (isAtEnd.current = it.scrollHeight - it.scrollTop - it.clientHeight < 8)
            }
          >
            {truncated && "…\n"}
            {output || "The task has printed nothing yet."}
          </pre>
        )}
      </Loaded>
    </div>
  );
}
