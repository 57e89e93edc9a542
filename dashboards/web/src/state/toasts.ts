// Short messages, including those that report a failed action.

import { create } from "zustand";
import { sentence } from "../ui/format";

interface Toast {
  id: number;
  text: string;
  failed: boolean;
}

export const useToasts = create<{ toasts: Toast[] }>(() => ({ toasts: [] }));

let lastId = 0;

export function toast(text: string, failed = false): void {
  const id = ++lastId;
  useToasts.setState(({ toasts }) => ({
    toasts: [...toasts.filter((it) => it.text !== text).slice(-2), { id, text, failed }],
  }));
  setTimeout(() => dismiss(id), failed ? 12_000 : 4000);
}

export function dismiss(id: number): void {
  useToasts.setState(({ toasts }) => ({ toasts: toasts.filter((it) => it.id !== id) }));
}

export function messageOf(error: unknown): string {
  return sentence(error instanceof Error ? error.message : String(error));
}

/** Lets an action run, and shows a toast if it fails. */
export function attempt(action: Promise<unknown>): void {
  action.catch((error: unknown) => toast(messageOf(error), true));
}
