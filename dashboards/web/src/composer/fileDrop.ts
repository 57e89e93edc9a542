import { type RefObject, useEffect, useEffectEvent } from "react";

/** Calls `onDrop` with the files that are dropped anywhere on the pane that contains `inner`. */
export function useFileDrop(
  inner: RefObject<HTMLElement | null>,
  onDrop: (files: FileList) => void,
): void {
  const dropped = useEffectEvent(onDrop);
  useEffect(() => {
    const pane = inner.current?.closest<HTMLElement>(".pane");
    const accept = (event: DragEvent): void => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      // The browser would otherwise leave the console to show the file.
      event.preventDefault();
      if (event.type === "drop") dropped(event.dataTransfer.files);
    };
    const listening = new AbortController();
    pane?.addEventListener("dragover", accept, { signal: listening.signal });
    pane?.addEventListener("drop", accept, { signal: listening.signal });
    return () => listening.abort();
  }, [inner]);
}
