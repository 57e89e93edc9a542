// Where a session was scrolled to. Without a bookmark, the view follows the end.

export interface Bookmark {
  itemId: string;
  /** How far into that item the view begins, in pixels. */
  offset: number;
  /** How many turns must be loaded to reach the item. */
  turnsBack: number;
}

/** The function that scrolls each conversation that is in the page, by session. */
const scrollers = new Map<string, () => void>();

export function loadBookmark(key: string): Bookmark | undefined {
  const stored = localStorage.getItem(`scroll ${key}`);
  return stored ? (JSON.parse(stored) as Bookmark) : undefined;
}

export function saveBookmark(key: string, bookmark: Bookmark | undefined): void {
  if (bookmark) localStorage.setItem(`scroll ${key}`, JSON.stringify(bookmark));
  else localStorage.removeItem(`scroll ${key}`);
}

/** Scrolls a conversation to a place, or to its end. One that is not shown will open there. */
export function goToBookmark(key: string, bookmark: Bookmark | undefined): void {
  saveBookmark(key, bookmark);
  scrollers.get(key)?.();
}

/** Registers `scroll` for `goToBookmark` to call, and returns the function that unregisters it. */
export function onGoToBookmark(key: string, scroll: () => void): () => void {
  scrollers.set(key, scroll);
  return () => scrollers.delete(key);
}
