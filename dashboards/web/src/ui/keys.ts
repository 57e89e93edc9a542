import type { KeyboardEvent } from "react";

export const IS_APPLE = /Mac|iPhone|iPad/.test(navigator.userAgent);

/**
 * Whether the key belongs to an input method. Safari clears `isComposing` before it sends the Enter
 * that ends a composition, so that Enter is recognised by its key code.
 */
export function isComposing(event: KeyboardEvent): boolean {
  return event.nativeEvent.isComposing || event.keyCode === 229;
}

/**
 * Whether the key submits. On a touch keyboard Enter never does, since it is the only way to a new
 * line.
 */
export function isSubmit(event: KeyboardEvent): boolean {
  const entersSubmit = !matchMedia("(pointer: coarse)").matches || event.metaKey || event.ctrlKey;
  return event.key === "Enter" && !event.shiftKey && !isComposing(event) && entersSubmit;
}

/**
 * Handles the up and down arrows by moving the focus among the elements that match `selector`,
 * inside the element that has the handler.
 */
export function moveFocusWithArrows(event: KeyboardEvent, selector: string): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const stops = [...event.currentTarget.querySelectorAll<HTMLElement>(selector)];
  const here = stops.indexOf(event.target as HTMLElement);
  if (!step || here < 0 || isComposing(event)) return;
  event.preventDefault();
  stops.at((here + step) % stops.length)?.focus();
}
