// What can be done to one session, from its menu, the palette or a key.

import {
  Copy,
  FileDiff,
  GitFork,
  GitMerge,
  History,
  ListTodo,
  type LucideIcon,
  Pencil,
  Power,
  Redo2,
  RotateCw,
  Square,
  Trash2,
  Undo2,
  UserRound,
} from "lucide-react";
import { VIEWS } from "../conversation/ViewSwitch";
import { copy } from "../state/clipboard";
import { control } from "../state/daemon";
import { openDialog, type SessionDialogKind, showSession } from "../state/navigation";
import { toast } from "../state/toasts";
import { offeredViews, showView } from "../state/views";
import { cancelTurn } from "../state/withdrawals";
import { newId } from "../wire/id";
import { callOnNewLink, isRefusal } from "../wire/link";
import type { Row } from "../wire/types";

export interface Command {
  name: string;
  icon: LucideIcon;
  /** The `code` of the shortcut's key, which is pressed together with the chord. */
  code?: string;
  dangerous?: boolean;
  run(): unknown;
}

export function sessionCommands(key: string, offered = offeredViews.get(key) ?? []): Command[] {
  const open = (kind: SessionDialogKind | "changes" | "fork" | "undo") => () =>
    openDialog({ kind, key });
  const views = offered.length > 1 ? VIEWS.filter(({ view }) => offered.includes(view)) : [];
  return [
    { name: "Show the changes", icon: FileDiff, code: "KeyD", run: open("changes") },
    ...views.map(({ view, command, icon }) => ({
      name: command,
      icon,
      run: () => showView(key, view),
    })),
    { name: "Background tasks", icon: ListTodo, run: open("tasks") },
    { name: "Recap", icon: History, run: () => recap(key) },
    { name: "Cancel the turn", icon: Square, code: "KeyX", run: () => cancelTurn(key) },
    { name: "Undo the last turn", icon: Undo2, run: open("undo") },
    { name: "Redo", icon: Redo2, run: open("redo") },
    { name: "Merge", icon: GitMerge, run: open("merge") },
    { name: "Rename", icon: Pencil, run: open("rename") },
    { name: "Fork", icon: GitFork, run: open("fork") },
    { name: "Switch account", icon: UserRound, run: open("account") },
    { name: "Copy the key", icon: Copy, run: () => copy(key) },
    {
      name: "Restart the agent",
      icon: RotateCw,
      run: () => control.call("restart_session", { key }),
    },
    { name: "Stop the session", icon: Power, run: () => control.call("stop_session", { key }) },
    { name: "Remove the session", icon: Trash2, dangerous: true, run: open("remove") },
  ];
}

async function recap(key: string): Promise<void> {
  const { requested, reason } = await control.call("request_recap", { key });
  if (!requested) throw new Error(`no recap: ${reason}`);
  toast("The recap is on its way");
}

/**
 * Shows a listed session. A row with no key is one of Claude's transcripts that is not a canopy
 * session yet, so this opens a session that resumes it.
 */
export async function openRow(row: Row, beside: boolean): Promise<void> {
  if (row.key) return showSession(row.key, beside);
  try {
    const params = { resumeSessionId: row.resumeId, newKey: newId(), machine: row.machine };
    showSession((await callOnNewLink("open_session", params)).key, beside);
  } catch (error) {
    if (!isRefusal(error, "live_elsewhere")) throw error;
    openDialog({ kind: "live elsewhere", row });
  }
}
