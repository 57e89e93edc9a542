// What `/` and `@` offer for the word before the caret.

import { useFollower, useView } from "../conversation/follower";
import { useQuery } from "../state/query";

const MOST = 30;

export interface Suggestion {
  label: string;
  detail?: string;
  /** The text before the caret after this suggestion is accepted. */
  completed: string;
}

export function useSuggestions(beforeCaret: string): Suggestion[] {
  const key = useFollower().key;
  const commands = useView((view) => view.commands);
  const command = /^\/(\S*)$/.exec(beforeCaret)?.[1]?.toLowerCase();
  const mention = /(?:^|\s)@([^\s"@]*)$/.exec(beforeCaret.slice(-300))?.[1];
  const asked = mention === undefined ? null : { key, query: mention, limit: MOST };
  const files = useQuery("find_files", asked, { delayMs: 60 }).data?.files ?? [];

  if (command !== undefined) {
    const place = (name: string): number => name.toLowerCase().indexOf(command);
    return commands
      .filter(({ name }) => place(name) >= 0)
      .sort((a, b) => place(a.name) - place(b.name) || a.name.length - b.name.length)
      .slice(0, MOST)
      .map(({ name, description }) => ({
        label: `/${name}`,
        detail: description,
        completed: `/${name} `,
      }));
  }
  if (mention === undefined) return [];
  const start = beforeCaret.slice(0, beforeCaret.length - mention.length);
  return files.map((file) => ({
    label: file,
    completed: `${start}${/\s/.test(file) ? `"${file}"` : file} `,
  }));
}
