import { Asterisk } from "lucide-react";
import type { ReactNode } from "react";
import { useFollower } from "../conversation/follower";
import { useOpenRow } from "../state/daemon";
import { showTerminal } from "../state/navigation";
import { hasTerminals } from "../state/views";

/** Says that prompts go to Claude's terminal, in the place of the options that it sets itself. */
export function TerminalHint(): ReactNode {
  const { key } = useFollower();
  const row = useOpenRow(key);
  return (
    <div className="options">
      <button
        type="button"
        className="choice"
        title="Prompts from here are typed into Claude's terminal"
        disabled={!hasTerminals(row)}
        onClick={() => showTerminal(key)}
      >
        <Asterisk /> <span>Runs in Claude's terminal</span>
      </button>
    </div>
  );
}
