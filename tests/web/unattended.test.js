// Cost, budgets, the line for a place, prompts for later, outages and the digest.

import {
  bash,
  button,
  command,
  composer,
  expect,
  expectAccessible,
  log,
  logIn,
  PHONE,
  queued,
  reconnect,
  replies,
  say,
  show,
  test,
} from "./fixtures.js";
import {
  allowFirstRequest,
  ENDLESS_CALLS,
  inflateDigest,
  NO_RETRIES,
  openLooping,
  REPLY_USD,
} from "./unattended.js";

const listed = (page, title) => page.locator(".listed").filter({ hasText: title });
const rowOf = (world, key) => world.call("find_session", { query: key });
const queueOf = async (world, key) => (await world.call("session_status", { key })).queue;
const budgetCard = (page) => page.getByRole("group", { name: /^Budget reached/ });
const region = (page, name) => page.getByRole("region", { name, exact: true });
const unreadTitles = async (world) => (await world.call("digest")).sessions.map((it) => it.title);

test.describe("on a phone", () => {
  test.use(PHONE);

  test("a session that keeps calling tools reaches its budget, and raising it continues the work", async ({
    page,
    world,
  }) => {
    await world.start();
    await world.script("spending limit", ...ENDLESS_CALLS);
    const key = await openLooping(world, "spender", { budgetUsd: 3 * REPLY_USD });
    await logIn(page, world, key);
    await expect(budgetCard(page)).toContainText("has spent <$0.01 of its budget of <$0.01");
    await expect(budgetCard(page).getByRole("button")).toHaveText([
      "Allow <$0.01 more",
      "Stop the work",
    ]);
    await expect(budgetCard(page).locator("textarea, pre, .fields")).toHaveCount(0);
    await expectAccessible(page);
    expect((await rowOf(world, key)).costUsd).toBeCloseTo(3 * REPLY_USD, 6);

    await button(page, "Allow <$0.01 more").tap();
    await expect(log(page)).toContainText(/Allowed <\$0\.01 more in the console, from/);
    // The model goes on calling tools in the same turn, until the raised budget is used as well.
    await expect
      .poll(() => rowOf(world, key))
      .toMatchObject({
        state: "asking",
        turnsEnded: 0,
        costUsd: expect.closeTo(6 * REPLY_USD, 6),
        budgetUsd: expect.closeTo(6 * REPLY_USD, 6),
      });
    await expect(budgetCard(page)).toBeVisible();
    await expect(log(page)).toContainText("The agent was told: A spending limit");
    await expect(page.locator(".status-bar")).toContainText("<$0.01 of <$0.01");
    await expect(button(page, "Cancel the turn")).toBeVisible();
  });

  test("the digest is still there after a look at one of its sessions", async ({ page, world }) => {
    await world.start();
    await world.ask(await world.open("night work"), "hello");
    await logIn(page, world);
    await button(page, "Digest").tap();
    await expect.poll(() => unreadTitles(world)).toEqual([]);
    await button(region(page, "Finished"), "night work").tap();
    await expect(replies(page)).toHaveText(["heard: hello"]);
    await page.goBack();
    await expect(region(page, "Finished")).toContainText("night work");
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(390);
    await expectAccessible(page);
  });
});

test("the launcher takes a budget, lists show cost, and the inbox stops the work", async ({
  page,
  world,
}) => {
  await world.start("limits.daily_usd = 5\nagents.other = {protocol = 'acp', command = ['cat']}");
  await world.open("plain", { agent: "other" });
  await logIn(page, world);
  await expect(listed(page, "plain")).toContainText(/Cost not reported.*Uncounted/);
  await expect(listed(page, "plain")).not.toContainText("$0");
  await expect(region(page, "Today's cost")).toContainText(/\$0\.00 of \$5\.00 today.*API prices/);

  await button(page, "New session").click();
  await page.getByLabel("Folder", { exact: true }).fill(world.project);
  await page.getByLabel("First prompt").fill("hello");
  await page.getByText("Budget, worktree").click();
  for (const [typed, cause] of [
    ["lots", "not an amount"],
    ["1,50", "comma"],
    ["0", "above zero"],
    ["2000000", "at most"],
  ]) {
    await page.getByLabel("Budget in USD").fill(typed);
    await page.getByLabel("Budget in USD").press("Enter");
    await expect(page.getByRole("alert")).toContainText(new RegExp(`${cause}.*such as 5`));
  }
  await page.getByLabel("Budget in USD").fill("$0.50");
  await button(page, "Start").click();
  await expect(page.locator(".status-bar")).toContainText("<$0.01 of $0.50");
  await expect(listed(page, "hello")).toContainText("<$0.01");
  await expect(region(page, "Today's cost")).toContainText("<$0.01 of $5.00 today");

  const key = await openLooping(world, "spender", { budgetUsd: 2 * REPLY_USD });
  await command(page, "Inbox");
  await expect(page.locator(".waiting-head").filter({ hasText: "spender" })).toContainText("$0.01");
  await button(budgetCard(page), "Stop the work").click();
  await expect(budgetCard(page)).toBeHidden();
  await show(page, key);
  await expect(log(page).last()).toContainText(/of its budget.*Stopped the work in the console/);
});

