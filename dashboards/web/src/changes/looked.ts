import { useEffect, useRef } from "react";
import { control } from "../state/daemon";

/**
 * Tells the daemon how far the reader has seen a session's changes. It does so only when the dialog
 * closes, since "Since I last looked" would otherwise be empty as soon as it was chosen or
 * refreshed.
 */
export function useMarkLooked(key: string, shownMark: number | undefined): void {
  const seen = useRef(0);
  useEffect(() => {
    seen.current = Math.max(seen.current, shownMark ?? 0);
  }, [shownMark]);
  useEffect(() => {
    const mark = (): void => {
      if (seen.current === 0) return;
      // If this fails, the same changes are shown as new once more, which does no harm.
      control.callWithRetry("mark_looked", { key, mark: seen.current }).catch(() => {});
    };
    addEventListener("pagehide", mark);
    return () => {
      removeEventListener("pagehide", mark);
      mark();
    };
  }, [key]);
}
