// Numbers, times and names as people read them.

export function ago(unixSeconds: number): string {
  const minutes = Math.floor((Date.now() / 1000 - unixSeconds) / 60);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes}m`;
  if (minutes < 60 * 24) return `${Math.floor(minutes / 60)}h`;
  if (minutes < 60 * 24 * 30) return `${Math.floor(minutes / 60 / 24)}d`;
  return day(unixSeconds);
}

export function day(unixSeconds: number): string {
  return new Date(unixSeconds * 1000).toLocaleDateString([], { month: "short", day: "numeric" });
}

export function clockTime(unixSeconds: number): string {
  const time = new Date(unixSeconds * 1000);
  const weekday = time.toDateString() === new Date().toDateString() ? undefined : "short";
  return time.toLocaleTimeString([], { weekday, hour: "numeric", minute: "2-digit" });
}

/** A time that may be days away, such as `tomorrow at 9:00` or `Mon, Mar 8 at 9:00`. */
export function dayAndTime(unixSeconds: number): string {
  const time = new Date(unixSeconds * 1000);
  const now = new Date();
  const midnight = (date: Date): number => new Date(date).setHours(0, 0, 0, 0);
  // Rounding allows for the days on which the clocks change.
  const daysAhead = Math.round((midnight(time) - midnight(now)) / 86_400_000);
  const year = time.getFullYear() === now.getFullYear() ? undefined : "numeric";
  const date =
    ["yesterday", "today", "tomorrow"][daysAhead + 1] ??
    time.toLocaleDateString([], { weekday: "short", day: "numeric", month: "short", year });
  return `${date} at ${time.toLocaleTimeString([], { hour: "numeric", minute: "2-digit" })}`;
}

export function bytes(count: number): string {
  if (count < 1024) return `${count} B`;
  if (count < 2 ** 20) return `${Math.round(count / 2 ** 10)} KiB`;
  if (count < 2 ** 30) return `${Math.round(count / 2 ** 20)} MiB`;
  return `${(count / 2 ** 30).toFixed(1)} GiB`;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

export function baseName(path: string): string {
  return path.split("/").findLast(Boolean) ?? path;
}

/** `claude-opus-4-1-20250805` as `Opus 4.1`. Any other name stays as it is. */
export function modelName(id: string): string {
  const [, family, version = ""] = /^claude-([a-z]+)((?:-\d{1,2})+)(?:-\d{8})?$/.exec(id) ?? [];
  return family ? `${words(family)} ${version.slice(1).replace("-", ".")}` : id;
}

/** Capitalises the first word, unless it is a name such as `notes.txt`, `src/main` or canopy. */
export function sentence(text: string): string {
  const startsWithWord = /^(?!canopy\b)[\p{Ll}']+[:,]?(\s|$)/u.test(text);
  return startsWithWord ? capitalised(text) : text;
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** `five_hour` and `acceptEdits` as words. */
export function words(name: string): string {
  const spaced = name.replaceAll("_", " ").replace(/(?<=[a-z])(?=[A-Z])/g, " ");
  return capitalised(spaced.toLowerCase());
}

/** The modes whose names are not just their ids in words. A running session uses the same names. */
const MODE_NAMES: Record<string, string> = {
  default: "Ask first",
  dontAsk: "Deny instead of asking",
};

export function modeName(mode: string): string {
  return MODE_NAMES[mode] ?? words(mode);
}

/** The shortest end of `path` that none of the other paths has, such as `shop/api`. */
export function distinctName(path: string, paths: string[]): string {
  const parts = path.split("/").filter(Boolean);
  for (let length = 1; length < parts.length; length++) {
    const name = parts.slice(-length).join("/");
    if (!paths.some((other) => other !== path && other.endsWith(`/${name}`))) return name;
  }
  return parts.length > 1 ? path : baseName(path);
}