test("a session in line says so, and can leave it with its prompt", async ({ page, world }) => {
  await world.start("limits.max_working = 1");
  await world.script("keep busy", { text: "Busy." }, { gate: "busy" });
  const busy = await world.open("busy", { initialPrompt: "keep busy" });
  await expect.poll(world.heard).toEqual(["keep busy"]);
  const first = await world.open("first", { initialPrompt: "one" });
  const second = await world.open("second", { initialPrompt: "two" });
  await logIn(page, world, first);
  await expect(listed(page, "second")).toContainText("Waiting · number 2 in line");
  await expect(page.locator(".dock")).toContainText("This session is number 1 in line");
  await expect(page.locator(".dock")).not.toContainText(/paused|Working/);

  await button(page, "Leave the line").click();
  await expect(composer(page)).toHaveValue("one");
  await expect(listed(page, "second")).toContainText("number 1 in line");
  await button(page, "Close the pane").click();
  await show(page, second);
  await expect(composer(page)).toHaveAttribute("placeholder", "Queue a prompt");
  await world.openGate("busy");
  await world.call("wait_turn", { key: busy });
  await expect(replies(page)).toHaveText(["heard: two"]);
  await expect(composer(page)).toHaveAttribute("placeholder", "Write a prompt");
  await expect(button(page, "Leave the line")).toBeHidden();
});

test("after an outage a session keeps trying, or is called off", async ({ page, world }) => {
  await world.start(NO_RETRIES);
  await world.script("An outage", { text: "Back." });
  await logIn(page, world, await world.open("unlucky"));
  await say(page, "@fail 529");
  await button(page, "Keep trying").click();
  await expect(replies(page).last()).toHaveText("Back.");
  await expect(page.getByText("service is down")).toBeHidden();

  // The delay doubles with each failure in a row, which leaves time to call the next try off.
  const key = (await world.call("list_sessions")).sessions[0].key;
  for (let failures = 0; failures < 5; failures++) await world.ask(key, "@fail 529");
  await button(page, "Keep trying").click();
  await expect(listed(page, "unlucky")).toContainText(/Retrying.*tries again/i);
  await button(page, "Stop trying").click();
  await expect(button(page, "Keep trying")).toBeVisible();
  await expect(listed(page, "unlucky")).toContainText("Failed");
});

test.describe("in another time zone", () => {
  test.use({ timezoneId: "Asia/Kolkata" });

  test("a prompt for later keeps its text and time, and can be edited, withdrawn or sent now", async ({
    page,
    world,
  }) => {
    await world.start();
    const key = await world.open("later");
    await logIn(page, world, key);
    const dialog = page.getByRole("dialog", { name: "Send later" });
    const time = dialog.getByLabel("Date and time");
    await composer(page).fill("one");
    await button(page, "Send later").click();
    await button(dialog, "Send later").click();
    await expect(dialog.getByRole("alert")).toContainText("Choose the date and the time");
    await time.fill("2020-01-01T10:00");
    await time.press("Enter");
    await expect(dialog.getByRole("alert")).toContainText(/2020.*has passed/);
    await expectAccessible(page);
    await page.goBack();
    await expect(dialog).toBeHidden();
    await expect(composer(page)).toHaveValue("one");

    await page.evaluate(() => navigator.serviceWorker.ready);
    world.proxy.cut();
    await button(page, "Send later").click();
    const date = new Date(Date.now() + 3 * 86_400_000).toISOString().slice(0, 10);
    await time.fill(`${date}T09:00`);
    await button(dialog, "Send later").click();
    await expect(queued(page)).toHaveText([/one.*9:00.*Sends when back online/]);
    await page.reload();
    await expect(queued(page)).toHaveText([/one.*9:00/]);
    await reconnect(page, world);
    const at = Date.parse(`${date}T09:00+05:30`) / 1000;
    await expect.poll(() => queueOf(world, key)).toMatchObject([{ text: "one", at }]);
    await expect(listed(page, "later")).toContainText(/Next prompt .* at 9:00/);
    await expect(page.locator(".dock")).not.toContainText(/paused|Working/);
    await command(page, "Remove");
    const removal = page.getByRole("dialog", { name: "Remove this session?" });
    await expect(removal).toContainText("It has prompts that have yet to run.");
    await button(removal, "Cancel").click();

    await composer(page).fill("two");
    await button(page, "Send later").click();
    await button(dialog, "In 1 hour").click();
    await button(dialog, "Send later").click();
    await expect(button(page, "Withdraw")).toHaveCount(2);
    await button(queued(page).last(), "Withdraw").click();
    await expect(composer(page)).toHaveValue("two");
    await button(page, "Send").click();
    await expect(replies(page)).toHaveText(["heard: two"]);

    await button(page, "Edit").click();
    await page.getByLabel("Queued prompt").fill("edited");
    await button(page, "Save").click();
    await expect(queued(page)).toHaveText([/edited.*9:00/]);
    await button(page, "Send now").click();
    await expect(replies(page).last()).toHaveText("heard: two | edited");
    await expect(listed(page, "later")).not.toContainText("Next prompt");
  });
});

