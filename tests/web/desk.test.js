import { existsSync } from "node:fs";
import { join } from "node:path";
import {
  bash,
  button,
  CHORD,
  command,
  composer,
  expect,
  expectAccessible,
  log,
  logIn,
  numbered,
  replies,
  say,
  show,
  test,
} from "./fixtures.js";
import { journey } from "./journey.js";

test("a whole task, with a reload and a killed daemon in mid-turn", async ({ page, world }) => {
  await journey(page, world);
});

test("six panes are ordered, sized and kept, and closing one stops nothing", async ({
  page,
  world,
}) => {
  await world.start();
  await page.setViewportSize({ width: 2000, height: 900 });
  await logIn(page, world);
  const titles = page.locator(".pane h2");
  const listed = page.getByRole("list", { name: "Open sessions" }).locator(".listed-title");
  const expectOrder = async (order, rest = "") => {
    await expect(titles).toHaveText([...order]);
    await expect(listed).toHaveText([...order, ...rest]);
  };
  for (const title of "ABCDEFG")
    await world.open(title, { agent: "fake", initialPrompt: `say ${title}!` });
  for (const title of "ABCDEFG") await listed.getByText(title).click({ modifiers: ["Shift"] });
  await expect(page.getByText("6 panes is the most")).toBeVisible();
  await expectOrder("ABCDEG", "F");
  await expect(replies(page)).toHaveText([..."ABCDEG"].map((title) => `${title}!`));
  await expectAccessible(page);

  await titles.getByText("A").dragTo(titles.getByText("C"));
  await expectOrder("BCADEG", "F");
  await page.keyboard.press(`${CHORD}+Period`);
  await expectOrder("BCDAEG", "F");
  await page.keyboard.press(`${CHORD}+Digit2`);
  const panes = page.locator(".pane");
  await expect(composer(panes.nth(1))).toBeFocused();
  await page.keyboard.type("a draft for C");
  const width = async () => Math.round((await panes.first().boundingBox()).width);
  const [before, divider] = [
    await width(),
    await page.getByRole("separator").first().boundingBox(),
  ];
  await page.mouse.move(divider.x + 4, 400);
  await page.mouse.down();
  await page.mouse.move(divider.x + 44, 400, { steps: 3 });
  await page.mouse.up();
  const dragged = await width();
  expect(Math.abs(dragged - before - 40)).toBeLessThan(3);

  await page.reload();
  await expectOrder("BCDAEG", "F");
  expect(await width()).toBe(dragged);
  await expect(composer(panes.nth(1))).toHaveValue("a draft for C");

  await button(panes.first(), "Close the pane").click();
  await expect(titles).toHaveText([..."CDAEG"]);
  const { sessions } = await world.call("list_sessions");
  expect(sessions.filter((row) => row.running)).toHaveLength(7);
});

test("older turns load on scroll, and the place is kept across a reload", async ({
  page,
  world,
}) => {
  await world.start();
  const key = await world.open("long", { agent: "fake" });
  for (let turn = 1; turn <= 70; turn++) await world.ask(key, `say reply ${turn}.`);
  await logIn(page, world, key);
  await expect(replies(page).last()).toHaveText("reply 70.");
  await expect(replies(page).last()).toBeInViewport();

  const reply = (turn) => replies(page).filter({ hasText: `reply ${turn}.` });
  const top = () =>
    log(page).evaluate((box) => {
      const entries = [...box.querySelectorAll(".entry")];
      return entries.find((it) => it.getBoundingClientRect().top > 300)?.textContent;
    });
  // Each step is seen to have ended, so that a slow page neither skips a turn nor moves later.
  const scrollUntil = async (step, isThere) => {
    while (!(await isThere())) {
      await log(page).evaluate(async (box, by) => {
        box.scrollBy(0, by);
        for (let frame = 0; frame < 4; frame++) await new Promise(requestAnimationFrame);
      }, step);
    }
  };
  await scrollUntil(-1500, () => reply(1).isVisible());
  await scrollUntil(200, async () => Number(/\d+/.exec(await top())) >= 12);
  const place = await top();
  await page.reload();
  await expect.poll(top).toBe(place);

  await world.ask(key, "say reply 71.");
  await button(page, "Go to the latest").click();
  await expect(reply(71)).toBeInViewport();
});

test("only the reader makes the view leave the end, however the page's parts resize", async ({
  page,
  world,
}) => {
  await world.start();
  const key = await world.open("long", { agent: "fake" });
  await world.ask(key, `say ${numbered(1, 2000)}`);
  await logIn(page, world, key);
  await expect(replies(page)).toContainText("w2000");
  const toTheEnd = () =>
    log(page).evaluate((box) => Math.round(box.scrollHeight - box.scrollTop - box.clientHeight));
  await expect.poll(toTheEnd).toBe(0);

  // Between two frames the view gains room, which pulls it up, and then the reply grows.
  await log(page).evaluate(async (box) => {
    const frame = () => new Promise(requestAnimationFrame);
    await frame().then(frame);
    await new Promise((resolve) => setTimeout(resolve));
    box.closest(".pane").querySelector(".dock").style.display = "none";
    box.getBoundingClientRect();
    box.firstElementChild.style.minHeight = `${box.scrollHeight + 300}px`;
    await frame().then(frame);
  });
  await expect.poll(toTheEnd).toBe(0);
  await expect(button(page, "Go to the latest")).toBeHidden();

  await log(page).hover();
  await page.mouse.wheel(0, -200);
  await expect(button(page, "Go to the latest")).toBeVisible();
});

