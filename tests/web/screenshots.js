// Pictures of every screen, light and dark, on a desk, a laptop and a phone, in target/screenshots.
// The tests tagged @manual take the pictures in docs instead, and `npm run pictures` runs only those.
// On Linux, install the font Inter first, or the text in them falls back to a wider one.

import { join } from "node:path";
import {
  bash,
  button,
  composer,
  expect,
  expectInputBox,
  limitStep,
  logIn,
  PHONE,
  QUESTION,
  reconnect,
  replies,
  say,
  sayInTerminal,
  screen,
  show,
  test,
} from "./fixtures.js";
import {
  allowFirstRequest,
  inflateDigest,
  NO_RETRIES,
  openLooping,
  REPLY_USD,
} from "./unattended.js";

const FOLDER = join(import.meta.dirname, "../../target/screenshots");
const DOCS = join(import.meta.dirname, "../../docs");

const RETRY = `pub fn delay(attempt: u32) -> Duration {
    let base = Duration::from_millis(200);
    base * 2u32.pow(attempt)
}
`;

const EXPLANATION = `The delay doubled **without a cap**, so the 32nd attempt overflowed. It now stops at 30 s:

\`\`\`rust
#[test]
fn the_delay_is_capped() {
    assert_eq!(delay(40), MAX_DELAY);
}
\`\`\`

| Attempt | Before | After |
|---|--:|--:|
| 5 | 6.4 s | 6.4 s |
| 12 | 13 min | 30 s |

The fix is in \`src/retry.rs\`.`;

const todo = (subject) => ({ tool: "TaskCreate", input: { subject, description: subject } });
const mark = (taskId, status) => ({ tool: "TaskUpdate", input: { taskId, status } });
const read = (file_path) => ({ tool: "Read", input: { file_path } });
const write = (file_path, content) => ({ tool: "Write", input: { file_path, content } });
const edit = (file_path, old_string, new_string) => ({
  tool: "Edit",
  input: { file_path, old_string, new_string },
});

async function populate(world) {
  const file = world.write("src/retry.rs", RETRY);
  world.write("docs/api.md", "# API\n");
  await world.commit();
  await world.script(
    "Uploads panic",
    { think: "An overflow, most likely." },
    { tool: "Read", input: { file_path: file } },
    {
      tool: "Edit",
      input: {
        file_path: file,
        old_string: "base * 2u32.pow(attempt)",
        new_string:
          "let factor = 2u32.saturating_pow(attempt);\n    (base * factor).min(MAX_DELAY)",
      },
    },
    { text: EXPLANATION },
  );
  await world.script(
    "Move the orders",
    {
      text: "Three queries read that table. I will add the column first, and fill it in batches, so that nothing is locked for long.",
    },
    bash("git log --oneline -3"),
    bash("ls src docs"),
    {
      text: "The migration is ready, and it can be undone. I need to run it on the staging database.",
    },
    bash("sqlx migrate run --source db/migrations", "Apply the migration"),
  );
  await world.script(
    "Document every",
    todo("List the public routes"),
    todo("Write an example for each"),
    todo("Check the examples against the server"),
    mark("1", "completed"),
    mark("2", "in_progress"),
    bash("cat docs/api.md"),
    {
      text: "There are **14 routes**, and the manual has five of them. These are missing:\n\n- `POST /orders` and its three errors\n- `GET /orders/:id/events`\n- all of the webhook routes\n\nI am starting with orders, since",
    },
    { gate: "never" },
  );
  await world.script("Add a cache", { text: "One thing to settle first." }, QUESTION);
  const open = (title, initialPrompt, more) => world.open(title, { initialPrompt, ...more });
  const old = await open("Bump dependencies", limitStep({ five_hour: 0.42, seven_day: 0.17 }), {
    agent: "fake",
  });
  await world.canopy("wait", old);
  await world.canopy("stop", old);
  const keys = {
    retry: await open(
      "Fix the upload retries",
      "Uploads panic after a long outage. Find out why, and fix it.",
      { permissionMode: "acceptEdits" },
    ),
    orders: await open("Migrate orders", "Move the orders table to integer cents.", {
      worktreeBranch: "orders-cents",
    }),
    docs: await open("API manual", "Document every public route, with examples.", {
      worktreeBranch: "api-docs",
    }),
    cache: await open("Product cache", "Add a cache for product pages."),
    plan: await world.propose(
      "Split the worker",
      "## Split the worker\n\n1. Move the queue into its own crate\n2. Give each job a **deadline**\n3. Retire the old endpoint",
    ),
    broken: await world.open("Nightly report", { agent: "fake", args: ["exit=78"] }),
  };
  await world.call("send_message", { key: keys.docs, text: "Then add them to the changelog" });
  await world.canopy("wait", keys.retry, keys.orders, keys.cache, keys.plan).catch(() => {});
  return keys;
}

