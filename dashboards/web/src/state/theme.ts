// Which theme is in effect, for code that cannot take its colours from the stylesheet.

const DARK = matchMedia("(prefers-color-scheme: dark)");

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
