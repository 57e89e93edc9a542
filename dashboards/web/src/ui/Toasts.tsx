import { CircleAlert, CircleCheck, X } from "lucide-react";
import { type ReactNode, useId, useLayoutEffect } from "react";
import { create } from "zustand";
import { dismiss, useToasts } from "../state/toasts";
import { IconButton, Message } from "./parts";

/** The id of each `Toasts` in the page. The last is in the top dialog. */
const useHosts = create<string[]>(() => []);

/**
 * Shows the toasts. The page and each dialog render this, and only the topmost shows them, since a
 * modal dialog hides everything outside it.
 */
export function Toasts(): ReactNode {
  const toasts = useToasts((state) => state.toasts);
  const host = useId();
  const isOnTop = useHosts((hosts) => hosts.at(-1) === host);
  useLayoutEffect(() => {
    useHosts.setState((hosts) => [...hosts, host], true);
    return () => useHosts.setState((hosts) => hosts.filter((it) => it !== host), true);
  }, [host]);
  return (
    <div className="toasts" aria-live="polite">
      {isOnTop &&
        toasts.map(({ id, text, failed }) => (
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
