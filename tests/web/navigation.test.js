// What matters is in view, and Back, links and shortcuts lead where they should.

import {
  button,
  CHORD,
  command,
  composer,
  expect,
  log,
  logIn,
  numbered,
  PHONE,
  queued,
  reconnect,
  replies,
  say,
  show,
  test,
} from "./fixtures.js";

const askFor = (tool_name, input = {}) =>
  `request ${JSON.stringify({ subtype: "can_use_tool", tool_name, input, tool_use_id: tool_name })}`;

async function openRequest(world, key) {
  const pending = async () => (await world.call("pending_requests", { key })).requests;
  await expect.poll(pending).toHaveLength(1);
  return (await pending())[0].requestId;
}

test("search finds what the command line finds, and a removed session only by search", async ({
  page,
  world,
}) => {
  await world.start();
  await world.commit();
  await world.script("animal", { text: "A narwhal." });
  const key = await world.open("zoo visit", { worktreeBranch: "tusks" });
  await world.ask(key, "name an animal");
  await world.open("unrelated", { agent: "fake" });
  await logIn(page, world);
  const search = page.getByRole("searchbox");
  const titles = page.locator(".listed-title");
  for (const query of ["tusks", "visit zoo", "narwhal"]) {
    await search.clear();
    await expect(titles).toHaveCount(2);
    await search.fill(query);
    await expect(titles).toHaveText(["zoo visit"]);
  }
  await expect(page.locator(".matching-line")).toHaveText("A narwhal.");
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  await expect(composer(page)).toBeFocused();
  await search.clear();

  await command(page, "Fork");
  await expect(page.getByPlaceholder("zoo visit (fork)")).toBeFocused();
  await page.keyboard.press("Enter");
  await expect(page.locator(".pane h2")).toHaveText(["zoo visit", "zoo visit (fork)"]);
  await say(page.locator(".pane").last(), "@say An okapi.");
  await expect(replies(page).last()).toHaveText("An okapi.");
  await command(page, "Remove");
  await page.getByRole("button", { name: /^Remove/ }).click();
  await expect(page.locator(".pane")).toHaveCount(1);
  await expect(composer(page)).toBeFocused();
  await page.reload();
  await expect(page.getByText("Stopped sessions appear here.")).toBeVisible();
  await search.fill("okapi");
  await expect(page.getByRole("list", { name: "Recent sessions" })).toContainText("An okapi.");
});

test("sending and following a link both bring their subject into view", async ({ page, world }) => {
  await world.start();
  const key = await world.open("long", { agent: "fake", initialPrompt: askFor("First") });
  const first = await openRequest(world, key);
  await world.canopy("allow", first);
  await world.ask(key, `say ${numbered(1, 2500)}`);
  await page.goto(`${await world.loginLink()}&session=${key}`);
  const scrollUp = async () => {
    await log(page).hover();
    await page.mouse.wheel(0, -600);
    await expect(button(page, "Go to the latest")).toBeVisible();
  };
  await expect(replies(page).last()).toContainText("w2500");
  await scrollUp();
  await say(page, "say Seen.");
  await expect(replies(page).getByText("Seen.")).toBeInViewport();
  await scrollUp();
  await show(page, key);
  await expect(replies(page).getByText("Seen.")).toBeInViewport();

  await world.call("send_message", { key, text: askFor("Second") });
  const second = await openRequest(world, key);
  await show(page, `${key}&request=${first}`);
  await expect(page.getByText("is already closed. The one below is another.")).toBeVisible();
  await expect(page.locator(".tool").filter({ hasText: "First" })).toBeInViewport();
  await show(page, `${key}&request=${second}`);
  await expect(page.getByRole("group", { name: /^Permission/ })).toBeFocused();
  await expect(page.getByText("is already closed")).toBeHidden();
});

test("the focused pane and a request's buttons are in view in a small window", async ({
  page,
  world,
}) => {
  await world.start();
  await logIn(page, world);
  const keys = await Promise.all(
    [..."ABCDEF"].map((title) => world.open(title, { agent: "fake" })),
  );
  const panes = page.locator(".pane");
  for (const [place, key] of keys.entries()) {
    await show(page, key);
    await expect(panes).toHaveCount(place + 1);
  }
  for (const pane of [panes.first(), panes.last()])
    await expect(pane).toBeInViewport({ ratio: 0.99 });
  const { width } = await panes.last().boundingBox();
  await page.keyboard.press(`${CHORD}+Equal`);
  await expect
    .poll(async () => (await panes.last().boundingBox()).width)
    .toBeGreaterThan(width + 10);

  await page.setViewportSize({ width: 1100, height: 620 });
  const key = keys.at(-1);
  for (const text of [askFor("Bash", { command: numbered(1, 400) }), ..."wxyz"])
    await world.call("send_message", { key, text });
  await expect(queued(page)).toHaveCount(4);
  await page.keyboard.press(`${CHORD}+Digit6`);
  for (const control of [button(page, "Allow"), button(page, "Deny"), composer(panes.last())]) {
    await expect(control).toBeInViewport({ ratio: 0.99 });
  }
  await expect(page.getByText("There is more below")).toBeInViewport();
});

