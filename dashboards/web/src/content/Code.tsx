import { memo, type ReactNode } from "react";
import { highlight, useHighlighter } from "./highlight";
import { sanitized } from "./sanitize";

export const Code = memo(function Code({
  text,
  language,
}: {
  text: string;
  language: string;
}): ReactNode {
  useHighlighter();
  const html = highlight(text, language);
  return html ? <code dangerouslySetInnerHTML={sanitized(html)} /> : <code>{text}</code>;
});

const INVISIBLE = /(?![\n\t ])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}]/u;
/** The invisible characters that ordinary emoji are made with, each in its proper place. */
const EMOJI_PARTS = [
  /(?<=\p{Extended_Pictographic})\uFE0F/u,
  /(?<=[\d#*])\uFE0F(?=\u20E3)/u,
  /(?<=\p{Extended_Pictographic}(?:\uFE0F|\p{Emoji_Modifier})?)\u200D(?=\p{Extended_Pictographic})/u,
];
const DECEPTIVE = new RegExp(
  `((?!${EMOJI_PARTS.map((it) => it.source).join("|")})${INVISIBLE.source})`,
  "u",
);

export const isDeceptive = (text: string): boolean => DECEPTIVE.test(text);

/**
 * Shows text that the user must see exactly, such as a command to approve. Each character that is
 * invisible or reorders others is spelled out.
 */
export function Exact({ text }: { text: string }): ReactNode {
  return text.split(DECEPTIVE).map((piece, place) => {
    if (place % 2 === 0) return piece;
    const point = piece.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    return <mark key={place}>U+{point}</mark>;
  });
}
