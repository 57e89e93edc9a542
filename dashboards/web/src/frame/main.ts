// Runs in the sandboxed frame: it imitates VS Code's webview, and then writes the extension's page.

import { Assets } from "./assets";
import type { FromFrame, PageDocument, Theme, ToFrame } from "./messages";

declare const canopy: PageDocument & { theme: Theme; port: MessagePort };

/** The styles that VS Code gives every page. They are in a layer, so the page's own styles win. */
const DEFAULT_STYLES = `@layer webview {
  html { scrollbar-color: var(--vscode-scrollbarSlider-background) transparent }
  body {
    margin: 0; padding: 0 20px;
    background: var(--vscode-editor-background); color: var(--vscode-editor-foreground);
    font: var(--vscode-font-weight) var(--vscode-font-size) var(--vscode-font-family);
  }
  img, video { max-width: 100%; max-height: 100% }
  a { color: var(--vscode-textLink-foreground) }
  code { font-family: var(--vscode-editor-font-family); color: var(--vscode-textPreformat-foreground) }
  blockquote { background: var(--vscode-textBlockQuote-background); border-color: var(--vscode-textBlockQuote-border) }
  :focus-visible { outline: 1px solid var(--vscode-focusBorder); outline-offset: -1px }
}`;
/**
 * The `keyCode` that WebKit gives the Enter that ends an input method's composition. Its
 * `isComposing` is already false.
 */
const IME_KEY = 229;

const { port, html, userScripts } = canopy;
const postToConsole = (message: FromFrame): void => port.postMessage(message);
const assets = new Assets((path) => postToConsole({ type: "asset", path }));

port.onmessage = ({ data }: MessageEvent<ToFrame>) => {
  if (data.type === "asset_response") assets.receive(data);
  else if (data.type === "theme") applyTheme(document, (canopy.theme = data.theme));
  else window.postMessage(data, "*");
};

function applyTheme({ documentElement: root, body }: Document, { kind, variables }: Theme): void {
  Object.entries(variables).forEach(([name, value]) => root.style.setProperty(name, value));
  root.style.colorScheme = kind;
  body?.classList.remove("vscode-light", "vscode-dark");
  body?.classList.add(`vscode-${kind}`);
  body?.setAttribute("data-vscode-theme-kind", `vscode-${kind}`);
}

function provideApi(): void {
  let state: unknown;
  const api = {
    postMessage: (message: unknown) =>
      postToConsole({ type: "post", message: JSON.parse(JSON.stringify(message)) }),
    getState: () => state,
    setState: (next: unknown) => (state = next),
  };
  Object.assign(window, { acquireVsCodeApi: () => api });
  // Replace both kinds of storage, since the real ones throw in a sandbox.
  for (const name of ["localStorage", "sessionStorage"]) {
    const stored = new Map<string, string>();
    const value = {
      getItem: (key: string) => stored.get(key) ?? null,
      setItem: (key: string, item: unknown) => void stored.set(key, String(item)),
      removeItem: (key: string) => void stored.delete(key),
      clear: () => stored.clear(),
    };
    Object.defineProperty(window, name, { value });
  }
}

function listen(): void {
  addEventListener("focus", () => postToConsole({ type: "focus" }));
  addEventListener("keydown", (it) => it.keyCode === IME_KEY && it.stopPropagation(), true);
  addEventListener("click", (event) => {
    const url = (event.target as Element).closest?.("a[href]")?.getAttribute("href");
    if (!url || url.startsWith("#") || event.defaultPrevented) return;
    event.preventDefault();
    postToConsole({ type: "link", url });
  });
}

async function write(): Promise<void> {
  const page = new DOMParser().parseFromString(html, "text/html");
  const create = (tag: string, textContent: string): Element =>
    Object.assign(page.createElement(tag), { textContent });
  const scripts = (early: boolean): Element[] =>
    userScripts
      .filter((it) => it.atDocumentStart === early)
      .map((it) => create("script", it.source));
  const files = Array.from(page.querySelectorAll("link[href], script[src], img[src]"));
  await Promise.all(
    files.map(async (element) => {
      const name = element.localName === "link" ? "href" : "src";
      element.setAttribute(name, await assets.resolve(element.getAttribute(name) ?? ""));
    }),
  );
  page.head.prepend(create("style", DEFAULT_STYLES), ...scripts(true));
  page.body.append(...scripts(false));
  applyTheme(page, canopy.theme);
  provideApi();
  assets.interceptImages();
  // `document.open` removes every listener, so they are added after it.
  document.open();
  listen();
  document.write(`<!doctype html>${page.documentElement.outerHTML}`);
  document.close();
}

void write();
