// A pane's view of Claude's terminal or of the session's shell.

import { type ReactNode, useEffect, useRef, useState } from "react";
import { useFocusRequests, useLayout } from "../state/layout";
import { useNavigation } from "../state/navigation";
import { onThemeChange } from "../state/theme";
import { messageOf } from "../state/toasts";
import { showView } from "../state/views";
import { Problem } from "../ui/parts";
import { coloursOf } from "./colours";
import { TerminalConnection } from "./connection";
import { KeyBar } from "./KeyBar";
import { addKeys } from "./keys";
import { loadEmulator } from "./loadEmulator";
import { ClaudeLifecycle, ShellLifecycle } from "./lifecycle";

interface Props {
  sessionKey: string;
  isShell: boolean;
}

export function TerminalView({ sessionKey: key, isShell }: Props): ReactNode {
  const box = useRef<HTMLDivElement>(null);
  const [connection, setConnection] = useState<TerminalConnection>();
  const [problem, setProblem] = useState<string>();
  const phone = useNavigation((navigation) => navigation.phone);
  const focusRequests = useFocusRequests();

  useEffect(() => {
    let close: (() => void) | undefined;
    let isWanted = true;
    const open = async (): Promise<void> => {
      const { openEmulator } = await loadEmulator();
      const element = box.current;
      if (!isWanted || !element) return;
      const emulator = openEmulator(element);
      const recolour = (): void => void (emulator.options.theme = coloursOf(element));
      recolour();
      const unsubscribe = onThemeChange(recolour);
      close = () => (unsubscribe(), emulator.dispose());
      addKeys(emulator, isShell, () => showView(key, "conversation"));
      setConnection(new TerminalConnection(key, isShell, emulator));
    };
    open().catch((error: unknown) => setProblem(messageOf(error)));
    return () => {
      isWanted = false;
      close?.();
    };
  }, [key, isShell]);

  useEffect(() => {
    if (phone || !connection) return;
    const focus = (): unknown =>
      useLayout.getState().focused === key && connection.emulator.focus();
    focus();
    // The emulator cannot take the focus while the offer to open a terminal covers it.
    return connection.state.subscribe(
      (now, before) => now.hasScreen !== before.hasScreen && focus(),
    );
  }, [connection, focusRequests, key, phone]);

  const Lifecycle = isShell ? ShellLifecycle : ClaudeLifecycle;
  const hasTouchKeyboard = phone || matchMedia("(pointer: coarse)").matches;
  return (
    <div className="terminal-view">
      <div ref={box} className="emulator" />
      <Problem>{problem}</Problem>
      {connection && <Lifecycle connection={connection} />}
      {/* The bar has its room from the start, so that the terminal opens at its final size. */}
      {hasTouchKeyboard && (
        <div className="key-room" data-repeatable>
          {connection && <KeyBar connection={connection} />}
        </div>
      )}
    </div>
  );
}
