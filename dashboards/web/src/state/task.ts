import { useState } from "react";
import { messageOf } from "./toasts";

interface Task {
  busy: boolean;
  problem?: string;
  run(work: () => Promise<unknown>): void;
}

/** Tracks an action's progress and failure, so that the component that started it can show them. */
export function useTask(): Task {
  const [state, setState] = useState<Omit<Task, "run">>({ busy: false });
  const run = (work: () => Promise<unknown>): void => {
    if (state.busy) return;
    setState({ busy: true });
    work().then(
      () => setState({ busy: false }),
      (error: unknown) => setState({ busy: false, problem: messageOf(error) }),
    );
  };
  return { ...state, run };
}
