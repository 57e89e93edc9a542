import { type ReactNode, useLayoutEffect, useState } from "react";
import { flushSync } from "react-dom";
import { useTask } from "../state/task";
import { guardClicks } from "./clickGuard";
import { Modal } from "./Modal";
import { Problem, Spinner } from "./parts";

interface Props {
  title: string;
  shape?: "small" | "medium";
  action: string;
  dangerous?: boolean;
  /**
   * Whether the submit button ignores clicks just after it has moved. The default is `dangerous`.
   */
  guarded?: boolean;
  /** Whether the submit button is disabled. */
  disabled?: boolean;
  /** A progress message, shown while the form is being submitted. */
  progress?: string;
  /** If this returns a function, that runs once the dialog has closed, and may take the focus. */
  submit(
    fields: Record<string, string | undefined>,
    cancelled: AbortSignal,
  ): Promise<void | (() => void)>;
  onClose(): void;
  children: ReactNode;
}

/** A dialog that stays open, with all that was typed, until its action has worked. */
export function Form(props: Props): ReactNode {
  const { title, shape, action, dangerous, guarded = dangerous, disabled } = props;
  const { progress, submit, onClose, children } = props;
  const task = useTask();
  const [cancelling] = useState(() => new AbortController());
  useLayoutEffect(() => () => cancelling.abort(), [cancelling]);
  const send = async (form: HTMLFormElement): Promise<void> => {
    const filled = [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]);
    const afterwards = await submit(
      Object.fromEntries(filled.filter(([, value]) => value)),
      cancelling.signal,
    );
    if (cancelling.signal.aborted) return;
    flushSync(onClose);
    afterwards?.();
  };
  return (
    <Modal title={title} shape={shape} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          const form = event.currentTarget;
          task.run(() => send(form));
        }}
      >
        <div className="modal-body">{children}</div>
        <footer>
          <Problem>{task.problem}</Problem>
          <output className="clipped">{task.busy && progress}</output>
          <button type="button" className="button" onClick={onClose}>
            Cancel
          </button>
          <button
            key={action}
            ref={guarded ? guardClicks : undefined}
            className={`button ${dangerous ? "danger" : "primary"}`}
            disabled={disabled}
            aria-busy={task.busy}
          >
            {task.busy && <Spinner />} {action}
          </button>
        </footer>
      </form>
    </Modal>
  );
}

export function Field({ label, children }: { label: string; children: ReactNode }): ReactNode {
  return (
    <label className="field">
      <span>{label}</span>
      {children}
    </label>
  );
}

interface CheckboxProps {
  checked?: boolean;
  onChange(checked: boolean): void;
  children: ReactNode;
}

export function Checkbox({ checked = false, onChange, children }: CheckboxProps): ReactNode {
  return (
    <label className="option">
      <input
        type="checkbox"
        checked={checked}
        onChange={({ target }) => onChange(target.checked)}
      />
      <span>{children}</span>
    </label>
  );
}

/** Attributes for a field that is not prose, so that a phone does not autocorrect it. */
export const VERBATIM = {
  autoCapitalize: "off",
  autoComplete: "off",
  autoCorrect: "off",
  spellCheck: false,
} as const;