test("a task is done by keyboard alone", async ({ page, world }) => {
  await world.start();
  await world.ask(await world.open("earlier", { agent: "fake" }), "say hello");
  await world.script("by key", bash("touch typed"), { text: "Made it." });
  await logIn(page, world);
  const { keyboard } = page;

  await keyboard.press(`${CHORD}+KeyN`);
  await expect(page.getByRole("textbox", { name: "Folder" })).toHaveValue(world.project);
  await keyboard.type("by key");
  await keyboard.press("Enter");
  await expect(composer(page)).toBeFocused();
  await expect(button(page, "Allow")).toBeEnabled();
  await expect(button(page, "Inbox 2")).toBeVisible();
  await keyboard.press(`${CHORD}+KeyA`);
  await expect(page.getByRole("group", { name: /^Permission/ })).toBeFocused();
  await keyboard.press("Tab");
  await keyboard.press("Tab");
  await expect(button(page, "Allow")).toBeFocused();
  await keyboard.press("Enter");
  await expect(replies(page)).toHaveText(["Made it."]);
  await expect(composer(page)).toBeFocused();
  expect(existsSync(join(world.project, "typed"))).toBe(true);

  await command(page, "Rename");
  await expect(page.getByRole("textbox", { name: "Title" })).toBeFocused();
  await keyboard.type("typed");
  await keyboard.press("Enter");
  await expect(page.locator(".pane h2")).toHaveText(["typed"]);
  await command(page, "earlier");
  await expect(page.locator(".pane h2")).toHaveText(["typed", "earlier"]);
  await command(page, "Dark theme");
  await keyboard.press("ControlOrMeta+k");
  await expectAccessible(page);
  await keyboard.press("Escape");
  await expectAccessible(page);
  await command(page, "Stop the session");
  await keyboard.press(`${CHORD}+KeyW`);
  await expect(page.getByRole("list", { name: "Recent sessions" })).toContainText("earlier");
});

test("the launcher browses, makes a folder, opens a worktree, and keeps a refused form", async ({
  page,
  world,
}) => {
  await world.start();
  await world.commit();
  await logIn(page, world);
  await button(page, "New session").click();
  const folder = page.getByRole("textbox", { name: "Folder", exact: true });
  await folder.fill(world.root);
  await button(page, "Browse").click();
  await button(page, "project").click();
  await expect(page.getByRole("list", { name: `Folders in ${world.project}` })).toBeVisible();
  await page.getByLabel("Name of a new folder").fill("new one");
  await button(page, "Make it").click();
  await expect(folder).toHaveValue(join(world.project, "new one"));

  await folder.fill("/nowhere");
  await page.getByLabel("First prompt").fill("@say in the worktree");
  await button(page, "Start").click();
  await expect(page.locator("footer").getByRole("alert")).toContainText("/nowhere");

  await folder.fill(world.project);
  const modes = page.getByLabel("Mode", { exact: false }).and(page.locator("select"));
  await modes.selectOption("plan");
  const modeNames = await modes.locator("option").allTextContents();
  await page.getByText("Worktree, account and host").click();
  await page.getByLabel("Worktree branch").fill("fix/login");
  await button(page, "Start").click();
  await expect(replies(page)).toHaveText(["in the worktree"]);
  await expect(page.locator(".status-bar")).toContainText("fix/login");
  const mode = page.getByRole("combobox", { name: "Mode", exact: true });
  await expect(mode).toHaveValue("plan");
  // The prompt box calls each mode by the name that it had in New session.
  expect(modeNames).toEqual(expect.arrayContaining(await mode.locator("option").allTextContents()));

  await world.open("beside it", { agent: "fake" });
  await world.ask(
    (await world.call("list_sessions")).sessions.find((it) => it.worktreeBranch).key,
    "hi",
  );
  await button(page, "New session").click();
  await expect(folder).toHaveValue(world.project);
});

test("a conversation from a plain terminal is searched for and continued", async ({
  page,
  world,
}) => {
  await world.start();
  await world.run("claude", ["-p", "remember the walrus"]);
  await logIn(page, world);
  await page.getByRole("searchbox").fill("no such thing");
  await expect(page.getByText("Nothing matches.")).toHaveCount(2);
  await page.getByRole("searchbox").fill("walrus");
  await page.getByRole("list", { name: "Recent sessions" }).getByText("walrus").click();
  await say(page, "what was it?");
  await expect(replies(page).last()).toHaveText("heard: remember the walrus | what was it?");
  await expect(replies(page)).toHaveCount(2);
});

test("the inbox has every session's requests, and a plan is sent back with a reason", async ({
  page,
  world,
}) => {
  await world.start();
  await world.script("run it", bash("touch no"));
  const planner = await world.propose("planner", "# Steps\n\n1. Dig");
  await world.open("runner", { initialPrompt: "run it" });
  await logIn(page, world, planner);
  await button(page, "Inbox 2").click();
  await expect(page).toHaveTitle("(2) canopy");
  const inbox = page.getByRole("dialog", { name: "Inbox" });
  await expectAccessible(page);
  await expect(inbox.getByRole("heading", { name: "Steps" })).toBeVisible();
  await inbox.getByLabel("What should change?").fill("dig deeper");
  await button(inbox, "Keep planning").click();
  await expect(inbox.getByRole("group")).toHaveCount(1);
  await button(inbox, "Deny").click();
  await expect(inbox.locator(".waiting")).toHaveText([/runner.*Unread/]);
  await page.keyboard.press("Escape");
  await show(page, planner);
  await expect(replies(page).last()).toContainText("dig deeper");
  expect(existsSync(join(world.project, "no"))).toBe(false);
});