function camera(page, device) {
  return async (name) => {
    await expect(page.locator(".skeleton:visible")).toHaveCount(0);
    await page.mouse.move(0, 0);
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      await page.screenshot({ path: join(FOLDER, `${device}-${name}-${colorScheme}.png`) });
    }
  };
}

async function tour(page, world, device) {
  const shoot = camera(page, device);
  const isPhone = device === "phone";
  const peek = async (name, opener, sign) => {
    await opener.click();
    if (sign) await expect(page.getByText(sign).first()).toBeVisible();
    await shoot(name);
    await page.keyboard.press("Escape");
  };
  world.env.CLAUDE_CODE_ENABLE_TODO_TOOLS = "1";
  await world.start();
  await page.goto(`${world.url}/#login=spent`);
  await expect(page.getByRole("alert")).toBeVisible();
  await shoot("login");
  await logIn(page, world);
  await shoot("empty");
  await peek("inbox-empty", button(page, "Inbox"), "Nothing needs you");

  const keys = await populate(world);
  await peek("inbox", page.getByRole("button", { name: /^Inbox/ }), "Keep planning");
  await peek("operations", button(page, "Operations"), "Daemon");
  await peek("settings", button(page, "Settings"), "Log out");
  if (isPhone) await peek("sessions", button(page, "Sessions"), "Bump dependencies");
  await button(page, "New session").click();
  await shoot("launcher");
  await page.getByText("Budget, worktree, account and host").click();
  await peek("launcher-open", button(page, "Browse"), "Up");

  await show(page, keys.retry);
  await expect(page.locator(".fence .hljs-keyword")).toBeVisible();
  await shoot("session");
  await peek("changes", button(page, "Changes"), "changed since");
  await peek("file", page.getByRole("link", { name: "src/retry.rs" }), "Save");
  await peek("menu", button(page, "Session menu"), "Recap");
  await composer(page).pressSequentially("/c");
  await shoot("commands");
  await composer(page).clear();
  for (const name of ["docs", "orders", "cache", "plan", "broken"]) {
    await show(page, keys[name]);
    await expect(page.locator(".pane").last().locator(".status-bar")).toBeVisible();
    if (name === "orders") await expect(button(page, "Allow")).toBeEnabled();
    if (isPhone || ["orders", "broken"].includes(name)) await shoot(name);
  }
  if (!isPhone) await peek("palette", page.getByRole("button", { name: /^Command palette/ }));

  await show(page, keys.retry);
  await expect(replies(page).first()).toBeVisible();
  world.proxy.cut();
  await say(page.locator(".pane").first(), "Now run the tests");
  await shoot("offline");
  await page.reload();
  await expect(page.getByText("canopy cannot be reached").first()).toBeVisible();
  await shoot("unreachable");

  await world.canopy("rm", keys.retry);
  await reconnect(page, world);
  if (isPhone) await button(page, "Back").click();
  await page.getByRole("button", { name: /^Inbox/ }).click();
  await button(page, "Discard").scrollIntoViewIfNeeded();
  await shoot("unsent");
}

