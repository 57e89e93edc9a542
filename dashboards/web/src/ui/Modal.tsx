import { X } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef } from "react";
import { Toasts } from "./Toasts";
import { ErrorBoundary, IconButton } from "./parts";

interface Props {
  title: string;
  shape?: "small" | "medium" | "large" | "sheet" | "palette";
  actions?: ReactNode;
  onClose(): void;
  children: ReactNode;
}

/** The browser's own dialog, which holds the focus and gives it back. */
export function Modal({ title, shape = "small", actions, onClose, children }: Props): ReactNode {
  const ref = useRef<HTMLDialogElement>(null);

  useLayoutEffect(() => {
    const dialog = ref.current;
    if (!dialog) return;
    const closeOnBackdrop = (event: Event): unknown => event.target === dialog && dialog.close();
    dialog.showModal();
    dialog.querySelector<HTMLElement>("[data-first]")?.focus();
    dialog.addEventListener("mousedown", closeOnBackdrop);
    return () => dialog.close();
  }, []);

  return (
    <dialog
      ref={ref}
      className={`modal ${shape}`}
      aria-label={title}
      onClose={(event) => event.target === ref.current && onClose()}
    >
      {shape !== "palette" && (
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
