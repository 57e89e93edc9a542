// Lets xterm.js run under the console's content security policy, which forbids inline styles.
//
// xterm.js writes `<style>` elements and `style` attributes. This file gives it elements that apply
// the same rules through the CSS object model, which the policy allows.

import type { Terminal } from "@xterm/xterm";

/** Stands in for a `<style>` element. Its rules apply while it is in the page. */
class AdoptedStyle extends HTMLElement {
  #sheet = new CSSStyleSheet();

  override get textContent(): string {
    return "";
  }

  override set textContent(rules: string) {
    this.#sheet.replaceSync(rules);
  }

  connectedCallback(): void {
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, this.#sheet];
  }

  disconnectedCallback(): void {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((it) => it !== this.#sheet);
  }
}
customElements.define("adopted-style", AdoptedStyle);

function setAttribute(this: HTMLElement, name: string, value: string): void {
  if (name === "style") this.style.cssText = value;
  else Element.prototype.setAttribute.call(this, name, value);
}

function createElement(tag: string): HTMLElement {
  if (tag === "style") return new AdoptedStyle();
  const element = Document.prototype.createElement.call(document, tag);
  if (tag === "span") element.setAttribute = setAttribute;
  return element;
}

const documentForXterm = new Proxy(document, {
  get(target, name) {
    if (name === "createElement") return createElement;
    const value: unknown = Reflect.get(target, name);
    return typeof value === "function" ? value.bind(target) : value;
  },
});

export function openWithoutInlineStyles(terminal: Terminal, box: HTMLElement): void {
  terminal.options.documentOverride = documentForXterm;
  // xterm.js ignores the override when it makes its scroll bar's style, which it does in `open`.
  Object.assign(document, { createElement });
  try {
    terminal.open(box);
  } finally {
    Reflect.deleteProperty(document, "createElement");
  }
}