test("what needs you has one count, and the shortcut visits all of it", async ({ page, world }) => {
  await world.start();
  await world.open("parked", { agent: "fake", args: ["exit=78"] });
  await world.open("asking", { agent: "fake", initialPrompt: askFor("Wipe") });
  await world.open("unread", { agent: "fake", initialPrompt: "say hello" });
  await logIn(page, world);
  await expect(page).toHaveTitle("(3) canopy");
  await button(page, "Inbox 3").click();
  await expect(button(page, "Allow")).toBeVisible();
  const focused = page.locator('.pane[data-focused="true"] h2');
  const visited = [];
  for (let press = 1; press <= 3; press++) {
    await page.keyboard.press(`${CHORD}+KeyA`);
    await expect(page.locator(".pane")).toHaveCount(press);
    visited.push(await focused.textContent());
  }
  expect(visited.toSorted()).toEqual(["asking", "parked", "unread"]);

  await button(page, "Inbox 2").click();
  const inbox = page.getByRole("dialog", { name: "Inbox" });
  await button(inbox, "Deny").click();
  await expect(inbox.getByRole("group")).toHaveCount(0);
  await expect(inbox.locator(":focus")).toHaveCount(1);
  await page.keyboard.press(`${CHORD}+KeyO`);
  await button(page.getByRole("dialog"), "Restart").click();
  await expect(page.getByText("has failed again")).toBeVisible();
});

test.describe("on a phone", () => {
  test.use(PHONE);

  test("Back closes the top layer, and the list keeps its place", async ({ page, world }) => {
    await world.start();
    await page.setViewportSize({ width: 390, height: 500 });
    const keys = await Promise.all([..."ABCDEFGH"].map((it) => world.open(it, { agent: "fake" })));
    await logIn(page, world);
    const back = () => page.evaluate(() => history.back());
    const list = page.locator(".session-list");
    const heading = page.getByRole("heading", { name: "Sessions" });
    await expect(page.locator(".listed")).toHaveCount(8);
    await page.locator(".listed").last().click();
    const scrolled = await list.evaluate((it) => it.scrollTop);
    expect(scrolled).toBeGreaterThan(0);
    await button(page, "Session menu").click();
    await button(page, "Rename").click();
    await back();
    await expect(page.getByRole("dialog")).toHaveCount(0);
    await expect(composer(page)).toBeVisible();
    await back();
    await expect(heading).toBeVisible();
    expect(await list.evaluate((it) => it.scrollTop)).toBe(scrolled);

    // A notification opens the app at a session, with nothing of the app's before it. A link may
    // have only the start of the key.
    await page.goto(`${world.url}/icon.svg`);
    await page.goto(`${world.url}/#session=${keys[0].slice(0, 8)}`);
    await page.waitForURL(`**/#session=${keys[0]}`);
    await expect(composer(page)).toBeVisible();
    await back();
    await expect(heading).toBeVisible();
    await button(page, "New session").click();
    await button(page, "Cancel").click();
    await back();
    await page.waitForURL("**/icon.svg");
  });

  test("with the daemon away, the app shows its last list and says so plainly", async ({
    page,
    world,
  }) => {
    await world.start();
    await logIn(page, world, await world.open("remembered"));
    await expect(page.getByText("What shall we do")).toBeVisible();
    await page.evaluate(() => navigator.serviceWorker.ready);
    world.proxy.silence({ forGood: true });
    await composer(page).tap();
    // Without the tap, the next probe would come after half a minute and wait for 25 s.
    await expect(page.getByText("Reconnecting to canopy")).toBeVisible({ timeout: 20_000 });
    await say(page, "waiting");
    world.proxy.cut();
    Object.assign(world.proxy, { isCut: false, isBadGateway: true });
    await page.reload();
    await expect(page.getByText("canopy cannot be reached")).toBeVisible();
    await expect(queued(page)).toContainText(["waiting"]);
    await button(page, "Back").click();
    await expect(page.locator(".listed")).toContainText([/remembered.*1 unsent/]);
    await reconnect(page, world);
    await expect.poll(world.heard).toEqual(["waiting"]);

    await page.route("**/login", (route) =>
      route.fulfill({ status: 502, body: "<h1>Bad Gateway</h1>" }),
    );
    await page.evaluate(() => indexedDB.deleteDatabase("keyval-store") && undefined);
    await page.reload();
    await page.getByLabel("Pairing code").fill("AAAA-AAAA");
    await button(page, "Log in").click();
    await expect(page.getByRole("alert")).toContainText("cannot be reached");
  });
});
