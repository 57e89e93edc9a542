// Whether this browser is logged in, and logging it in and out.

import { clear } from "idb-keyval";
import { create } from "zustand";
import { generalStore, outboxStore } from "../storage/database";
import { forgetToken, loadToken, saveToken } from "../wire/token";
import { Link } from "../wire/link";
import type { LoggedIn } from "../wire/types";
import { control, useDaemon } from "./daemon";
import { setAddress } from "./history";
import { forgetRoster } from "./lastRoster";
import { followAddress } from "./navigation";
import { holdPrompts } from "./outbox";
import { messageOf, toast } from "./toasts";

interface Login {
  /** At "unreadable", the browser's storage has failed, and may still hold a login. */
  stage: "checking" | "unreadable" | "out" | "in";
  problem?: string;
  /**
   * Whether this browser has just logged in through `canopy pair`, which now waits for a test
   * notification.
   */
  justPaired: boolean;
}

/** A key in `localStorage` that is set while a logout has yet to empty the databases. */
const LOGGING_OUT = "logging out";
const UNREACHABLE = "the daemon cannot be reached; check that it runs";

export const useLogin = create<Login>(() => ({ stage: "checking", justPaired: false }));

/**
 * Logs in with the code in the address, or else with the stored token. The code is removed from the
 * address at once, so that no history entry or bookmark keeps it.
 */
export async function restoreLogin(): Promise<void> {
  const link = new URLSearchParams(location.hash.slice(1));
  const code = link.get("login");
  link.delete("login");
  if (code !== null) {
    setAddress(link.size > 0 ? `/#${link}` : "/");
    followAddress(link.toString(), true);
  }
  if (localStorage.getItem(LOGGING_OUT)) await emptyDatabases();
  if (code && (await logIn(code))) return;
  try {
    const token = await loadToken();
    if (token) enter(token);
    else useLogin.setState({ stage: "out" });
  } catch (error) {
    useLogin.setState({ stage: "unreadable", problem: messageOf(error) });
  }
}

export async function logIn(code: string): Promise<boolean> {
  try {
    // Send the previous token too, so that a browser that logs in again stays one device.
    const earlier = await loadToken().catch(() => undefined);
    const isNewDevice = !earlier || (await isRevoked(earlier));
    const response = await fetch("/login", {
      method: "POST",
      referrerPolicy: "same-origin",
      headers: { "Content-Type": "application/json", ...(earlier && bearer(earlier)) },
      body: JSON.stringify({ code, name: deviceName() }),
    }).catch(() => Promise.reject(new Error(UNREACHABLE)));
    const text = await response.text();
    const isJson = response.headers.get("Content-Type")?.includes("json");
    // A server error that is not JSON comes from a proxy, which could not reach the daemon.
    if (!isJson && response.status >= 500) throw new Error(UNREACHABLE);
    const answer = (isJson ? JSON.parse(text) : { error: text }) as LoggedIn & { error?: string };
    if (!response.ok) throw new Error(answer.error);
    if (isNewDevice) await holdPrompts("This was written before the device was logged out.");
    // The code is now used up, so go on with this login even if it cannot be stored.
    await saveToken(answer.token).catch((error: unknown) => toast(messageOf(error), true));
    useLogin.setState({ justPaired: answer.paired, problem: undefined });
    enter(answer.token);
    return true;
  } catch (error) {
    useLogin.setState({ problem: messageOf(error) });
    return false;
  }
}

/**
 * Revokes this device, and deletes all that the console has stored, including drafts and unsent
 * prompts.
 */
export async function logOut(id: string): Promise<void> {
  // Revoking may close this browser's own socket before the answer comes.
  await control.call("revoke_device", { id }).catch(async (error: unknown) => {
    if (!(await isRevoked(Link.token))) throw error;
  });
  forgetRoster();
  localStorage.clear();
  sessionStorage.clear();
  localStorage.setItem(LOGGING_OUT, "true");
  await emptyDatabases();
  location.replace("/");
}

/** Empties the databases after a logout. If that fails, the next load of the page tries again. */
async function emptyDatabases(): Promise<void> {
  await Promise.all([clear(generalStore), clear(outboxStore)]).then(
    () => localStorage.removeItem(LOGGING_OUT),
    () => {},
  );
}

function bearer(token: string): Record<string, string> {
  return { Authorization: `Bearer ${token}` };
}

async function isRevoked(token: string): Promise<boolean> {
  const response = await fetch("/login", { headers: bearer(token) }).catch(() => undefined);
  return response?.status === 401;
}

function enter(token: string): void {
  Link.token = token;
  useLogin.setState({ stage: "in" });
  // Reconnect, since the open sockets still use the previous login.
  Array.from(Link.all).forEach((link) => (link.close(), link.open()));
  control.open();
}

/**
 * Checks the login after each failed connection, since a browser does not say why a socket was
 * refused.
 */
export function watchLogin(): void {
  useDaemon.subscribe(async ({ connection }) => {
    if (connection !== "offline" || useLogin.getState().stage !== "in") return;
    const token = Link.token;
    if (!(await isRevoked(token)) || token !== Link.token) return;
    // Another tab may have logged in anew.
    const stored = await loadToken().catch(() => undefined);
    if (stored && stored !== token) return enter(stored);
    useLogin.setState({ stage: "out", problem: "This device has been logged out." });
    control.close();
    forgetRoster();
    // A revoked token that stays stored is harmless, since the daemon refuses it.
    await forgetToken().catch(() => {});
  });
}

function deviceName(): string {
  const first = (names: Record<string, RegExp>): string | undefined =>
    Object.keys(names).find((name) => names[name]?.test(navigator.userAgent));
  const browser = matchMedia("(display-mode: standalone)").matches
    ? "App"
    : first({ Firefox: /Firefox|FxiOS/, Edge: /Edg/, Chrome: /Chrome|CriOS/, Safari: /Safari/ });
  const system = first({
    iPhone: /iPhone/,
    iPad: /iPad/,
    Android: /Android/,
    Mac: /Mac/,
    Windows: /Windows/,
    Linux: /Linux/,
  });
  return [browser ?? "Browser", system].filter(Boolean).join(" on ");
}
