// Markdown as HTML. Raw HTML stays text, and nothing in it can make the page fetch anything.

import MarkdownIt, { type Env, type Token } from "markdown-it";
import cjkFriendly from "markdown-it-cjk-friendly";
import { highlight } from "./highlight";

const markdown = new MarkdownIt({ linkify: true, breaks: true }).use(cjkFriendly);
const { escapeHtml } = markdown.utils;
const { rules } = markdown.renderer;

// Don't link bare domains, since file names such as `main.rs` and `setup.py` look like them.
markdown.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
// Accept every link here, since the rules below decide how each is shown.
markdown.validateLink = () => true;

const WEB = /^(https?|mailto):/i;
const OTHER_SCHEME = /^(?!file:)[a-z][a-z0-9+-]*:(?!\d)|^\/\/|^#/i;
const INLINE_PICTURE = /^data:image\/(png|jpeg|gif|webp);base64,/;
const SOURCE_FILE =
  /^[\w@.-]+\.(rs|[cm]?[jt]sx?|py|go|rb|java|kt|swift|[ch](pp)?|css|html|md|txt|json|toml|ya?ml|sh|sql|csv|log|png|jpg|svg|pdf)(:\d+)*$/;
const PATH = /^\/?([\p{L}\p{N}_@.-]+\/)+[\p{L}\p{N}_@.-]+\.\w{1,8}(:\d+)*$/u;

function openingTag(address: string): string {
  if (WEB.test(address)) {
    const href = escapeHtml(address);
    return `<a href="${href}" title="${href}" target="_blank" rel="noopener noreferrer">`;
  }
  if (OTHER_SCHEME.test(address) || !address) return "<a>";
  const path = markdown.normalizeLinkText(address).replace(/^file:\/\/|(#.*|(:\d+)+)$/g, "");
  return `<a href="#file" data-file="${escapeHtml(path)}">`;
}

const attribute = (token: Token | undefined, name: string): string =>
  String(token?.attrGet(name) ?? "");

rules.link_open = (tokens, at) => openingTag(attribute(tokens[at], "href"));

rules.image = (tokens, at) => {
  const source = attribute(tokens[at], "src");
  const text = escapeHtml(tokens[at]?.content ?? "");
  if (INLINE_PICTURE.test(source)) return `<img src="${escapeHtml(source)}" alt="${text}">`;
  return `${openingTag(source)}[image${text && `: ${text}`}]</a>`;
};

rules.code_inline = (tokens, at) => {
  const text = tokens[at]?.content ?? "";
  const code = `<code>${escapeHtml(text)}</code>`;
  const isFile = text.length < 300 && (PATH.test(text) || SOURCE_FILE.test(text));
  return isFile && tokens[at]?.level === 0 ? `${openingTag(text)}${code}</a>` : code;
};

rules.fence = rules.code_block = (tokens, at) => {
  const { content = "", info = "" } = tokens[at] ?? {};
  const [language = ""] = info.trim().split(/[\s,]/);
  const code = highlight(content, language) ?? escapeHtml(content);
  const bar = `<span>${escapeHtml(language)}</span><button type="button" data-copy>Copy</button>`;
  return `<div class="fence"><div>${bar}</div><pre tabindex="0"><code>${code}</code></pre></div>`;
};

rules.table_open = () => '<div class="table" tabindex="0"><table>';
rules.table_close = () => "</table></div>";

// Align cells with an attribute, since the content security policy forbids `style`.
rules.th_open = rules.td_open = (tokens, at) =>
  `<${tokens[at]?.tag} align="${attribute(tokens[at], "style").split(":")[1] ?? "left"}">`;

const BOXES: Record<string, string | undefined> = { "[ ] ": "☐ ", "[x] ": "☑ " };

rules.text = (tokens, at) => {
  const text = tokens[at]?.content ?? "";
  const box = at === 0 && BOXES[text.slice(0, 4)];
  return escapeHtml(box ? box + text.slice(4) : text);
};

export interface Block {
  /** Equal sources give equal HTML. */
  source: string;
  html(): string;
}

/** Always parses the whole text so far, so that the result cannot depend on how it was chunked. */
export function blocksOf(text: string): Block[] {
  const env: Env = {};
  const groups: Token[][] = [];
  for (const token of markdown.parse(text, env)) {
    if (token.level === 0 && token.nesting >= 0) groups.push([]);
    groups.at(-1)?.push(token);
  }
  // A link may be defined after the block that uses it, so each block's source includes the size of
  // the definitions, and changes when they do.
  const definitionsSize = JSON.stringify(env.references ?? "").length;
  const lines = text.split(/\r\n?|\n/);
  return groups.map((tokens) => ({
    source: [definitionsSize, ...lines.slice(...(tokens[0]?.map ?? [0, 0]))].join("\n"),
    html: () => markdown.renderer.render(tokens, markdown.options, env),
  }));
}
