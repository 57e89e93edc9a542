// Hooks with which a component reads from the daemon.

import { useCallback, useEffect, useState } from "react";
import { isRefusal, type Params, type Result, type Verb } from "../wire/link";
import type { Row } from "../wire/types";
import { control, useDaemon, useOpenRow } from "./daemon";
import { messageOf } from "./toasts";

export interface Query<T> {
  /** The latest answer. It is kept while the next one is on its way. */
  data?: T;
  /** Whether `data` answers earlier params than the present ones. */
  isStale: boolean;
  error?: string;
  reload(): void;
}

interface Options {
  /** How long to wait before asking, to debounce params that someone is typing. */
  delayMs?: number;
  everyMs?: number;
  /** The query runs again whenever this value changes. */
  version?: unknown;
}

/**
 * Calls `verb`, and calls it again when the params change or the connection comes back. If `params`
 * is `null`, it makes no call.
 */
export function useQuery<V extends Verb>(
  verb: V,
  params: Params<V> | null = {},
  { delayMs = 0, everyMs, version }: Options = {},
): Query<Result<V>> {
  const [outcome, setOutcome] = useState<{ data?: Result<V>; asked?: string; error?: string }>({});
  const [reloads, setReloads] = useState(0);
  const epoch = useDaemon((daemon) => daemon.epoch);
  const asked = params && JSON.stringify(params);

  useEffect(() => {
    if (asked === null) return;
    let wanted = true;
    const read = async (): Promise<void> => {
      try {
        const data = await control.call(verb, JSON.parse(asked) as Params<V>);
        if (wanted) setOutcome({ data, asked });
      } catch (error) {
        // Keep the last answer while offline, since the query runs again on reconnection.
        const isAway = isRefusal(error, "offline");
        const isStarting = useDaemon.getState().connection === "connecting";
        const failure = { error: messageOf(error) };
        if (wanted) setOutcome((last) => (isAway && (last.data || isStarting) ? last : failure));
      }
      if (wanted && everyMs) timer = setTimeout(read, everyMs);
    };
    let timer = setTimeout(read, delayMs);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [verb, asked, epoch, reloads, version, delayMs, everyMs]);

  return {
    ...(params && { data: outcome.data, error: outcome.error }),
    isStale: outcome.asked !== asked,
    reload: useCallback(() => setReloads((count) => count + 1), []),
  };
}

/** A session's row. An open session's is pushed by the daemon, and a stopped one's is looked up. */
export function useRow(key: string | undefined, options?: Options): Query<Row> {
  const open = useOpenRow(key);
  const stopped = useQuery("find_session", key && !open ? { query: key } : null, options);
  return { ...stopped, data: open ?? stopped.data };
}
