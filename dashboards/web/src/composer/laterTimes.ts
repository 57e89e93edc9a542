// The times that a prompt can be held until, in the browser's time zone.

import { dayAndTime } from "../ui/format";

const HOUR_MS = 3_600_000;
const FURTHEST_MS = 366 * 24 * HOUR_MS;

/**
 * The preset times. Each is computed when it is chosen, since the dialog may have been open for a
 * long time.
 */
export const QUICK_TIMES: Record<string, () => Date> = {
  "In 1 hour": () => new Date(Date.now() + HOUR_MS),
  "In 5 hours": () => new Date(Date.now() + 5 * HOUR_MS),
  Tonight: () => nextHour(2),
  "In the morning": () => nextHour(9),
};

/** The next time that the clock shows `hour`. */
function nextHour(hour: number): Date {
  const now = new Date();
  const days = now.getHours() < hour ? 0 : 1;
  return new Date(now.getFullYear(), now.getMonth(), now.getDate() + days, hour);
}

/** Writes a time as a `datetime-local` field holds it. */
export function fieldValue(time: Date): string {
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().slice(0, 16);
}

/** Reads a `datetime-local` field as Unix seconds. The error is a message for the user. */
export function parseLaterTime(value: string): number {
  const time = new Date(value).getTime();
  if (Number.isNaN(time)) throw new Error("choose the date and the time to send it");
  const described = dayAndTime(time / 1000);
  if (time <= Date.now()) throw new Error(`${described} has passed; choose a later time`);
  if (time > Date.now() + FURTHEST_MS) {
    throw new Error(`${described} is more than a year away; choose an earlier time`);
  }
  return time / 1000;
}
