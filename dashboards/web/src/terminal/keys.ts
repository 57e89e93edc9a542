// The bytes of the keys that xterm.js does not handle as the console needs.

import type { Terminal } from "@xterm/xterm";

export const ESC = "\x1b";

/** The last letter of an arrow key's sequence: up, down, right and left. */
export type Arrow = "A" | "B" | "C" | "D";

export function arrowKey(emulator: Terminal, arrow: Arrow, holdsControl: boolean): string {
  if (holdsControl) return `${ESC}[1;5${arrow}`;
  return `${ESC}${emulator.modes.applicationCursorKeysMode ? "O" : "["}${arrow}`;
}

/**
 * Returns what `text` sends while Ctrl is held. Returns nothing unless it is a single character,
 * since the emulator also sends pastes and its own reports.
 */
export function withControl(text: string): string | undefined {
  if (text.length !== 1) return undefined;
  if (text === "?") return "\x7f";
  return /[ @-_a-z]/.test(text) ? String.fromCharCode(text.charCodeAt(0) & 0x1f) : text;
}

/**
 * Adds the console's own key bindings to `emulator`. Ctrl-\ calls `leave`, to match the key that
 * detaches in a real terminal.
 */
export function addKeys(emulator: Terminal, isShell: boolean, leave: () => void): void {
  const actionOf = (event: KeyboardEvent): (() => unknown) | undefined => {
    const { key, ctrlKey, shiftKey, altKey, metaKey, isComposing } = event;
    if (altKey || metaKey || isComposing) return undefined;
    if (ctrlKey && key === "\\") return leave;
    // xterm.js answers the `copy` event with its selection.
    if (ctrlKey && shiftKey && key === "C") return () => document.execCommand("copy");
    if (!ctrlKey && shiftKey && key === "Enter" && !isShell)
      return () => emulator.input(`${ESC}\r`);
    return undefined;
  };
  emulator.attachCustomKeyEventHandler((event) => {
    const action = actionOf(event);
    if (!action) return true;
    event.preventDefault();
    if (event.type === "keydown") action();
    return false;
  });
}
