// A terminal's colours in the light and the dark theme.

import type { ITheme } from "@xterm/xterm";
import { isDarkTheme } from "../state/theme";

const LIGHT: ITheme = {
  selectionBackground: "#1b6b4840",
  black: "#1a211d",
  red: "#b3261e",
  green: "#1b6b48",
  yellow: "#8f4e00",
  blue: "#1a62b5",
  magenta: "#8a3fb0",
  cyan: "#0b7285",
  white: "#cdd1c7",
  brightBlack: "#59635c",
  brightRed: "#d1362c",
  brightGreen: "#1f8656",
  brightYellow: "#a86400",
  brightBlue: "#2b76d1",
  brightMagenta: "#a150c9",
  brightCyan: "#0d849b",
  brightWhite: "#ffffff",
};

const DARK: ITheme = {
  selectionBackground: "#63cf9b40",
  black: "#282e2a",
  red: "#f47067",
  green: "#63cf9b",
  yellow: "#f3b55f",
  blue: "#6cb0ff",
  magenta: "#cf9df5",
  cyan: "#56cfe1",
  white: "#cdd5cf",
  brightBlack: "#7a857d",
  brightRed: "#ff9288",
  brightGreen: "#8be3b8",
  brightYellow: "#ffd08a",
  brightBlue: "#9ac9ff",
  brightMagenta: "#e2bfff",
  brightCyan: "#8be4f0",
  brightWhite: "#ffffff",
};

/** Takes the text and background colours from `box`, which the console's stylesheet colours. */
export function coloursOf(box: HTMLElement): ITheme {
  const { color, backgroundColor } = getComputedStyle(box);
  return {
    ...(isDarkTheme() ? DARK : LIGHT),
    foreground: color,
    background: backgroundColor,
    cursor: color,
    cursorAccent: backgroundColor,
  };
}
