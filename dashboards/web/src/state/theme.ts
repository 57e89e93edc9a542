// The theme, which all tabs share.

import { create } from "zustand";
import { persist } from "zustand/middleware";

export type Theme = "system" | "light" | "dark";

export const useTheme = create(persist(() => ({ theme: "system" as Theme }), { name: "theme" }));

export function watchTheme(): void {
  const apply = (): void =>
    void (document.documentElement.dataset.theme = useTheme.getState().theme);
  apply();
  useTheme.subscribe(apply);
  addEventListener("storage", ({ key }) => key === "theme" && void useTheme.persist.rehydrate());
}

const DARK = matchMedia("(prefers-color-scheme: dark)");

/** Whether the theme is dark, for code that cannot take its colours from the stylesheet. */
export function isDarkTheme(): boolean {
  const chosen = document.documentElement.dataset.theme;
  return chosen === "dark" || (chosen !== "light" && DARK.matches);
}

/** Calls `changed` when the theme changes, and returns the function that unsubscribes. */
export function onThemeChange(changed: () => void): () => void {
  const observer = new MutationObserver(changed);
  observer.observe(document.documentElement, { attributeFilter: ["data-theme"] });
  DARK.addEventListener("change", changed);
  return () => {
    observer.disconnect();
    DARK.removeEventListener("change", changed);
  };
}
