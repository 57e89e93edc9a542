// Reads the digest, and tells the daemon once a person has seen it.
//
// From then on the daemon begins its digest at that mark. So this tab remembers where the digest
// that it showed began, and asks from there until the person has been away from it for a while.
// Without that, the digest would be empty after a reconnection, a reload or a visit to a session.

import { useEffect, useState, useSyncExternalStore } from "react";
import { create } from "zustand";
import { persist } from "zustand/middleware";
import { control, useDaemon } from "../state/daemon";
import { useNavigation } from "../state/navigation";
import type { Query } from "../state/query";
import { messageOf } from "../state/toasts";
import { tabStorage } from "../storage/tabStorage";
import { isRefusal } from "../wire/link";
import type { Digest } from "../wire/types";

const DAY_SECONDS = 24 * 3600;
/** A digest that is reopened within this time begins at the same point as before. */
const RESUME_WITHIN_MS = 15 * 60_000;
/** A digest is marked as read once it has been on screen for this long. */
const SEEN_AFTER_MS = 1000;

/** How far back each span goes, in seconds. */
export const SPANS = {
  "Since I last looked": undefined,
  "24 hours": DAY_SECONDS,
  "7 days": 7 * DAY_SECONDS,
};
export type Span = keyof typeof SPANS;

interface Reading {
  span: Span;
  /** Where the digest of what is new begins, in Unix seconds. */
  since?: number;
  /** The session that the reader went to, whose entry is shown when they come back. */
  openedKey?: string;
  leftAtMs?: number;
}

const FRESH: Reading = { span: "Since I last looked" };

export const useReading = create<Reading>()(
  persist<Reading>(() => FRESH, { name: "digest", storage: tabStorage() }),
);

/** Makes the next digest begin where the daemon last marked it as read. */
export function forgetReading(): void {
  useReading.setState(FRESH, true);
}

/**
 * Keeps showing the digest from the same start if the person left it only recently. Returns a
 * cleanup function, which records when they leave.
 */
function beginReading(): () => void {
  if (Date.now() - (useReading.getState().leftAtMs ?? 0) > RESUME_WITHIN_MS) forgetReading();
  const leave = (): void => void useReading.setState({ leftAtMs: Date.now() });
  addEventListener("pagehide", leave);
  return () => {
    removeEventListener("pagehide", leave);
    leave();
  };
}

async function read(span: Span): Promise<Digest> {
  const seconds = SPANS[span];
  const since = seconds ? Date.now() / 1000 - seconds : useReading.getState().since;
  return control.call("digest", { since });
}

interface DigestQuery extends Query<Digest> {
  /** Whether this digest has been marked as read. */
  isMarked: boolean;
}

/** Reads the chosen span, and again whenever the connection or the page comes back. */
export function useDigest(): DigestQuery {
  const span = useReading((reading) => reading.span);
  const epoch = useDaemon((daemon) => daemon.epoch);
  const isVisible = useSyncExternalStore(onVisibilityChange, () => !document.hidden);
  const [reloads, setReloads] = useState(0);
  const [shown, setShown] = useState<{ span: Span; data?: Digest; error?: string }>();

  useEffect(beginReading, []);
  useEffect(() => {
    if (!isVisible || span !== useReading.getState().span) return;
    let isWanted = true;
    const show = (data: Digest): void => {
      if (!SPANS[span]) useReading.setState({ since: data.since });
      setShown({ span, data });
    };
    const fail = (error: unknown): void => {
      const isStarting = useDaemon.getState().connection === "connecting";
      if (isStarting && isRefusal(error, "offline")) return;
      const kept = (last: typeof shown): Digest | undefined =>
        last?.span === span ? last.data : undefined;
      setShown((last) => ({ span, data: kept(last), error: messageOf(error) }));
    };
    read(span).then(
      (data) => isWanted && show(data),
      (error: unknown) => isWanted && fail(error),
    );
    return () => void (isWanted = false);
  }, [span, epoch, isVisible, reloads]);

  const { data, error } = shown?.span === span ? shown : {};
  // Only "Since I last looked" marks the digest as read. A span such as 24 hours may leave out
  // older events that the person has not seen.
  const isMarked = useMarkRead(SPANS[span] || !isVisible ? undefined : data?.until);
  return { data, error, isMarked, isStale: false, reload: () => setReloads(reloads + 1) };
}

/**
 * Marks the digest as read up to `until`, once it has been visible for a moment with no dialog over
 * it. Returns whether it has been marked.
 */
function useMarkRead(until: number | undefined): boolean {
  const isCovered = useNavigation((navigation) => navigation.dialogs.length > 0);
  const [marked, setMarked] = useState<number>();
  useEffect(() => {
    if (until === undefined || until === marked || isCovered) return;
    const mark = (): void => {
      // If the mark is lost, the next digest only repeats this one.
      control.callWithRetry("mark_digest_read", { until }).then(
        () => setMarked(until),
        () => {},
      );
    };
    const timer = setTimeout(mark, SEEN_AFTER_MS);
    return () => clearTimeout(timer);
  }, [until, marked, isCovered]);
  return until !== undefined && until === marked;
}

function onVisibilityChange(notify: () => void): () => void {
  document.addEventListener("visibilitychange", notify);
  return () => document.removeEventListener("visibilitychange", notify);
}
