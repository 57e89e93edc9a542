import type { ReactNode } from "react";
import { useShallow } from "zustand/react/shallow";
import { useFollower, useView } from "../conversation/follower";
import { control } from "../state/daemon";
import { attempt } from "../state/toasts";
import { Choice } from "../ui/Choice";

/** The session's mode, model and effort. */
export function Options(): ReactNode {
  const { key } = useFollower();
  const [mode, modes, model, models, effort, efforts] = useView(
    useShallow((it) => [it.mode, it.modes, it.model, it.models, it.effort, it.efforts] as const),
  );
  return (
    <div className="options">
      <Choice
        label="Mode"
        value={mode}
        options={modes}
        onChange={(permissionMode) => attempt(control.call("set_mode", { key, permissionMode }))}
      />
      <Choice
        label="Model"
        value={model}
        options={models}
        onChange={(chosen) => attempt(control.call("set_model", { key, model: chosen }))}
      />
      <Choice
        label="Effort"
        value={effort}
        options={efforts}
        onChange={(chosen) => attempt(control.call("set_effort", { key, effort: chosen }))}
      />
    </div>
  );
}
