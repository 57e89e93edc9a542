// The keys that an on-screen keyboard lacks.

import { ArrowDown, ArrowLeft, ArrowRight, ArrowUp, CornerDownLeft } from "lucide-react";
import type { ComponentProps, ReactNode } from "react";
import { useStore } from "zustand";
import type { TerminalConnection } from "./connection";
import { type Arrow, arrowKey, ESC } from "./keys";

export function KeyBar({ connection }: { connection: TerminalConnection }): ReactNode {
  const { emulator, state } = connection;
  const holdsControl = useStore(state, (it) => it.holdsControl);
  const press = (bytes: string): void => {
    state.setState({ holdsControl: false });
    emulator.input(bytes);
  };
  const pressArrow = (arrow: Arrow): void => press(arrowKey(emulator, arrow, holdsControl));
  const toggleControl = (): void => {
    state.setState({ holdsControl: !holdsControl });
    // The key that Ctrl applies to comes from the on-screen keyboard, so open that.
    emulator.focus();
  };
  return (
    <div className="key-bar" role="group" aria-label="Terminal keys">
      <Key onClick={() => press(ESC)}>Esc</Key>
      <Key onClick={() => press("\t")}>Tab</Key>
      <Key aria-label="Shift-Tab" onClick={() => press(`${ESC}[Z`)}>
        ⇧Tab
      </Key>
      <Key aria-pressed={holdsControl} onClick={toggleControl}>
        Ctrl
      </Key>
      <Key aria-label="Ctrl-C" onClick={() => press("\x03")}>
        ^C
      </Key>
      <Key aria-label="Left" onClick={() => pressArrow("D")}>
        <ArrowLeft />
      </Key>
      <Key aria-label="Down" onClick={() => pressArrow("B")}>
        <ArrowDown />
      </Key>
      <Key aria-label="Up" onClick={() => pressArrow("A")}>
        <ArrowUp />
      </Key>
      <Key aria-label="Right" onClick={() => pressArrow("C")}>
        <ArrowRight />
      </Key>
      <Key aria-label="Enter" onClick={() => press("\r")}>
        <CornerDownLeft />
      </Key>
    </div>
  );
}

/** A button that never takes the focus when tapped, since that would close the keyboard. */
function Key(props: ComponentProps<"button">): ReactNode {
  return <button type="button" onMouseDown={(event) => event.preventDefault()} {...props} />;
}
