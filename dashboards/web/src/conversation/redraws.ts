// Decides when conversations that are streaming are drawn again, so that typing never waits for them.
//
// While the user types, one conversation is drawn after each key has been shown, which is when the
// next key is furthest away. The others wait for their turn, or for a pause.

const PAUSE_MS = 200;

/** The redraws that are due but held back, with the longest wait first. */
const held = new Set<() => void>();
/** The timer that fires when the user pauses. It is set only while they are typing. */
let pause: ReturnType<typeof setTimeout> | undefined;

export function drawBetweenKeys(draw: () => void): void {
  if (pause === undefined) draw();
  else held.add(draw);
}

export function watchTyping(): void {
  const drawNext = (): void => {
    const [draw] = held;
    if (!draw) return;
    held.delete(draw);
    draw();
  };
  addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(() => {
      pause = undefined;
      while (held.size > 0) drawNext();
    }, PAUSE_MS);
    // A timer that is set in an animation frame runs just after that frame has been painted.
    requestAnimationFrame(() => setTimeout(drawNext));
  });
}
