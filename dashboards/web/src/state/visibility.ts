import type { Link } from "../wire/link";

/**
 * How long a hidden page stays attached. It then detaches, so that its sessions can become unread
 * and their idle agents can be stopped.
 */
const HIDDEN_GRACE_MS = 10_000;

/** Keeps `link` open while the page is visible. Returns the function that stops this. */
export function whileVisible(link: Link): () => void {
  let timer: ReturnType<typeof setTimeout>;
  const follow = (): void => {
    clearTimeout(timer);
    if (document.hidden) timer = setTimeout(() => link.close(), HIDDEN_GRACE_MS);
    else link.open();
  };
  document.addEventListener("visibilitychange", follow);
  link.open();
  follow();
  return () => {
    document.removeEventListener("visibilitychange", follow);
    clearTimeout(timer);
    link.close();
  };
}
