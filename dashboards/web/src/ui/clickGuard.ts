// Keeps a click from reaching a control that it was not meant for. There are two rules: a double
// click on any control counts as one click, and a control that acts on an agent takes no click just
// after it has appeared or moved.

import { autoUpdate } from "@floating-ui/dom";

/** About how long a person needs to notice a change and hold back a click. */
const SETTLING_MS = 400;
/** A control that moves by less than this is still under the pointer that was aimed at it. */
const SMALLEST_MOVE_PX = 4;
const DOUBLE_TAP_MS = 350;
const DOUBLE_TAP_PX = 24;
const CONTROLS = 'button, a, summary, [role="option"]';

/** Drops the second half of a double click, whatever has come under the pointer since the first. */
export function watchDoubleClicks(): void {
  let isTouch = false;
  let isRepeat = false;
  let lastOnControl: MouseEvent | undefined;
  const drop = (event: Event): void => {
    event.preventDefault();
    event.stopPropagation();
  };
  const pressed = (event: MouseEvent): void => {
    const first = lastOnControl;
    isRepeat = first !== undefined && (isTouch ? isDoubleTap(first, event) : event.detail > 1);
    if (isRepeat) drop(event);
    else lastOnControl = isControl(event.target as Element) ? event : undefined;
  };
  addEventListener("pointerdown", (event) => (isTouch = event.pointerType === "touch"), true);
  addEventListener("mousedown", pressed, true);
  // A click that comes from the keyboard has a `detail` of 0.
  addEventListener("click", (event) => isRepeat && event.detail > 0 && drop(event), true);
}

/**
 * Whether a double click on `target` counts as one. A dialog's backdrop is a control too, but
 * elements that are marked `data-repeatable` are not.
 */
function isControl(target: Element): boolean {
  if (target.closest("[data-repeatable]")) return false;
  return target.matches("dialog") || target.closest(CONTROLS) !== null;
}

/** Safari does not count taps in `detail`, as every browser does for a mouse. */
function isDoubleTap(first: MouseEvent, second: MouseEvent): boolean {
  const distance = Math.hypot(second.clientX - first.clientX, second.clientY - first.clientY);
  return second.timeStamp - first.timeStamp < DOUBLE_TAP_MS && distance < DOUBLE_TAP_PX;
}

/**
 * A `ref` for a button, or for a group of them. It sets `data-settling` while the element is new or
 * has just moved, and the stylesheet then lets no pointer reach the buttons.
 */
export function guardClicks(element: HTMLElement | null): (() => void) | undefined {
  if (!element) return undefined;
  let timer: ReturnType<typeof setTimeout>;
  let last = { x: Infinity, y: Infinity };
  const check = (): void => {
    const now = layoutPosition(element);
    if (Math.hypot(now.x - last.x, now.y - last.y) < SMALLEST_MOVE_PX) return;
    last = now;
    element.toggleAttribute("data-settling", true);
    clearTimeout(timer);
    timer = setTimeout(() => element.removeAttribute("data-settling"), SETTLING_MS);
  };
  const stopWatching = autoUpdate(element, element, check, { ancestorScroll: false });
  return () => {
    stopWatching();
    clearTimeout(timer);
    element.removeAttribute("data-settling");
  };
}

/**
 * An element's position in the layout, ignoring scrolling, since a person who scrolls expects
 * things to move.
 */
function layoutPosition(element: HTMLElement): { x: number; y: number } {
  const parent = element.offsetParent;
  const origin = parent instanceof HTMLElement ? layoutPosition(parent) : { x: 0, y: 0 };
  return { x: origin.x + element.offsetLeft, y: origin.y + element.offsetTop };
}
