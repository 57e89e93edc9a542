// Nothing that was typed is lost.

import {
  bash,
  button,
  CHORD,
  command,
  composer,
  doubleClick,
  expect,
  expectAccessible,
  logIn,
  openBusy,
  PICTURE,
  QUESTION,
  queued,
  reconnect,
  replies,
  say,
  show,
  test,
} from "./fixtures.js";

test("the prompt box takes text as soon as a dialog has closed", async ({ page, world }) => {
  await world.start();
  await logIn(page, world, await world.open("typing"));
  await expect(composer(page)).toBeFocused();
  const { keyboard } = page;
  const openers = [
    () => keyboard.press("ControlOrMeta+k"),
    () => command(page, "Rename"),
    () => keyboard.press(`${CHORD}+KeyN`),
  ];
  const closers = [() => keyboard.press("Escape"), () => page.mouse.click(5, 5)];
  let typed = "";
  for (const open of openers) {
    for (const close of closers) {
      await open();
      await expect(page.locator("dialog :is(input, textarea):focus")).toBeVisible();
      await close();
      await keyboard.type("ab");
      await expect(composer(page)).toHaveValue((typed += "ab"));
    }
  }
  await command(page, "Rename");
  await page.getByLabel("Title").fill("renamed");
  await keyboard.press("Enter");
  await expect(page.getByRole("dialog")).toHaveCount(0);
  await keyboard.type("!\n");
  await expect.poll(world.heard).toEqual([`${typed}!`]);
});

test("half an edit and half an answer outlast a switch and a reload", async ({ page, world }) => {
  await world.start();
  const question = structuredClone(QUESTION);
  question.input.questions[0].options[0].preview = "cache.db <1 file>";
  await world.script("ask me", question, bash("touch asked"), { text: "Thanks." });
  const key = await world.open("asking", { initialPrompt: "ask me" });
  await world.call("send_message", { key, text: "later" });
  await world.open("other", { agent: "fake" });
  await logIn(page, world, key);
  await expect(page.locator(".preview")).toHaveText("cache.db <1 file>");
  await page.getByLabel("Something else").fill("Red");
  await button(page, "Edit").click();
  await page.keyboard.type(" and");
  const listed = page.getByRole("list", { name: "Open sessions" });
  await listed.getByText("other").click();
  await page.reload();
  await listed.getByText("asking", { exact: true }).click();

  await page.getByLabel("Queued prompt").press("End");
  await page.keyboard.type(" better\n");
  await expect(queued(page)).toHaveText(["later and better"]);
  await page.getByLabel("Something else").press("End");
  await page.keyboard.type("is\n");

  // A note outlasts a lost link, and moves to the prompt box if someone else answers its request.
  await page.getByLabel("Add a note").fill("not that");
  world.proxy.cut();
  await expect(button(page, "Allow")).toBeDisabled();
  await page.keyboard.type(" file");
  await expect(page.getByLabel("Add a note")).toHaveValue("not that file");
  await reconnect(page, world);
  const { requests } = await world.call("pending_requests");
  await world.canopy("allow", requests[0].requestId);
  await expect(composer(page)).toHaveValue("not that file");
  await expect.poll(async () => (await world.heard()).at(-1)).toBe("later and better");
  expect((await world.heard())[1]).toContain("Redis");

  const answered = page.locator(".tool").first();
  await answered.getByRole("button").click();
  await expect(answered).toContainText(
    /Which database.*SQLite: One file.*in the console, from.*Redis/s,
  );
  await expect(answered).not.toContainText("multiSelect");
});

test("a note on a plan reaches the agent, whether the plan is sent back or approved", async ({
  page,
  world,
}) => {
  await world.start();
  const key = await world.propose("planner", "# Steps\n\n1. Dig");
  await logIn(page, world, key);
  const note = page.getByLabel("What should change?");
  const { height } = await note.boundingBox();
  await note.fill("dig\ndeeper");
  expect((await note.boundingBox()).height).toBeGreaterThan(height);
  await note.press("Enter");
  await expect(replies(page).last()).toContainText("deeper");
  const rejected = page.locator(".tool").filter({ hasText: "Keep planning" });
  await rejected.getByRole("button").click();
  await expect(rejected.getByRole("heading", { name: "Steps" })).toBeVisible();

  await world.script("mind the roots", { text: "I will mind them." });
  await say(page, "Plan the work once more.");
  await note.fill("mind the roots");
  await button(page, "Go ahead, and ask before edits").click();
  await expect(replies(page).last()).toHaveText("I will mind them.");
  // The model got the note together with the approval, and not after it had acted.
  expect((await world.heard()).slice(-2)).toEqual([
    "Plan the work once more.",
    expect.stringContaining("mind the roots"),
  ]);
  await expect(composer(page)).toHaveValue("");
});

