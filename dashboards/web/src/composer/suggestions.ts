// What `/` and `@` offer for the word before the caret.

import { useFollower, useView } from "../conversation/follower";
import { control } from "../state/daemon";
import { useQuery } from "../state/query";

const MOST = 30;

export interface Suggestion {
  label: string;
  detail?: string;
  /** The text before the caret after this suggestion is accepted. */
  completed: string;
}

interface Suggestions {
  shown: Suggestion[];
  /** Set while `shown` is for earlier text. It finds the best match for the text as it is now. */
  findBest?(): Promise<Suggestion | undefined>;
}

export function useSuggestions(beforeCaret: string): Suggestions {
  const key = useFollower().key;
  const commands = useView((view) => view.commands);
  const command = /^\/(\S*)$/.exec(beforeCaret)?.[1]?.toLowerCase();
  const mention = /(?:^|\s)@([^\s"@]*)$/.exec(beforeCaret.slice(-300))?.[1];
  const asked = mention === undefined ? null : { key, query: mention, limit: MOST };
  const found = useQuery("find_files", asked, { delayMs: 60 });

  if (command !== undefined) {
    const place = (name: string): number => name.toLowerCase().indexOf(command);
    const shown = commands
      .filter(({ name }) => place(name) >= 0)
      .sort((a, b) => place(a.name) - place(b.name) || a.name.length - b.name.length)
      .slice(0, MOST)
      .map(({ name, description }) => ({
        label: `/${name}`,
        detail: description,
        completed: `/${name} `,
      }));
    return { shown };
  }
  if (!asked) return { shown: [] };
  const start = beforeCaret.slice(0, -`@${asked.query}`.length);
  const suggest = (file: string): Suggestion => ({
    label: file,
    completed: `${start}${mentionOf(file)} `,
  });
  const findBest = async (): Promise<Suggestion | undefined> =>
    (await control.call("find_files", asked)).files.map(suggest)[0];
  return {
    shown: found.data?.files.map(suggest) ?? [],
    findBest: found.isStale ? findBest : undefined,
  };
}

function mentionOf(file: string): string {
  // Claude reads a `#` in a mention as the start of a line number, so such a file is quoted as code
  // instead.
  if (file.includes("#")) return `\`${file}\``;
  return /\s/.test(file) ? `@"${file}"` : `@${file}`;
}
