// Sets up xterm.js. This file is the root of a separate bundle, which `loadEmulator.ts` fetches, so
// it must import none of the console's state.

import { FitAddon } from "@xterm/addon-fit";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import { WebLinksAddon } from "@xterm/addon-web-links";
import { Terminal } from "@xterm/xterm";
import "@xterm/xterm/css/xterm.css";
import { openWithoutInlineStyles } from "./inlineStyles";
import { scrollByTouch } from "./touch";

const SCROLLBACK_LINES = 5000;

/** Opens a terminal that fills `box`, in the font of `box`, and follows its size until disposed. */
export function openEmulator(box: HTMLElement): Terminal {
  const { fontFamily, fontSize } = getComputedStyle(box);
  const terminal = new Terminal({
    // The Unicode addon needs this.
    allowProposedApi: true,
    fontFamily,
    fontSize: parseFloat(fontSize),
    linkHandler: {
      activate: openLink,
      // A program can give a link any text, so a tooltip shows where it leads.
      hover: (_, address) => (box.title = address),
      leave: () => box.removeAttribute("title"),
    },
    macOptionClickForcesSelection: true,
    // A program picks its colours without knowing the console's theme.
    minimumContrastRatio: 4.5,
    scrollback: SCROLLBACK_LINES,
  });
  const fitter = new FitAddon();
  terminal.loadAddon(fitter);
  terminal.loadAddon(new WebLinksAddon(openLink));
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = "11";
  openWithoutInlineStyles(terminal, box);
  scrollByTouch(terminal);

  fitter.fit();
  const observer = new ResizeObserver(() => fitter.fit());
  terminal.loadAddon({
    activate: () => observer.observe(box),
    dispose: () => observer.disconnect(),
  });
  return terminal;
}

/** Opens only web addresses, since any program in the terminal can print a link. */
function openLink(_: MouseEvent, address: string): void {
  if (/^https?:\/\//i.test(address)) open(address, "_blank", "noopener,noreferrer");
}
