// The console's colours, under the names that VS Code gives a page.

import type { Theme } from "../frame/messages";
import { isDarkTheme } from "../state/theme";

const COLOURS: Record<string, string> = {
  "var(--page)": `editor-background sideBar-background panel-background terminal-background
    editorGutter-background tab-activeBackground app:background app:root-background`,
  "var(--raised)": `input-background dropdown-background menu-background checkbox-background
    editorWidget-background editorHoverWidget-background editorSuggestWidget-background
    quickInput-background notifications-background`,
  "var(--sunken)": `textCodeBlock-background textBlockQuote-background textPreformat-background
    sideBarSectionHeader-background keybindingLabel-background banner-background app:code-background`,
  "var(--hover)": `list-hoverBackground toolbar-hoverBackground editor-lineHighlightBackground
    button-secondaryHoverBackground`,
  "var(--chosen)": `list-activeSelectionBackground list-inactiveSelectionBackground badge-background
    menu-selectionBackground toolbar-activeBackground button-secondaryBackground
    inputOption-activeBackground editor-inactiveSelectionBackground`,
  "var(--line)": `panel-border widget-border sideBar-border editorGroup-border menu-border
    editorWidget-border editorHoverWidget-border textSeparator-foreground menu-separatorBackground
    sideBarActivityBarTop-border chat-requestBorder widget-shadow`,
  "var(--line-strong)": `input-border inlineChatInput-border dropdown-border checkbox-border
    textBlockQuote-border keybindingLabel-border scrollbarSlider-background
    scrollbarSlider-hoverBackground scrollbarSlider-activeBackground`,
  "var(--text)": `foreground editor-foreground sideBar-foreground input-foreground icon-foreground
    dropdown-foreground menu-foreground menu-selectionForeground checkbox-foreground
    badge-foreground button-secondaryForeground list-activeSelectionForeground terminal-foreground
    editorWidget-foreground editorHoverWidget-foreground textPreformat-foreground
    keybindingLabel-foreground editorCursor-foreground banner-foreground`,
  "var(--muted)": `descriptionForeground disabledForeground input-placeholderForeground
    editorLineNumber-foreground app:secondary-text app:text-secondary`,
  "var(--accent)": `focusBorder textLink-foreground textLink-activeForeground progressBar-background
    inputOption-activeBorder list-highlightForeground charts-green testing-iconPassed
    gitDecoration-addedResourceForeground app:link app:link-color app:link-foreground`,
  "var(--accent-fill)": "button-background button-hoverBackground",
  "var(--accent-wash)": "editor-selectionBackground",
  "var(--warning)": "editorWarning-foreground charts-yellow charts-orange list-warningForeground",
  "var(--warning-wash)": "inputValidation-warningBackground editor-findMatchHighlightBackground",
  "var(--danger)": `errorForeground editorError-foreground inputValidation-errorBorder charts-red
    testing-iconFailed gitDecoration-deletedResourceForeground`,
  "var(--danger-wash)": "inputValidation-errorBackground",
  "var(--added)": "diffEditor-insertedLineBackground diffEditor-insertedTextBackground",
  "var(--removed)": "diffEditor-removedLineBackground diffEditor-removedTextBackground",
  "light-dark(#1a62b5, #6cb0ff)": "charts-blue editorInfo-foreground",
  white: "button-foreground",
};

export function currentTheme(): Theme {
  const root = document.documentElement;
  const [sans, mono] = ["--sans", "--mono"].map((it) =>
    getComputedStyle(root).getPropertyValue(it),
  );
  const variables: Theme["variables"] = {
    "--vscode-font-family": `${sans}`,
    "--vscode-chat-font-family": `${sans}`,
    "--vscode-editor-font-family": `${mono}`,
    "--app-font-family-mono": `${mono}`,
    "--vscode-font-size": "13px",
    "--vscode-chat-font-size": "13px",
    "--vscode-editor-font-size": "12px",
    "--vscode-font-weight": "normal",
    "--vscode-editor-font-weight": "normal",
  };
  // Resolve each variable to a plain colour, since scripts read them too.
  const swatch = root.appendChild(document.createElement("span"));
  swatch.style.setProperty("transition", "none", "important");
  for (const [colour, names] of Object.entries(COLOURS)) {
    swatch.style.color = colour;
    const { color } = getComputedStyle(swatch);
    for (const name of names.split(/\s+/)) {
      variables[name.includes(":") ? `--${name.replace(":", "-")}` : `--vscode-${name}`] = color;
    }
  }
  swatch.remove();
  return { kind: isDarkTheme() ? "dark" : "light", variables };
}
