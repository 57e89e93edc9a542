// Where a session was scrolled to. Without a bookmark, the view follows the end.

export interface Bookmark {
  itemId: string;
  /** Pixels into that item. */
  offset: number;
  /** How many turns must be loaded to reach the item. */
  turnsBack: number;
}

export function loadBookmark(key: string): Bookmark | undefined {
  const stored = localStorage.getItem(`scroll ${key}`);
  return stored ? (JSON.parse(stored) as Bookmark) : undefined;
}

export function saveBookmark(key: string, bookmark: Bookmark | undefined): void {
  if (bookmark) localStorage.setItem(`scroll ${key}`, JSON.stringify(bookmark));
  else localStorage.removeItem(`scroll ${key}`);
}
