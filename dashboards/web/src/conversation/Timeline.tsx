// A session's conversation, as a virtual list: only the items that are in view are in the page.

import { ArrowDown } from "lucide-react";
import { type ReactNode, useLayoutEffect, useRef, useState } from "react";
import { Virtualizer, type VirtualizerHandle } from "virtua";
import { attempt } from "../state/toasts";
import { IconButton, Spinner } from "../ui/parts";
import {
  type Bookmark,
  goToBookmark,
  loadBookmark,
  onGoToBookmark,
  saveBookmark,
} from "../state/bookmark";
import { TimelineItem } from "./TimelineItem";
import { type Follower, useFollower, useView } from "./follower";
import type { Item } from "./transcript";

const AT_END_PX = 24;
const NEAR_TOP_PX = 400;
const GESTURES = ["wheel", "pointerdown", "touchmove", "keydown"];
/** How long after a gesture the view may still be moving because of it. */
const GESTURE_MS = 500;

export function Timeline(): ReactNode {
  const follower = useFollower();
  const items = useView((view) => view.items);
  const prepended = useView((view) => view.prepended);
  const loadingOlder = useView((view) => view.older === "loading");
  const scroller = useRef<HTMLDivElement>(null);
  const list = useRef<VirtualizerHandle>(null);
  const [following, setFollowing] = useState(() => bookmarkIndex(follower) < 0);

  useLayoutEffect(() => {
    const box = scroller.current;
    const handle = list.current;
    if (!box || !handle) return;
    const shown = (): Item[] => follower.view.getState().items;
    const measure = (): Geometry => ({
      top: box.scrollTop,
      content: box.scrollHeight,
      room: box.clientHeight,
    });
    let follows = bookmarkIndex(follower) < 0;
    let last = measure();
    let gesturedAt = -Infinity;
    // The bookmark is held in view while items are measured, until the reader scrolls. The list's
    // own `scrollToIndex` would go on pulling the view back for a while after that.
    let held = follows ? undefined : loadBookmark(follower.key);
    const onGesture = (): void => {
      held = undefined;
      gesturedAt = performance.now();
    };
    const syncScroll = (): void => {
      if (follows) box.scrollTop = box.scrollHeight;
      else if (held) box.scrollTop = handle.getItemOffset(bookmarkIndex(follower)) + held.offset;
      last = measure();
      // Older turns are needed if there is too little to scroll, or the reader has scrolled to the
      // top.
      const fills = box.scrollHeight > box.clientHeight;
      if (box.scrollTop < NEAR_TOP_PX && !(follows && fills)) attempt(follower.loadOlder());
    };
    const setFollows = (wanted: boolean): void => {
      held = undefined;
      follows = wanted;
      setFollowing(wanted);
      saveBookmark(follower.key, wanted ? undefined : bookmarkOf(handle, shown()));
    };
    const onScroll = (): void => {
      const now = measure();
      const wentUp = readerWentUp(last, now, performance.now() - gesturedAt < GESTURE_MS);
      last = now;
      if (held) return;
      const atEnd = now.content - now.top - now.room < AT_END_PX;
      if (atEnd ? !follows : wentUp || !follows) setFollows(atEnd);
      if (!follows) syncScroll();
    };
    // Stop following the end when the reader unfolds an item, so that it stays where they are
    // looking.
    const onClick = ({ target }: Event): void => {
      const unfolds = (target as Element).closest('.fold-head[aria-expanded="false"]');
      if (unfolds && box.scrollHeight > box.clientHeight) setFollows(false);
    };
    const stopJumping = onGoToBookmark(follower.key, () => {
      follows = bookmarkIndex(follower) < 0;
      held = follows ? undefined : loadBookmark(follower.key);
      setFollowing(follows);
      syncScroll();
    });

    const observer = new ResizeObserver(syncScroll);
    [box, ...box.children].forEach((element) => observer.observe(element));
    const listening = new AbortController();
    const options = { passive: true, signal: listening.signal };
    box.addEventListener("scroll", onScroll, options);
    box.addEventListener("click", onClick, options);
    for (const gesture of GESTURES) box.addEventListener(gesture, onGesture, options);
    const unsubscribe = follower.view.subscribe((now, before) => {
      if (now.freshness !== before.freshness) syncScroll();
    });
    return () => {
      observer.disconnect();
      listening.abort();
      unsubscribe();
      stopJumping();
    };
  }, [follower]);

  return (
    <div className="timeline">
      <div
        ref={scroller}
        className="scroller"
        role="log"
        aria-live="off"
        aria-label="Conversation"
        tabIndex={0}
      >
        <Virtualizer ref={list} data={items} shift={prepended} bufferSize={500}>
          {(item) => <TimelineItem key={item.id} item={item} />}
        </Virtualizer>
      </div>
      {loadingOlder && (
        <output className="floater top">
          <Spinner /> Earlier turns
        </output>
      )}
      {!following && (
        <IconButton
          className="floater bottom"
          icon={ArrowDown}
          label="Go to the latest"
          onClick={() => goToBookmark(follower.key, undefined)}
        />
      )}
    </div>
  );
}

interface Geometry {
  top: number;
  content: number;
  room: number;
}

/**
 * Whether the view moved up because the reader scrolled. It also moves up when the content shrinks
 * or the box grows, and new text may hide that the content shrank. So without a recent gesture, any
 * change in the content's height rules the reader out.
 */
function readerWentUp(before: Geometry, now: Geometry, afterGesture: boolean): boolean {
  const mayBePulled = afterGesture ? now.content < before.content : now.content !== before.content;
  return now.top < before.top && now.room === before.room && !mayBePulled;
}

/** The index of the bookmarked item, or -1 if there is no bookmark or its item is not loaded. */
function bookmarkIndex({ key, view }: Follower): number {
  const id = loadBookmark(key)?.itemId;
  return view.getState().items.findIndex((item) => item.id === id);
}

function bookmarkOf(list: VirtualizerHandle, items: Item[]): Bookmark | undefined {
  const index = list.findItemIndex(list.scrollOffset);
  const item = items[index];
  const turnsBack = items.slice(index).filter(({ kind }) => kind === "prompt").length;
  return (
    item && { itemId: item.id, offset: list.scrollOffset - list.getItemOffset(index), turnsBack }
  );
}
