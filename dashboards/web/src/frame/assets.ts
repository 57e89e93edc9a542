// Loads the extension's files. The frame has no network access, so it requests each file from the
// console, and serves it from a blob URL.

import { decodeBase64 } from "../wire/base64";
import type { AssetResponse } from "./messages";

const SCHEME = /^canopy-asset:\/\/ext\//;
/**
 * A made-up base for resolving relative URLs, since browsers disagree on how to do that under a
 * custom scheme.
 */
const ROOT = "https://extension.invalid/";
const CSS_URL = /url\(\s*(["']?)([^"')]+)\1\s*\)/g;

/** The path of the extension's file that `reference` names, or nothing for any other URL. */
function pathOf(reference: string, from = ""): string | undefined {
  if (!reference || reference.startsWith("#")) return undefined;
  try {
    const url = new URL(reference.replace(SCHEME, ROOT), ROOT + from);
    return url.href.startsWith(ROOT) ? decodeURIComponent(url.pathname.slice(1)) : undefined;
  } catch {
    return undefined;
  }
}

export class Assets {
  #urls = new Map<string, Promise<string>>();
  #waiting = new Map<string, (response: AssetResponse) => void>();

  constructor(private readonly request: (path: string) => void) {}

  receive(response: AssetResponse): void {
    this.#waiting.get(response.id)?.(response);
    this.#waiting.delete(response.id);
  }

  async resolve(reference: string, from?: string): Promise<string> {
    const path = pathOf(reference, from);
    if (path === undefined) return reference;
    const url = this.#urls.get(path) ?? this.#load(path);
    this.#urls.set(path, url);
    return url;
  }

  /** Intercepts `src` on images, so that those that the page adds later are loaded this way too. */
  interceptImages(): void {
    const { prototype } = HTMLImageElement;
    const set = (image: Element, name: string, value: string): void =>
      Element.prototype.setAttribute.call(image, name, value);
    const wanted = new WeakMap<Element, string>();
    const load = (image: Element, source: string): void => {
      wanted.set(image, source);
      if (pathOf(source) === undefined) return set(image, "src", source);
      void this.resolve(source).then(
        (url) => wanted.get(image) === source && set(image, "src", url),
      );
    };
    prototype.setAttribute = function (name, value) {
      if (name === "src") load(this, String(value));
      else set(this, name, value);
    };
    Object.defineProperty(prototype, "src", {
      set(this: Element, source: unknown) {
        load(this, String(source));
      },
    });
  }

  async #load(path: string): Promise<string> {
    const { mime, base64, error } = await new Promise<AssetResponse>((resolve) => {
      this.#waiting.set(path, resolve);
      this.request(path);
    });
    if (error) console.error(`${path}: ${error}`);
    const bytes = decodeBase64(base64 ?? "");
    const content = mime === "text/css" ? await this.#styles(bytes, path) : bytes;
    return URL.createObjectURL(new Blob([content], { type: `${mime};charset=utf-8` }));
  }

  async #styles(bytes: Uint8Array, path: string): Promise<string> {
    const css = new TextDecoder().decode(bytes);
    const references = Array.from(css.matchAll(CSS_URL), ([, , reference = ""]) => reference);
    const urls = await Promise.all(references.map((it) => this.resolve(it, path)));
    let place = -1;
    return css.replace(CSS_URL, (whole, _, reference) =>
      urls[++place] === reference ? whole : `url("${urls[place]}")`,
    );
  }
}
