// Lets xterm.js run under the console's content security policy, which forbids inline styles.
//
// xterm.js writes `<style>` elements and `style` attributes. This file has it apply the same rules
// through the CSS object model, which the policy allows.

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

/** The private parts of xterm.js that colour a cell. A test fails if a release moves them. */
interface Internals {
  _core: { _renderService: { _renderer: { value: { _rowFactory: RowFactory } } } };
}

interface RowFactory {
  _addStyle(cell: HTMLElement, declaration: string): void;
}

export function openWithoutInlineStyles(terminal: Terminal, box: HTMLElement): void {
  // xterm.js makes all of its `<style>` elements during `open`.
  const original = document.createElement.bind(document);
  const createElement = (tag: string): HTMLElement =>
    tag === "style" ? new AdoptedStyle() : original(tag);
  Object.assign(document, { createElement });
  try {
    terminal.open(box);
  } finally {
    Reflect.deleteProperty(document, "createElement");
  }
  const renderer = (terminal as unknown as Internals)._core._renderService._renderer.value;
  renderer._rowFactory._addStyle = (cell, declaration) => (cell.style.cssText += declaration);
}
