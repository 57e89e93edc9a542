import { X } from "lucide-react";
import { type CSSProperties, type ReactNode, useLayoutEffect, useRef } from "react";
import { renewFocus } from "../state/focus";
import { useLayer } from "../state/history";
import { Toasts } from "./Toasts";
import { ErrorBoundary, IconButton } from "./parts";

interface Props {
  title: string;
  shape?: "small" | "medium" | "large" | "sheet" | "palette" | "menu";
  style?: CSSProperties;
  actions?: ReactNode;
  onClose(): void;
  children: ReactNode;
}

/**
 * The base of every dialog, sheet and menu. It is the browser's own modal dialog, which holds the
 * focus and blocks clicks on the page. Esc, Back and a click on the backdrop close it.
 */
export function Modal(props: Props): ReactNode {
  const { title, shape = "small", style, actions, onClose, children } = props;
  const ref = useRef<HTMLDialogElement>(null);
  useLayer(onClose);

  useLayoutEffect(() => {
    const dialog = ref.current;
    if (!dialog) return;
    dialog.showModal();
    dialog.querySelector<HTMLElement>("[data-first]")?.focus();
    return () => {
      dialog.close();
      // The microtask runs once React has removed the dialog.
      queueMicrotask(renewFocus);
    };
  }, []);

  // Close on a click that both began and ended on the backdrop. Closing at the press would let the
  // release land on the page, and a selection that is dragged out of the dialog also ends there.
  const wasBackdropPressed = useRef(false);
  return (
    // oxlint-disable-next-line jsx-a11y/click-events-have-key-events, jsx-a11y/no-noninteractive-element-interactions -- The keyboard has Esc.
    <dialog
      ref={ref}
      className={`modal ${shape}`}
      style={style}
      aria-label={title}
      onMouseDown={({ target }) => (wasBackdropPressed.current = target === ref.current)}
      onClick={({ target }) => wasBackdropPressed.current && target === ref.current && onClose()}
      // `close` comes a frame after Esc, so `cancel` is what closes in time for the next key.
      onCancel={({ target }) => target === ref.current && onClose()}
      onClose={({ target }) => target === ref.current && onClose()}
    >
      {shape !== "palette" && shape !== "menu" && (
        <header>
          <h2>{title}</h2>
          {actions}
          <IconButton icon={X} label="Close" onClick={onClose} />
        </header>
      )}
      <ErrorBoundary>{children}</ErrorBoundary>
      <Toasts />
    </dialog>
  );
}
