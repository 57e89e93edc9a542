// Claude's own terminal interface and a session's shell, in a pane.

import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import {
  bash,
  button,
  command,
  composer,
  expect,
  expectAccessible,
  expectInputBox,
  log,
  logIn,
  PHONE,
  replies,
  say,
  sayInTerminal,
  screen,
  show,
  test,
} from "./fixtures.js";

const TERMINAL = "Claude's terminal";
const keyboardInput = (page) => page.getByRole("textbox", { name: "Terminal input" });

/** Opens a session in Claude's terminal, and shows that terminal. */
async function startInTerminal(page, world) {
  world.onboard();
  await world.start();
  const key = await world.open("live", { terminal: { columns: 80, rows: 24 } });
  await logIn(page, world, key);
  await button(page, TERMINAL).click();
  await expectInputBox(page, "");
  return key;
}

async function startShell(page, world) {
  await world.start();
  await logIn(page, world, await world.open("tools", { agent: "fake" }));
  await button(page, "Shell").click();
  await expect(screen(page)).toContainText(/[$#]/);
}

async function run(page, line) {
  await keyboardInput(page).focus();
  await page.keyboard.insertText(line);
  await page.keyboard.press("Enter");
}

test("a session moves into Claude's terminal on a click, and both views show its turns", async ({
  page,
  world,
}) => {
  const attached = new Set();
  page.on("websocket", (socket) => {
    socket.on(
      "framesent",
      ({ payload }) => /attach_terminal/.test(payload) && attached.add(socket),
    );
    socket.on("close", () => attached.delete(socket));
  });
  const fetched = [];
  page.context().on("request", (request) => fetched.push(new URL(request.url()).pathname));
  world.onboard();
  await world.start();
  const key = await world.open("moving");
  const row = () => world.call("find_session", { query: key });
  await logIn(page, world, key);
  await say(page, "one");
  await expect(replies(page)).toHaveText(["heard: one"]);
  await world.call("wait_turn", { key });
  expect(fetched.filter((path) => path.includes("emulator"))).toEqual([]);

  await command(page, "Show Claude's terminal");
  await expect(button(page, "Open Claude's terminal")).toBeVisible();
  expect(fetched).toEqual(expect.arrayContaining(["/emulator.js", "/emulator.css"]));
  expect((await row()).inTerminal).toBeFalsy();
  await button(page, "Open Claude's terminal").click();
  await expect(screen(page)).toContainText("heard: one");
  await expect(keyboardInput(page)).toBeFocused();
  expect(attached.size).toBeGreaterThan(0);

  // Ctrl-K deletes to the end of the line, and does not open the palette.
  await expectInputBox(page, "");
  await page.keyboard.type("oops");
  await expectInputBox(page, "oops");
  await page.keyboard.press("Control+a");
  await page.keyboard.press("Control+k");
  await expectInputBox(page, "");
  await page.keyboard.type("two");
  await expectInputBox(page, "two");
  await page.keyboard.press("Shift+Enter");
  await page.keyboard.type("lines");
  await expect(screen(page)).toContainText("lines");
  await page.keyboard.press("Enter");
  await expect(screen(page)).toContainText("heard: one | two");
  await expectAccessible(page);

  await page.keyboard.press("Control+\\");
  await expect.poll(() => attached.size).toBe(0);
  await expect(replies(page)).toHaveText(["heard: one", "heard: one | two lines"]);
  expect(await world.heard()).toEqual(["one", "two\nlines"]);
  await expect(composer(page)).toBeFocused();
  await expect(page.getByRole("combobox", { name: "Mode" })).toHaveCount(0);
  await expect(button(page, "Attach images")).toHaveCount(0);

  // The view follows a relaunch by itself, but leaves an interface that has ended alone.
  await button(page, "Runs in Claude's terminal").click();
  await expectInputBox(page, "");
  await page.keyboard.type("forgotten");
  await expectInputBox(page, "forgotten");
  await world.call("restart_session", { key });
  await sayInTerminal(page, "/exit");
  await expect(page.getByText("Claude's terminal has ended.")).toBeVisible();
  await expect.poll(async () => (await row()).inTerminal).toBeFalsy();
  await button(page, "Open it again").click();
  await expect(button(page, "Open it again")).toBeHidden();
  await expectInputBox(page, "");
});

test("a turn or a background task is not ended by moving, unless the user says so", async ({
  page,
  world,
}) => {
  world.onboard();
  await world.start();
  const input = { command: "tail -f /dev/null", description: "Watch", run_in_background: true };
  await world.script("serve", { tool: "Bash", input }, { gate: "turn" }, { text: "Serving." });
  const key = await world.open("busy", { initialPrompt: "serve", args: ["--allowedTools=Bash"] });
  await logIn(page, world, key);
  await button(page, TERMINAL).click();
  await button(page, "Open Claude's terminal").click();
  await expect(page.getByRole("alert")).toContainText("in a turn");

  await world.openGate("turn");
  await world.call("wait_turn", { key });
  await button(page, "Open Claude's terminal").click();
  await expect(page.getByRole("alert")).toContainText("Watch");
  await button(page, "Stop that work and open").click();
  await expect(screen(page)).toContainText("Serving.");
});

test("a prompt waits behind a draft until it is sent anyway, and behind a dialog", async ({
  page,
  world,
}) => {
  await startInTerminal(page, world);
  await page.keyboard.type("my draft");
  await expectInputBox(page, "my draft");
  await button(page, "Conversation").click();
  // A draft holds prompts only while a terminal is attached, so another tab keeps one open.
  const otherTab = await page.context().newPage();
  await otherTab.goto(page.url());
  await button(otherTab, TERMINAL).click();
  await expectInputBox(otherTab, "my draft");
  await page.bringToFront();
  await say(page, "one");
  await expect(page.getByText("may hold a draft")).toBeVisible();
  expect(await world.heard()).toEqual([]);
  await expect(button(page, "Send anyway")).toBeVisible();
  await command(page, "Inbox");
  await button(page.getByRole("dialog", { name: "Inbox" }), "Send anyway").click();
  await expect.poll(() => world.heard()).toEqual(["one"]);
  await page.keyboard.press("Escape");
  await expect(replies(page)).toHaveText(["heard: one"]);
  await button(page, TERMINAL).click();
  await expectInputBox(page, "my draft");
  await page.keyboard.press("Enter");
  await expect(screen(page)).toContainText("heard: one | my draft");

  await sayInTerminal(page, "/cost");
  await expect(screen(page)).toContainText("Estimated cost");
  await button(page, "Conversation").click();
  await say(page, "two");
  await expect(page.getByText("waits until the dialog")).toBeVisible();
  await expect(button(page, "Send anyway")).toBeHidden();
});

test("the conversation shows what was answered and undone in the terminal", async ({
  page,
  world,
}) => {
  await world.script("regretted", bash("touch made"), { text: "Made it." });
  await startInTerminal(page, world);
  await sayInTerminal(page, "kept");
  await expect(screen(page)).toContainText("heard: kept");
  await sayInTerminal(page, "regretted");
  await expect(screen(page)).toContainText("Do you want");
  // Claude ignores keys that come just after its dialog has appeared.
  await expect(async () => {
    await page.keyboard.press("Enter");
    await expect(screen(page)).toContainText("Made it.", { timeout: 1000 });
  }).toPass();
  await sayInTerminal(page, "/rewind");
  await expect(screen(page)).toContainText("(current)");
  await page.keyboard.press("ArrowUp");
  await expect(screen(page)).toContainText(/Rewind.*❯\sregretted/);
  await page.keyboard.press("Enter");
  await expect(screen(page)).toContainText("Restore conversation");
  await page.keyboard.press("Enter");
  await expectInputBox(page, "regretted");
  await page.keyboard.press("Control+u");
  await sayInTerminal(page, "instead");
  await expect(screen(page)).toContainText("heard: kept | instead");

  await button(page, "Conversation").click();
  await expect(log(page)).toContainText("Answered in Claude's terminal");
  await expect(page.getByText("This turn was undone")).toHaveCount(1);
  await expect(replies(page).and(page.locator('[data-undone="true"]'))).toHaveText(["Made it."]);
});

test("a shell outlives the daemon, follows the pane and the theme, and opens again", async ({
  page,
  world,
}) => {
  await startShell(page, world);
  await run(page, String.raw`kept=4; printf '\e[38;2;200;0;0m%s\e[0m\n' "é in $PWD"`);
  await expect(screen(page).getByText(`é in ${world.project}`)).toHaveCSS(
    "color",
    "rgb(200, 0, 0)",
  );
  await page.emulateMedia({ colorScheme: "dark" });
  await expect(screen(page)).toHaveCSS("color", "rgb(229, 234, 230)");

  await world.kill();
  await expect(page.getByText("Reconnecting", { exact: true })).toBeVisible();
  await world.revive();
  await expect(page.getByText("Reconnecting", { exact: true })).toBeHidden();
  await run(page, "echo answer $((kept + 38))");
  await expect(screen(page)).toContainText("answer 42");
  await expect(screen(page).getByText(`é in ${world.project}`)).toHaveCount(1);

  // A socket that has slept is dead without having closed.
  world.proxy.silence();
  await run(page, "echo unseen $((kept + 1))");
  await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await expect(screen(page)).toContainText("unseen 5");

  const rows = screen(page).locator("> div");
  const before = await rows.count();
  await page.setViewportSize({ width: 1000, height: 600 });
  await expect(rows).not.toHaveCount(before);
  await run(page, "echo rows $(stty size)");
  await expect(screen(page)).toContainText(`rows ${await rows.count()} `);

  await run(page, "exit 3");
  await expect(page.getByText("The shell has ended with status 3.")).toBeVisible();
  await button(page, "Open it again").click();
  await expect(screen(page)).not.toContainText("exit 3");
  await run(page, "echo answer $((kept + 1))");
  await expect(screen(page)).toContainText("answer 1");
});

test("Claude's terminal is offered only to an agent that runs Claude", async ({ page, world }) => {
  const program = JSON.stringify([join(world.helpers, "witness-agent"), world.root]);
  await world.start(`agents.other = { protocol = "acp", command = ${program} }`);
  const key = await world.open("other", { agent: "other" });
  await logIn(page, world, key);
  const expectOnlyShell = async () => {
    await expect(page.getByRole("heading", { name: "other", exact: true })).toBeVisible();
    await expect(page.getByRole("group", { name: "View" }).getByRole("button")).toHaveCount(2);
    await expect(button(page, "Shell")).toBeVisible();
    await button(page, "Session menu").click();
    await expect(button(page, "Show the shell")).toBeVisible();
    await expect(button(page, "Show Claude's terminal")).toBeHidden();
    await page.keyboard.press("Escape");
    await page.keyboard.press("ControlOrMeta+k");
    await expect(page.getByRole("option", { name: "Show the shell" })).toBeVisible();
    await expect(page.getByRole("option", { name: "Show Claude's terminal" })).toBeHidden();
    await page.keyboard.press("Escape");
  };
  await expectOnlyShell();
  await world.call("stop_session", { key });
  await page.reload();
  await expectOnlyShell();

  // This agent has a name of its own, and speaks Claude's protocol.
  await show(page, await world.open("renamed", { agent: "fake" }));
  await expect(page.getByRole("heading", { name: "renamed", exact: true })).toBeVisible();
  await expect(button(page, TERMINAL)).toHaveCount(1);
});

test("the terminal of a session that is stopped says so", async ({ page, world }) => {
  const key = await startInTerminal(page, world);
  await world.call("stop_session", { key });
  await expect(page.getByText("Claude's terminal was stopped.")).toBeVisible();
});

test("only a web address opens from a terminal", async ({ page, world }) => {
  await page.addInitScript(() => {
    window.opened = [];
    window.open = (address) => window.opened.push(address);
  });
  await startShell(page, world);
  const link = (address, text) => String.raw`printf '\e]8;;${address}\a%s\e]8;;\a\n' ${text}`;
  await run(page, `clear; ${link("javascript:void(0)", "script")}; ${link(world.url, "web")}`);
  for (const text of ["script", "web"]) {
    const word = screen(page).getByText(text, { exact: true });
    // The emulator replaces its rows as it draws, so the word may be gone for a moment.
    await expect(() => word.hover({ force: true })).toPass();
    await page.mouse.down();
    await page.mouse.up();
  }
  await expect.poll(() => page.evaluate(() => window.opened)).toEqual([world.url]);
});

test.describe("on a phone", () => {
  test.use(PHONE);

  test("allowing a permission closes Claude's own dialog", async ({ page, world }) => {
    await world.script("go", bash("touch made"), { text: "Made it." });
    const desk = await page.context().newPage();
    await desk.setViewportSize({ width: 1200, height: 800 });
    const key = await startInTerminal(desk, world);
    await page.goto(world.url);
    await show(page, key);
    await button(page, "Conversation").tap();
    await sayInTerminal(desk, "go");
    await expect(screen(desk)).toContainText("Do you want");

    await button(page, "Allow").tap();
    await expect(screen(desk)).toContainText("Made it.");
    await expect(screen(desk)).not.toContainText("Do you want");
    await expect(replies(page)).toHaveText(["Made it."]);
    expect(existsSync(join(world.project, "made"))).toBe(true);
  });

  test("the keys that it lacks send their bytes, and leave the keyboard open", async ({
    page,
    world,
  }) => {
    await startShell(page, world);
    const tap = async (...names) => {
      for (const name of names) await button(page, name).tap();
    };
    const typed = () => readFileSync(join(world.project, "typed"), "utf8");
    const first = "\x1b\t\x1b[Z\x1b[A\x1b[B\x1b[C\x1b[D\x03\r\x01a";
    const second = "\x1bOA\x1b[1;5D";
    world.write(
      "record",
      String.raw`stty raw -echo; echo normal; head -c ${first.length} >typed
        printf '\e[?1h'; echo application; head -c ${second.length} >>typed
        stty sane; seq 200`,
    );
    await run(page, "bash record");
    await expect(screen(page)).toContainText("normal");
    await keyboardInput(page).evaluate((input) => (input.onblur = () => (window.blurred = true)));

    await tap("Esc", "Tab", "Shift-Tab", "Up", "Down", "Right", "Left", "Ctrl-C", "Enter", "Ctrl");
    await expect(button(page, "Ctrl")).toHaveAttribute("aria-pressed", "true");
    await page.keyboard.type("aa");
    await expect(screen(page)).toContainText("application");
    await tap("Up", "Ctrl", "Left");
    await expect(screen(page)).toContainText("200");
    expect(typed()).toBe(first + second);
    expect(await page.evaluate(() => window.blurred)).toBeUndefined();
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(390);
    await expectAccessible(page);

    // A finger that moves down shows earlier lines.
    const browser = await page.context().newCDPSession(page);
    const touch = (type, ...touchPoints) =>
      browser.send("Input.dispatchTouchEvent", { type, touchPoints });
    await touch("touchStart", { x: 10, y: 200 });
    for (const y of [300, 400, 500]) await touch("touchMove", { x: 10, y });
    await touch("touchEnd");
    await expect(screen(page).getByText("135", { exact: true })).toBeVisible();
  });
});
