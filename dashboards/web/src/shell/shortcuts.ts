// Keyboard shortcuts. All use the same modifiers, the chord, which was picked because it types
// nothing and no browser uses it.

import { flushSync } from "react-dom";
import { focusPaneAt } from "../state/layout";
import { useLogin } from "../state/login";
import { openDialog, showScreen, useNavigation } from "../state/navigation";
import { attempt } from "../state/toasts";
import { IS_APPLE } from "../ui/keys";
import { currentCommands, GENERAL } from "./commands";
import type { Command } from "./sessionCommands";

export const CHORD = IS_APPLE ? "⌃⇧" : "Alt Shift ";
export const PRIMARY = IS_APPLE ? "⌘" : "Ctrl ";

const SIGNS: Record<string, string | undefined> = {
  BracketLeft: "[",
  BracketRight: "]",
  Comma: ",",
  Period: ".",
  Minus: "-",
  Equal: "=",
  Slash: "/",
};

export function shortcutOf({ code }: Command): string | undefined {
  return code && CHORD + (SIGNS[code] ?? code.slice(-1));
}

export function run(command: Command): void {
  attempt((async () => command.run())());
}

export function watchShortcuts(): void {
  addEventListener("keydown", (event) => {
    const { code, key, shiftKey, altKey, ctrlKey, metaKey } = event;
    if (event.isComposing || useLogin.getState().stage !== "in") return;
    // A terminal gets every key but those with ⌘, which no program in it can receive.
    if (!metaKey && document.activeElement?.closest(".emulator")) return;
    if (key === "k" && (IS_APPLE ? metaKey : ctrlKey) && !shiftKey && !altKey) {
      event.preventDefault();
      return openDialog({ kind: "palette" });
    }
    const chord = shiftKey && !metaKey && ctrlKey === IS_APPLE && altKey !== IS_APPLE;
    // Shortcuts work in a sheet such as the inbox, but not in a dialog that awaits an answer.
    if (!chord || document.querySelector("dialog[open]:not(.sheet)")) return;
    const pane = /^Digit([1-6])$/.exec(code)?.[1];
    const commands = Object.values(currentCommands()).flat();
    const command = commands.find((it) => it.code === code);
    if (!pane && !command) return;
    // The sheet closes first, since it would cover the pane that the shortcut acts on.
    const actsOnPane = !command || !GENERAL.includes(command);
    if (actsOnPane && !useNavigation.getState().phone) flushSync(() => showScreen());
    if (command) run(command);
    else focusPaneAt(Number(pane) - 1);
    event.preventDefault();
  });
}