async function terminalTour(page, world, device) {
  const shoot = camera(page, device);
  const showTerminal = async () => {
    await button(page, "Claude's terminal").click();
    await screen(page).click({ force: true });
  };
  world.write("src/retry.rs", RETRY);
  await world.commit();
  world.onboard();
  await world.start();
  await world.script("Uploads panic", { text: EXPLANATION });
  await world.script("Note it", bash("touch CHANGELOG.md", "Start a changelog"), { text: "Done." });
  const key = await world.open("Fix the upload retries");
  await world.ask(key, "Uploads panic after a long outage. Find out why.");
  await logIn(page, world, key);
  await button(page, "Claude's terminal").click();
  await expect(button(page, "Open Claude's terminal")).toBeVisible();
  await shoot("terminal-offer");
  await button(page, "Open Claude's terminal").click();
  await expectInputBox(page, "");
  await showTerminal();
  await sayInTerminal(page, "Note it in the changelog");
  await expect(screen(page)).toContainText("Do you want");
  await shoot("terminal");
  await page.keyboard.press("Enter");
  await expect(screen(page)).toContainText("Done.");
  await page.keyboard.type("And then");
  await expectInputBox(page, "And then");
  await button(page, "Conversation").click();
  await say(page, "Now run the tests");
  await expect(button(page, "Send anyway")).toBeVisible();
  await shoot("terminal-held");

  await button(page, "Shell").click();
  await expect(screen(page)).toContainText(/[$#]/);
  await screen(page).click({ force: true });
  await page.keyboard.type("git status --short; git --no-pager show; ls --color; exit\n");
  await expect(button(page, "Open it again")).toBeVisible();
  await shoot("shell");
}

async function changesTour(page, world, device) {
  const shoot = camera(page, device);
  const dialog = page.getByRole("dialog");
  world.write("src/retry.rs", RETRY);
  await world.commit();
  await world.git("config", "user.name", "t");
  await world.git("config", "user.email", "t@t.test");
  await world.start();
  const work = async (title, worktreeBranch, script) => {
    await world.script(title, bash(script, "Change the delay"), { text: "The delay is changed." });
    const key = await world.open(title, { worktreeBranch, args: ["--allowedTools", "Bash"] });
    await world.ask(key, `${title}, please.`);
    return key;
  };
  await work("Triple the delay", "triple", "perl -pi -e 's/2u32/3u32/' src/retry.rs");
  const key = await work(
    "Cap the retries",
    "cap-retries",
    "perl -pi -e 's/pow.attempt./pow(attempt.min(8))/' src/retry.rs; echo '# Retries' > RETRIES.md",
  );
  await logIn(page, world);
  if (device === "phone") await button(page, "Sessions").click();
  await expect(page.locator(".listed .remark")).toHaveCount(2);
  await shoot("conflicts");
  await show(page, key);
  await expect(page.locator(".turn-summary")).toBeVisible();
  await shoot("turn");

  await button(page, "Changes").click();
  await button(page, "Comment on line 2").click();
  await page.keyboard.type("Make this a constant.");
  await button(page, "Save").click();
  await button(page, "Comment on line 3").click();
  await page.keyboard.type("Why eight?");
  await shoot("review");
  await page.keyboard.press("Escape");
  await composer(page).press("Escape");
  await page.keyboard.press("Escape");
  await shoot("undo");
  await page.keyboard.press("Escape");
  await button(page, "Merge").click();
  await shoot("merge");
  await button(dialog, "Merge").click();
  await expect(button(dialog, "Remove the session")).toBeVisible();
  await shoot("merged");
}

async function unattendedTour(page, world, device) {
  const shoot = camera(page, device);
  const leave = () => button(page, device === "phone" ? "Back" : "Close the pane").click();
  const awaitState = (query, state) =>
    expect.poll(() => world.call("find_session", { query })).toMatchObject({ state });
  world.write("src/retry.rs", RETRY);
  await world.commit();
  await world.start(`${NO_RETRIES}
    limits = {daily_usd = 50, max_working = 1}
    schedules.nightly = {cron = '0 3 1 * *', cwd = '~', prompt = 'Update the dependencies'}
    schedules.report = {cron = '0 3 1 1 *', cwd = '~/reports', prompt = 'Write the report'}`);
  await world.script("Note it", bash("echo '# Changes' > CHANGELOG.md"), { text: "Done." });
  await world.script("spending limit", bash("git status"), bash("ls"), bash("ls src"));
  await world.script("Document", { text: "There are 14 routes." }, { gate: "never" });
  const later = await world.open("Start a changelog", { initialPrompt: "Note it down." });
  await awaitState(later, "asking");
  await allowFirstRequest(world);
  await world.call("wait_turn", { key: later });
  const outage = await world.open("Bump dependencies");
  await world.ask(outage, "@fail 529");
  const budget = await openLooping(world, "Fix the flaky tests", { budgetUsd: 2 * REPLY_USD });
  await awaitState(budget, "asking");

  await inflateDigest(page, { sessions: 2, projects: 30 });
  await logIn(page, world, budget);
  await page.getByRole("button", { name: /^Allow/ }).click();
  await expect(page.getByText("git status")).toBeVisible();
  await expect(button(page, "Stop the work")).toBeEnabled();
  await shoot("budget");
  await leave();
  await show(page, outage);
  await expect(button(page, "Keep trying")).toBeVisible();
  await shoot("outage");
  await leave();

  await show(page, later);
  await composer(page).fill("Add what was merged overnight.");
  await button(page, "Send later").click();
  await button(page, "In the morning").click();
  await shoot("send-later");
  await button(page.getByRole("dialog"), "Send later").click();
  await expect(button(page, "Send now")).toBeVisible();
  await shoot("held");
  await leave();
  await awaitState(await world.open("API manual", { initialPrompt: "Document it." }), "working");
  await show(page, await world.open("Product cache", { initialPrompt: "Add a cache." }));
  await expect(button(page, "Leave the line")).toBeVisible();
  await shoot("in-line");
  await leave();
  if (device === "phone") await shoot("costs");

  await page.getByRole("button", { name: /^Inbox/ }).click();
  await expect(button(page, "Stop the work")).toBeVisible();
  await shoot("inbox-budget");
  await page.keyboard.press("Escape");
  await button(page, "Digest").click();
  await expect(page.getByText("Marked as read")).toBeVisible();
  await shoot("digest");
  await page.getByRole("region", { name: "Schedules" }).evaluate((it) => it.scrollIntoView());
  await shoot("digest-charts");
}

/** Makes a repository in ~/src, so that its sessions show a project with a name. */
async function repository(world, name, files) {
  const folder = join(world.home, "src", name);
  for (const [path, text] of Object.entries(files)) world.write(join(folder, path), text);
  await world.git("-C", folder, "init", "--initial-branch=main");
  await world.git("-C", folder, "add", "-A");
  await world.git("-C", folder, "commit", "-m", "Begin");
  return folder;
}

/**
 * Multiplies the costs that the page is told. The scripted model counts only 120 tokens for a reply,
 * so every session would otherwise show "<$0.01".
 */
async function magnifyCosts(page) {
  const magnify = (name, value) => (name === "costUsd" ? value * 170 : value);
  await page.routeWebSocket(/\/ws$/, (socket) => {
    socket
      .connectToServer()
      .onMessage((it) => socket.send(JSON.stringify(JSON.parse(it, magnify))));
  });
}

/** Opens a session in which the model answers `prompt` with `steps`, and may edit files unasked. */
async function openScripted(world, title, prompt, params, ...steps) {
  await world.script(prompt, ...steps);
  return world.open(title, { initialPrompt: prompt, permissionMode: "acceptEdits", ...params });
}

const UPLOADER = `use std::time::Duration;

const BASE: Duration = Duration::from_millis(200);

/// The wait before the next attempt.
pub fn delay(attempt: u32) -> Duration {
    BASE * 2u32.pow(attempt)
}
`;

const RETRY_TEST = `use uploader::retry::delay;

#[test]
fn the_delay_is_capped() {
    assert_eq!(delay(40).as_secs(), 30);
}
`;

/** Opens a session that has finished a fix in a worktree. */
async function fixRetries(world) {
  const cwd = await repository(world, "uploader", { "src/retry.rs": UPLOADER });
  const key = await openScripted(
    world,
    "Fix the upload retries",
    "Uploads panic after a long outage. Find out why, and fix it.",
    { cwd, worktreeBranch: "cap-retries" },
    read("src/retry.rs"),
    edit(
      "src/retry.rs",
      "BASE * 2u32.pow(attempt)",
      "let n = 2u32.saturating_pow(attempt);\n    let cap = Duration::from_secs(30);\n    (BASE * n).min(cap)",
    ),
    write("tests/delay.rs", RETRY_TEST),
    {
      text: "The delay doubled **without a cap**, so the 32nd attempt overflowed. It now stops at 30 s, and a new test checks that.",
    },
  );
  await world.canopy("wait", key);
  return key;
}

/** Opens a session that asks whether it may run a migration. */
async function migrateOrders(world, cwd) {
  const key = await openScripted(
    world,
    "Migrate orders",
    "Move the orders table to integer cents.",
    { cwd, worktreeBranch: "cents", budgetUsd: 5 },
    {
      text: "I will add the column first and fill it in batches, so that nothing is locked for long.",
    },
    write("db/0007_cents.sql", "ALTER TABLE orders\n  ADD COLUMN total_cents bigint;\n"),
    { text: "The migration is ready. I need to run it on the staging database." },
    bash("sqlx migrate run --source db", "Apply the migration"),
  );
  await expect
    .poll(() => world.call("find_session", { query: key }))
    .toMatchObject({ state: "asking" });
  return key;
}

const SHOP = {
  "docs/api.md": "# API\n",
  "src/routes.rs": "pub fn routes() {}\n",
  "Cargo.toml": '[dependencies]\naxum = "0.7"\n',
};

async function takePicture(page, name) {
  await expect(page.locator(".skeleton:visible")).toHaveCount(0);
  await page.mouse.move(0, 0);
  await page.screenshot({ path: join(DOCS, `${name}.png`) });
}

async function consolePicture({ page, world }) {
  world.env.CLAUDE_CODE_ENABLE_TODO_TOOLS = "1";
  await world.start();
  const cwd = await repository(world, "shop", SHOP);
  const bump = await openScripted(
    world,
    "Bump dependencies",
    "Update the dependencies.",
    { cwd, worktreeBranch: "bump" },
    read("Cargo.toml"),
    edit("Cargo.toml", "0.7", "0.8"),
    { text: "Only axum was behind." },
  );
  await world.canopy("wait", bump);
  const look = [read("src/routes.rs"), read("Cargo.toml")];
  await openScripted(
    world,
    "Product cache",
    "Cache the product pages.",
    { cwd },
    ...look,
    QUESTION,
  );
  const retry = await fixRetries(world);
  const docs = await openScripted(
    world,
    "API manual",
    "Document every public route, with examples.",
    { cwd, worktreeBranch: "api-docs" },
    todo("List the public routes"),
    todo("Write an example for each"),
    todo("Check the examples against the server"),
    read("src/routes.rs"),
    read("docs/api.md"),
    mark("1", "completed"),
    mark("2", "in_progress"),
    {
      text: "There are **14 routes**, and the manual has five of them. These are missing:\n\n| Routes | Missing |\n|---|--:|\n| `/orders` | 4 |\n| `/refunds` | 2 |\n| `/webhooks` | 3 |\n\nI am starting with the orders.",
    },
    { gate: "never" },
  );
  await world.call("send_message", { key: docs, text: "Then add them to the changelog" });
  const orders = await migrateOrders(world, cwd);

  await magnifyCosts(page);
  await logIn(page, world, retry);
  await expect(page.locator(".turn-summary")).toBeVisible();
  await show(page, docs);
  await expect(page.getByText("I am starting with the orders")).toBeVisible();
  await show(page, orders);
  await expect(button(page, "Allow")).toBeEnabled();
  await takePicture(page, "console");
}

async function phonePicture({ page, world }) {
  await world.start();
  const key = await migrateOrders(world, await repository(world, "shop", SHOP));
  await magnifyCosts(page);
  await logIn(page, world);
  await show(page, key);
  await expect(button(page, "Allow")).toBeEnabled();
  await takePicture(page, "phone");
}

async function reviewPicture({ page, world }) {
  await page.setViewportSize({ width: 1100, height: 720 });
  await world.start();
  const key = await fixRetries(world);
  await magnifyCosts(page);
  await logIn(page, world, key);
  await button(page, "Changes").click();
  await button(page, "Comment on line 8").click();
  await page.getByRole("textbox", { name: "Comment" }).fill("Make this a constant, next to BASE.");
  await button(page, "Save").click();
  await expect(button(page, "Edit the comment")).toBeVisible();
  await takePicture(page, "review");
}

test("desk", ({ page, world }) => tour(page, world, "desk"));
test("laptop", async ({ page, world }) => {
  await page.setViewportSize({ width: 1280, height: 720 });
  await tour(page, world, "laptop");
});
test("laptop changes", async ({ page, world }) => {
  await page.setViewportSize({ width: 1280, height: 720 });
  await changesTour(page, world, "laptop");
});
test("desk unattended", ({ page, world }) => unattendedTour(page, world, "desk"));
test("desk terminal", ({ page, world }) => terminalTour(page, world, "desk"));

test.describe(() => {
  test.use({ ...PHONE, deviceScaleFactor: 2 });
  test("phone", ({ page, world }) => tour(page, world, "phone"));
  test("phone changes", ({ page, world }) => changesTour(page, world, "phone"));
  test("phone unattended", ({ page, world }) => unattendedTour(page, world, "phone"));
  test("phone terminal", ({ page, world }) => terminalTour(page, world, "phone"));
});

test.describe("the manual", { tag: "@manual" }, () => {
  test("console", consolePicture);
  test("review", reviewPicture);
  test.describe(() => {
    test.use({ ...PHONE, deviceScaleFactor: 2 });
    test("phone", phonePicture);
  });
});
