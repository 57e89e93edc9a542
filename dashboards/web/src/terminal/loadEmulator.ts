// Fetches xterm.js and its stylesheet when the first terminal is shown.

type Emulator = typeof import("./emulator");

let loading: Promise<Emulator> | undefined;

export function loadEmulator(): Promise<Emulator> {
  loading ??= Promise.all([import("./emulator.js"), loadStylesheet("/emulator.css")]).then(
    ([emulator]) => emulator,
    () => {
      loading = undefined;
      throw new Error("the terminal could not be loaded; reload the page once the daemon is back");
    },
  );
  return loading;
}

function loadStylesheet(href: string): Promise<unknown> {
  const link = Object.assign(document.createElement("link"), { rel: "stylesheet", href });
  return new Promise((resolve, reject) => {
    link.addEventListener("load", resolve);
    link.addEventListener("error", reject);
    // The console's own stylesheet stays last, so that its rules win.
    document.head.prepend(link);
  });
}
