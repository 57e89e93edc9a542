// Scrolls a terminal with a finger, which xterm.js does not do by itself.

import type { Terminal } from "@xterm/xterm";

export function scrollByTouch(terminal: Terminal): void {
  const screen = terminal.element?.querySelector<HTMLElement>(".xterm-screen");
  if (!screen) return;
  let lastY = 0;
  screen.addEventListener("pointerdown", ({ pointerType, pointerId, clientY }) => {
    if (pointerType !== "touch") return;
    lastY = clientY;
    // The text under the finger is replaced as it scrolls, so the screen must get the events.
    screen.setPointerCapture(pointerId);
  });
  screen.addEventListener("pointermove", ({ pointerType, isPrimary, clientX, clientY }) => {
    if (pointerType !== "touch" || !isPrimary) return;
    const lineHeight = screen.clientHeight / terminal.rows;
    const lines = Math.trunc((lastY - clientY) / lineHeight);
    lastY -= lines * lineHeight;
    const programScrolls =
      terminal.buffer.active.type === "alternate" || terminal.modes.mouseTrackingMode !== "none";
    if (!programScrolls) return terminal.scrollLines(lines);
    // xterm.js reports each wheel event to the program, in the form that the program asked for.
    const wheel = { deltaY: Math.sign(lines), deltaMode: WheelEvent.DOM_DELTA_LINE, bubbles: true };
    for (let line = 0; line < Math.abs(lines); line++) {
      screen.dispatchEvent(new WheelEvent("wheel", { ...wheel, clientX, clientY }));
    }
  });
}