test("the digest says what happened, and stays once it is marked as read", async ({
  page,
  world,
}) => {
  world.write("file", "text\n");
  await world.commit();
  await world.start(`
    schedules.nightly = {cron = '0 3 1 1 *', cwd = '~', prompt = 'tidy up'}
    schedules.broken = {cron = '0 3 1 1 *', cwd = '~/missing', prompt = 'tidy up'}`);
  await world.script("append", bash("echo '<b>more</b>' >> file"), { text: "Done." });
  await world.script("delete", bash("rm file"));
  const done = await world.open("<img src=x> done", { initialPrompt: "append" });
  await expect.poll(() => rowOf(world, done)).toMatchObject({ state: "asking" });
  await allowFirstRequest(world);
  await expect.poll(() => rowOf(world, done)).toMatchObject({ changes: { files: 1 } });
  await world.ask(await world.open("doomed"), "@fail 400");
  const asker = await world.open("asker", { initialPrompt: "delete" });
  await expect.poll(() => rowOf(world, asker)).toMatchObject({ state: "asking" });

  await logIn(page, world);
  await command(page, "Digest");
  const finished = region(page, "Finished");
  await expect(region(page, "Needs your answer")).toContainText(/asker.*Bash: rm file/);
  await expect(region(page, "Failed")).toContainText(/doomed.*400/);
  await expect(finished).toContainText(/<img src=x> done.*1 turn.*<\$0\.01.*1 file \+1/);
  await expect(finished).toContainText(/Allowed .* daemon's machine: Bash: echo '<b>more<\/b>'/);
  await expect(region(page, "Schedules")).toContainText(
    /broken is next due.*missing does not exist/,
  );
  await expect(region(page, "Schedules")).toContainText("nightly is next due");
  await expect(region(page, "Cost by project").getByRole("row").last()).toHaveText("project<$0.01");
  await page.getByText("Figures for the days").click();
  await expect(region(page, "Cost by day").getByRole("row").last()).toContainText("<$0.01");
  await expectAccessible(page);

  await expect.poll(() => unreadTitles(world)).toEqual(["asker"]);
  world.proxy.cut();
  await world.ask(await world.open("newcomer"), "hello");
  await reconnect(page, world);
  await expect(finished).toContainText(/newcomer.*done/);
  await page.reload();
  await expect(finished).toContainText(/newcomer.*done/);

  await button(page, "Show only what is new").click();
  await expect(finished).toBeHidden();
  await button(page, "7 days").click();
  await button(finished, "<img src=x> done").click();
  await expect(replies(page)).toHaveText(["Done."]);
});

test("a digest that was hidden, or of a fixed span, is not marked as read", async ({
  page,
  world,
}) => {
  await world.start();
  await world.ask(await world.open("unseen"), "hello");
  await page.clock.install();
  await logIn(page, world);
  const setHidden = (value) =>
    page.evaluate((isHidden) => {
      Object.defineProperty(document, "hidden", { value: isHidden, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await expect(listed(page, "unseen")).toBeVisible();
  await page.clock.pauseAt(Date.now() + 5000);
  await button(page, "Digest").click();
  await expect(region(page, "Finished")).toBeVisible();
  await setHidden(true);
  await page.clock.runFor(2000);
  await button(page, "24 hours").dispatchEvent("click");
  await setHidden(false);
  await expect(region(page, "Finished")).toBeVisible();
  await page.clock.runFor(2000);

  // The daemon answers this after any mark that the page has sent.
  await button(page, "Since I last looked").dispatchEvent("click");
  await expect(region(page, "Finished")).toBeVisible();
  expect(await unreadTitles(world)).toEqual(["unseen"]);
  await page.clock.resume();
  await expect.poll(() => unreadTitles(world)).toEqual([]);
});

test("the digest copes with nothing, and with 10,000 sessions in 40 projects", async ({
  page,
  world,
}) => {
  await world.start();
  await logIn(page, world);
  await button(page, "Digest").click();
  await expect(page.getByRole("dialog")).toContainText(/Nothing has happened.*No cost has been/);

  await inflateDigest(page, { sessions: 10_000, projects: 40 });
  await page.reload();
  const entries = region(page, "Finished").getByRole("listitem");
  await expect(page.getByRole("dialog")).toContainText("in 10,000 sessions");
  await expect(entries).toHaveCount(10);
  await expect(region(page, "Schedules")).toContainText(/backup is parked.*canopy revive backup/);
  await expect(button(page, "Show its last run")).toHaveCount(0);
  await button(page, "Show 100 more sessions").click();
  await expect(entries).toHaveCount(110);
  const projects = region(page, "Cost by project").getByRole("rowheader");
  await expect(projects).toHaveCount(8);
  await page.getByRole("button", { name: /^Show 32 more projects/ }).click();
  await expect(projects).toHaveCount(40);
});