test("queued prompts come back when the answer to Cancel is lost", async ({ page, world }) => {
  await world.start();
  const key = await openBusy(world, "cancelled", "one", "two");
  await logIn(page, world, key);
  await expect(replies(page)).toHaveText(["Busy."]);
  await button(page, "Cancel the turn").hover();
  world.proxy.silence();
  await button(page, "Cancel the turn").click();
  await expect
    .poll(() => world.call("session_status", { key }))
    .toMatchObject({ state: "idle", queue: [] });
  await page.reload();
  await expect(composer(page)).toHaveValue("one\n\ntwo");
  expect(await world.heard()).toEqual(["keep busy"]);
});

test("what was written for a session that has been removed waits in the inbox", async ({
  page,
  world,
}) => {
  await world.start();
  const key = await world.open("doomed");
  await logIn(page, world, key);
  await expect(page.getByText("What shall we do")).toBeVisible();
  world.proxy.cut();
  await say(page, "sent offline");
  await composer(page).fill("only typed");
  await world.canopy("rm", key);
  await reconnect(page, world);

  await button(page, "Inbox 2").click();
  await expect(page).toHaveTitle("(2) canopy");
  const unsent = page.getByRole("region", { name: "Not sent to doomed" });
  await expect(unsent).toContainText([/sent offline.*has been removed/, /only typed/]);
  await expectAccessible(page);
  await button(unsent.last(), "Discard").click();
  await expect(unsent).toHaveCount(1);
  await button(unsent, "Use in a new session").click();
  await page.getByRole("textbox", { name: "Folder", exact: true }).fill(world.project);
  await button(page, "Start").click();
  await expect(replies(page)).toHaveText(["heard: sent offline"]);
  await expect(page).toHaveTitle("canopy");

  // A draft that has only a picture moves to the inbox too, and nothing else is left behind.
  const pictured = await world.open("pictured", { agent: "fake" });
  await show(page, pictured);
  const picker = page.locator(".pane", { hasText: "pictured" }).locator("[type=file]");
  await picker.setInputFiles({ name: "dot.png", mimeType: "image/png", buffer: PICTURE });
  await expect(page.getByAltText("Attachment 1")).toBeVisible();
  const names = ["scroll", "form rename", "form fork"].map((kind) => `${kind} ${pictured}`);
  await page.evaluate((all) => all.forEach((name) => localStorage.setItem(name, "{}")), names);
  await world.call("remove_session", { key: pictured });
  await button(page, "Inbox 1").click();
  const rescued = page.getByRole("region", { name: "Not sent to pictured" });
  await expect(rescued.locator("img")).toHaveCount(1);
  const stored = await page.evaluate(() => Object.keys(localStorage));
  expect(stored.filter((name) => names.includes(name))).toEqual([]);
});

test("two tabs keep their own panes and share a theme, and logging out asks first", async ({
  page,
  world,
}) => {
  await world.start();
  const [left, right] = await Promise.all(
    ["left", "right"].map((it) => world.open(it, { agent: "fake" })),
  );
  await logIn(page, world, left);
  await expect(composer(page)).toBeFocused();
  const twin = await page.context().newPage();
  await twin.goto(world.url);
  await expect(twin.locator(".pane h2")).toHaveText(["left"]);
  await command(page, "Dark theme");
  await expect(twin.locator("html")).toHaveAttribute("data-theme", "dark");
  await show(twin, right);
  await composer(twin).last().fill("precious");
  await page.reload();
  await expect(page.locator(".pane h2")).toHaveText(["left"]);
  await expect(page.locator("html")).toHaveAttribute("data-theme", "dark");

  await button(page, "Settings").click();
  await doubleClick(button(page, "Log out"));
  await expect(page.getByRole("dialog", { name: "Log out?" })).toContainText("1 unsent draft");
  await button(page, "Cancel").click();
  await twin.reload();
  await expect(composer(twin).last()).toHaveValue("precious");
});
