// Finds sessions for the sidebar and the palette, with the search that `canopy ls --search` uses.

import type { Row } from "../wire/types";
import { useDaemon } from "./daemon";
import { useNavigation } from "./navigation";
import { type Query, useQuery } from "./query";
import { useRemoved } from "./removals";

interface Found {
  open: Row[];
  /** Stopped sessions, and Claude's other transcripts. */
  recent: Row[];
  listing: Query<{ sessions: Row[] }>;
}

export function hasWords(text: string, query: string): boolean {
  const words = query.toLowerCase().split(/\s+/);
  return words.every((word) => text.toLowerCase().includes(word));
}

/** With an empty query, this lists every open session and the latest of the others. */
export function useSearch(typed: string, limit: number, machine?: string): Found {
  const query = typed.trim();
  const rows = useDaemon((daemon) => daemon.rows) ?? [];
  const removed = useRemoved((state) => state.resumeIds);
  // A dialog may have renamed or removed a stopped session, which no push reports.
  const dialogs = useNavigation((navigation) => navigation.dialogs.length);
  const search = query ? { query, fullText: true, includeOpen: true } : {};
  const listing = useQuery(
    "list_sessions",
    { scope: "recent", limit, machine, ...search },
    { delayMs: query ? 200 : 0, everyMs: 60_000, version: `${rows.length} ${dialogs}` },
  );
  const listed = listing.data?.sessions ?? [];
  // Open sessions match by their own fields at once, and by their text when the daemon answers.
  const open = rows.flatMap((row) => {
    const found = query && !listing.isStale ? listed.find(({ key }) => key === row.key) : undefined;
    if (found) return [{ ...row, matchingLine: found.matchingLine }];
    return hasWords(fieldsOf(row), query) ? [row] : [];
  });
  const isHidden = (row: Row): boolean => !query && !row.key && removed.includes(row.resumeId);
  const isOpen = (row: Row): boolean => rows.some(({ key }) => key === row.key);
  // Filter the previous answer while the next is awaited, or Enter could open a session that no
  // longer matches.
  const mayMatch = (row: Row): boolean => !listing.isStale || hasWords(fieldsOf(row), query);
  const recent = listed.filter((row) => !isOpen(row) && !isHidden(row) && mayMatch(row));
  return { open, recent, listing };
}

function fieldsOf(row: Row): string {
  const { title, firstPrompt, cwd, project, worktreeBranch, machine, matchingLine } = row;
  return [title, firstPrompt, cwd, project, worktreeBranch, machine, matchingLine].join("\n");
}
