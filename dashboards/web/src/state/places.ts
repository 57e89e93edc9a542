// Names the place where a session works, in enough detail to tell it from others.

import { useShallow } from "zustand/react/shallow";
import { distinctName } from "../ui/format";
import type { Row } from "../wire/types";
import { useDaemon } from "./daemon";

/**
 * Returns a function that names a row's place. If an open session or one of `listed` has a
 * different project of the same name, more of the project's path is shown.
 */
export function usePlaceOf(listed: Row[] = []): (row: Row) => string {
  const open = useDaemon(
    useShallow(({ rows = [] }) => [...new Set(rows.map(projectFolder))].sort()),
  );
  const folders = [...new Set([...open, ...listed.map(projectFolder)])];
  return (row) => {
    const project = distinctName(projectFolder(row), folders);
    return [row.machine, row.sshHost, project, row.worktreeBranch].filter(Boolean).join(" · ");
  };
}

/** The folder that the row's project is named after. The session may work in one below it. */
function projectFolder({ project, repository, cwd }: Row): string {
  const parts = (repository ?? cwd).split("/");
  const place = parts.lastIndexOf(project);
  return place < 0 ? project : parts.slice(0, place + 1).join("/");
}
