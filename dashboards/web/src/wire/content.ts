import type { Content } from "./types";

/** Joins the text blocks of a prompt, and leaves out its attachments. */
export function textOf(content: Content[]): string {
  return content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("\n");
}
