import { CircleAlert, CircleCheck, X } from "lucide-react";
import type { ReactNode } from "react";
import { dismiss, useToasts } from "../state/toasts";
import { IconButton, Message } from "./parts";

/** Each dialog renders the toasts too, since nothing outside an open dialog can be read. */
export function Toasts(): ReactNode {
  const toasts = useToasts((state) => state.toasts);
  return (
    <div className="toasts" aria-live="polite">
      {toasts.map(({ id, text, failed }) => (
        <div key={id} className="toast" data-failed={failed}>
          {failed ? <CircleAlert /> : <CircleCheck />}
          <span>
            <Message text={text} />
          </span>
          <IconButton icon={X} label="Dismiss" onClick={() => dismiss(id)} />
        </div>
      ))}
    </div>
  );
}
