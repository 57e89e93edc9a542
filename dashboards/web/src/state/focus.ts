// Keeps the keyboard's focus somewhere useful when the element that had it goes away.

import { focusPane, useLayout } from "./layout";
import { useNavigation } from "./navigation";

export function watchFocus(): void {
  let focused: Element | undefined;
  addEventListener("focusin", ({ target }) => (focused = target as Element));
  // No event reliably reports that the focused element was removed or disabled.
  const observer = new MutationObserver(() => {
    if (!focused || (focused.isConnected && !focused.matches(":disabled"))) return;
    const isLost = [focused, document.body].includes(document.activeElement as Element);
    focused = undefined;
    if (isLost) focusMainInput();
  });
  observer.observe(document.body, {
    subtree: true,
    childList: true,
    attributeFilter: ["disabled"],
  });
}

/**
 * Focuses the top dialog, or else the focused pane. On a phone it focuses no text box, since that
 * would raise the keyboard.
 */
function focusMainInput(): void {
  const { phone } = useNavigation.getState();
  const dialog = [...document.querySelectorAll<HTMLElement>("dialog[open]")].at(-1);
  const pane = useLayout.getState().focused;
  if (dialog) {
    const first = phone ? null : dialog.querySelector<HTMLElement>("[data-first]");
    (first ?? dialog).focus();
  } else if (!phone) {
    if (pane) focusPane(pane);
    else document.querySelector<HTMLElement>(".launch")?.focus();
  }
}

/**
 * Blurs and refocuses the focused text box. When a dialog closes, Chromium gives the focus back to
 * the box but may leave the caret in the dialog, and the box then takes no text.
 */
export function renewFocus(): void {
  const element = document.activeElement;
  if (!(element instanceof HTMLElement) || element === document.body) return focusMainInput();
  if (!element.matches("input, textarea")) return;
  element.blur();
  element.focus({ preventScroll: true });
}
