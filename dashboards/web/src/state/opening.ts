// Opens and forks sessions in a way that can be cancelled.

import { callOnNewLink, type Params } from "../wire/link";
import type { FromDaemon, Opened } from "../wire/types";
import { toast } from "./toasts";

type OpeningVerb = "open_session" | "fork_session";

/**
 * The removal of the last cancelled session. The next one waits for it, since it may want the same
 * worktree.
 */
let cleaningUp: Promise<unknown> = Promise.resolve();

/**
 * The daemon cannot stop halfway through opening a session, so a cancelled one is removed as soon as
 * it exists. For the same reason `params` must hold no prompt: send that once this has returned.
 */
export async function openCancellably<V extends OpeningVerb>(
  verb: V,
  params: Params<V> & { newKey: string },
  signal: AbortSignal,
  onProgress?: (message: string) => void,
): Promise<Opened> {
  await cleaningUp;
  signal.throwIfAborted();
  const receive = (frame: FromDaemon): unknown =>
    frame.type === "progress" && onProgress?.(frame.message);
  const opening = callOnNewLink(verb, params, { signal, receive });
  const remove = (): Promise<unknown> =>
    callOnNewLink("remove_session", { key: params.newKey, unlessBusy: true }).catch(() => {});
  const cancel = (): void => void (cleaningUp = opening.then(remove, remove));
  signal.addEventListener("abort", cancel);
  const opened = await opening.finally(() => signal.removeEventListener("abort", cancel));
  signal.throwIfAborted();
  if (opened.seedWarning) toast(opened.seedWarning, true);
  return opened;
}
