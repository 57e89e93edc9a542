// A text box that is as tall as its text, up to the `max-height` of its style.

import {
  type ComponentProps,
  type ReactNode,
  useImperativeHandle,
  useLayoutEffect,
  useRef,
} from "react";

/** Safari has `field-sizing` from 26.2 and Firefox from 152. Older ones need the text measured. */
const BROWSER_SIZES_FIELDS = CSS.supports("field-sizing", "content");

export function GrowingTextarea({ ref, ...props }: ComponentProps<"textarea">): ReactNode {
  const box = useRef<HTMLTextAreaElement>(null);
  useImperativeHandle(ref, () => box.current as HTMLTextAreaElement, []);
  useLayoutEffect(() => {
    if (box.current && !BROWSER_SIZES_FIELDS) fitToText(box.current);
  }, [props.value]);
  useLayoutEffect(() => {
    if (box.current && !BROWSER_SIZES_FIELDS) return refitOnResize(box.current);
  }, []);
  return <textarea ref={box} className="growing" rows={1} {...props} />;
}

/** Focuses a text box, and puts the caret after its text. */
export function focusAtEnd(box: HTMLTextAreaElement | null): void {
  box?.focus();
  box?.setSelectionRange(box.value.length, box.value.length);
}

function fitToText(box: HTMLTextAreaElement): void {
  const { style, scrollTop } = box;
  // The box shrinks while it is measured. A margin holds its place meanwhile, or the conversation
  // above it would grow for that moment and lose its scroll position.
  style.marginBottom = `${box.offsetHeight + parseFloat(getComputedStyle(box).marginBottom)}px`;
  style.height = "0";
  // A scroll bar would make the lines wrap sooner than they will in the end.
  style.overflowY = "hidden";
  const borders = box.offsetHeight - box.clientHeight;
  style.height = `${box.scrollHeight + borders}px`;
  style.marginBottom = "";
  style.overflowY = "";
  box.scrollTop = scrollTop;
}

/** Fits the box again when its width changes how the lines wrap. Returns the function that stops. */
function refitOnResize(box: HTMLTextAreaElement): () => void {
  // The fitting waits for the next frame, since resizing an element in its own observer is an error.
  const observer = new ResizeObserver(() => requestAnimationFrame(() => fitToText(box)));
  observer.observe(box);
  return () => observer.disconnect();
}
