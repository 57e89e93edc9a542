// What turns changed: reading it, commenting on it, undoing it and merging it.

import { chmodSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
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
  replies,
  test,
} from "./fixtures.js";

const NOTES = "one\ntwo\nthree\n";
const EDITED = "one\n2\nthree\nfour\n";

/** Starts a repository, and a model that changes files when it is asked to "edit" or to "extend". */
async function begin(world) {
  world.write("notes.txt", NOTES);
  await world.commit();
  await world.git("config", "user.name", "t");
  await world.git("config", "user.email", "t@t.test");
  await world.start();
  const edit = `printf '${EDITED}' > notes.txt; echo new > '<b>new.txt'`;
  await world.script("please edit", bash(edit), { text: "Edited." });
  await world.script("please extend", bash("echo more > more.txt"), { text: "Extended." });
}

const open = (world, title, params) =>
  world.open(title, { args: ["--allowedTools", "Bash"], ...params });

async function openEdited(world, params) {
  await begin(world);
  const key = await open(world, "editor", params);
  await world.ask(key, "please edit");
  return key;
}

const read = (folder, path) => readFileSync(join(folder, path), "utf8");
const folderOf = async (world, key) => (await world.call("find_session", { query: key })).cwd;
const dialog = (page) => page.getByRole("dialog").last();
const shownFiles = (page) => dialog(page).locator(".fold-head .path");
const commentBox = (page) => page.getByRole("textbox", { name: "Comment" });
const line = (page, number) =>
  button(dialog(page).locator(".fold", { hasText: "notes.txt" }), `Comment on line ${number}`);

test("each turn ends with its files, and a click shows that turn's diff", async ({
  page,
  world,
}) => {
  await begin(world);
  const key = await open(world, "editor");
  await logIn(page, world, key);
  // The second prompt is queued, so its turn may begin before the first has been measured.
  await world.call("send_message", { key, text: "please edit" });
  await world.ask(key, "please extend");
  await expect(log(page)).toContainText(
    /Edited\.\s*2 files changed\+3−1.*notes\.txt.*please extend.*Extended\.\s*1 file changed\+1/s,
  );
  await expect(page.locator(".listed .tally")).toHaveText("+4−1");
  await expectAccessible(page);

  await page.getByRole("button", { name: "2 files changed" }).click();
  await expect(shownFiles(page)).toHaveText(["<b>new.txt", "notes.txt"]);
  await page.getByLabel("Which changes").selectOption("Turn: please extend");
  await expect(shownFiles(page)).toHaveText(["more.txt"]);
});

test("Esc twice undoes a turn and returns its prompt, and Redo brings it back", async ({
  page,
  world,
}) => {
  await logIn(page, world, await openEdited(world));
  await expect(page.locator(".turn-summary")).toBeVisible();
  await composer(page).press("Escape");
  await page.keyboard.press("Escape");
  await expect(dialog(page)).toContainText(/1 turn.*please edit.*notes\.txt/s);
  expect(read(world.project, "notes.txt")).toBe(EDITED);
  await expectAccessible(page);
  await page.keyboard.press("Enter");
  await expect(composer(page)).toHaveValue("please edit");
  await expect(composer(page)).toBeFocused();
  await expect(page.getByText("This turn was undone")).toBeVisible();
  expect(read(world.project, "notes.txt")).toBe(NOTES);
  expect(existsSync(join(world.project, "<b>new.txt"))).toBe(false);

  await button(page, "Redo").click();
  await button(dialog(page), "Redo").click();
  await expect(composer(page)).toHaveValue("");
  await expect(page.getByText("This turn was undone")).toHaveCount(0);
  expect(read(world.project, "notes.txt")).toBe(EDITED);
  expect(read(world.project, "<b>new.txt")).toBe("new\n");
});

test("an undo that collides is refused, and one of the conversation keeps a draft", async ({
  page,
  world,
}) => {
  await logIn(page, world, await openEdited(world));
  await expect(page.locator(".turn-summary")).toBeVisible();
  await composer(page).fill("my draft");
  await page.locator(".prompt").hover();
  await button(page, "Undo from here").click();
  await expect(dialog(page)).toContainText("2 files will change");
  world.write("notes.txt", "one\nmine\nthree\nfour\n");
  await button(page, "Undo").click();
  await expect(dialog(page).getByRole("alert")).toContainText(/collide.*notes\.txt/);

  await page.getByLabel("Only the conversation").check();
  await expect(dialog(page)).toContainText("No file changes");
  await button(page, "Undo").click();
  await expect(composer(page)).toHaveValue("my draft\n\nplease edit");
  expect(read(world.project, "notes.txt")).toContain("mine");
});

test("a fork takes the files as they were before a prompt", async ({ page, world }) => {
  const key = await openEdited(world);
  await world.ask(key, "please extend");
  await logIn(page, world, key);
  await expect(page.locator(".turn-summary")).toHaveCount(2);
  await page.locator(".prompt").last().hover();
  await button(page, "Fork from here").last().click();
  await page.getByLabel("Take the files").check();
  await page.getByLabel("Worktree branch").fill("again");
  await button(page, "Fork").click();
  await expect(page.locator(".pane")).toHaveCount(2);
  const { sessions } = await world.call("list_sessions");
  const { cwd } = sessions.find((row) => row.key !== key);
  expect(read(cwd, "notes.txt")).toBe(EDITED);
  expect(existsSync(join(cwd, "more.txt"))).toBe(false);
});

test("comments from a phone and from a keyboard are sent as one prompt", async ({
  page,
  browser,
  world,
}) => {
  const key = await openEdited(world);
  await world.script("I have reviewed", { text: "Addressed." });
  const phone = await (await browser.newContext(PHONE)).newPage();
  await logIn(phone, world, key);
  await button(phone, "Changes").tap();
  await line(phone, 2).tap();
  await line(phone, 3).tap();
  await commentBox(phone).fill("Spell it out");
  await phone.reload();
  await button(phone, "Changes").tap();
  await expect(commentBox(phone)).toHaveValue("Spell it out");
  await expectAccessible(phone);
  await button(phone, "Save").tap();
  // The saved comment takes the draft's place at once, so this count must not wait for it.
  await commentBox(phone).waitFor({ state: "detached" });
  expect(await phone.locator(".comment").count()).toBe(1);

  await logIn(page, world, key);
  await button(page, "Changes").click();
  await button(page, "Edit the comment").click();
  await page.keyboard.type(", please");
  await page.keyboard.press("Enter");
  await expect(phone.locator(".comment")).toHaveText("Spell it out, please");
  await page.keyboard.press("ArrowDown");
  await expect(line(page, 4)).toBeFocused();
  await page.keyboard.press("Enter");
  await page.keyboard.type("A mistake");
  await page.keyboard.press("Enter");
  await button(phone.locator(".comment", { hasText: "A mistake" }), "Delete the comment").tap();
  await expect(page.locator(".comment")).toHaveCount(1);

  // A comment that has not been saved goes with the others.
  await line(page, 1).click();
  await page.keyboard.type("Keep this");
  await button(page, "Send 2 comments").click();
  await expect(replies(page)).toHaveText(["Edited.", "Addressed."]);
  await expect(page.locator(".bubble").last()).toHaveText(
    /notes\.txt:1\s+>\s+one\s+Keep this\s+notes\.txt:2\s+> \+2\s+>\s+three\s+Spell it out, please$/,
  );
  await expect(phone.locator(".comment")).toHaveCount(0);
  await phone.context().close();
});

test("since I last looked shows the later turns, and stays while it is read", async ({
  page,
  world,
}) => {
  const key = await openEdited(world);
  const showUnseen = async () => {
    await button(page, "Changes").click();
    await page.getByLabel("Which changes").selectOption("Since I last looked");
  };
  const close = async () => {
    await button(page, "Close").click();
    const unseen = async () => (await world.call("session_diff", { key, sinceLooked: true })).files;
    await expect.poll(unseen).toEqual([]);
  };
  await logIn(page, world, key);
  await showUnseen();
  await expect(shownFiles(page)).toHaveCount(2);
  await close();

  await world.ask(key, "please extend");
  await showUnseen();
  await expect(shownFiles(page)).toHaveText(["more.txt"]);
  await world.script("once more", bash("echo last > last.txt"), { text: "Done." });
  await world.ask(key, "once more");
  await expect(shownFiles(page)).toHaveText(["last.txt", "more.txt"]);
  await close();
  await showUnseen();
  await expect(dialog(page)).toContainText("Nothing has changed since you last looked");
});

test("two sessions that will not merge both name the file", async ({ page, world }) => {
  const key = await openEdited(world, { worktreeBranch: "edits" });
  await world.script("differ", bash("echo other > notes.txt"), { text: "Done." });
  await world.ask(await open(world, "rival", { worktreeBranch: "rival" }), "differ");
  await logIn(page, world, key);
  await expect(page.locator(".listed .remark")).toHaveText([
    "Conflicts in notes.txt with rival",
    "Conflicts in notes.txt with editor",
  ]);
  await expect(page.locator(".dock")).toContainText("Conflicts in notes.txt with rival");
});

test("a merge is previewed, can be cancelled, lands, and offers to remove the worktree", async ({
  page,
  world,
}) => {
  const key = await openEdited(world, { worktreeBranch: "edits" });
  const worktree = await folderOf(world, key);
  const check = `until [ -e ${world.root}/pass ]; do sleep 0.05; done`;
  await logIn(page, world, key);
  await button(page, "Merge").click();
  await expect(dialog(page)).toContainText(/1 new file will be committed:\s*<b>new\.txt/);
  await page.getByLabel("Check command").fill(check);
  await page.getByLabel("Target branch").fill("nowhere");
  await expect(dialog(page).getByRole("alert")).toContainText("nowhere");
  await page.getByLabel("Target branch").clear();
  await expect(button(dialog(page), "Merge")).toBeEnabled();
  await expectAccessible(page);
  await button(dialog(page), "Merge").click();
  await expect(page.locator(".listed .remark")).toHaveText("Merging: checking");
  await button(dialog(page), "Cancel the merge").click();
  await expect(dialog(page)).toContainText("The merge was cancelled");
  expect(read(world.project, "notes.txt")).toBe(NOTES);

  await page.reload();
  await button(page, "Merge").click();
  await expect(page.getByLabel("Check command")).toHaveValue(check);
  await button(dialog(page), "Merge").click();
  world.write(join(world.root, "pass"), "");
  await expect(page.locator(".listed .remark")).toHaveText("Merged into main");
  expect(await world.git("show", "main:notes.txt")).toBe(EDITED.trim());
  await button(dialog(page), "Remove the session").click();
  await button(page, "Remove").click();
  await expect.poll(() => existsSync(worktree)).toBe(false);
});

test("a pull request shows its checks, and a failure goes to the agent", async ({
  page,
  world,
}) => {
  const url = "https://example.test/pull/1";
  const statusCheckRollup = [
    { name: "lint", conclusion: "SUCCESS" },
    { name: "<i>unit", conclusion: "FAILURE", detailsUrl: "javascript:alert(1)" },
  ];
  const viewed = JSON.stringify({ url, state: "OPEN", statusCheckRollup });
  const gh = `#!/bin/sh\ncase "$2 $3" in create*) echo ${url};; "view ${url}") echo '${viewed}';; esac\n`;
  chmodSync(world.write(join(world.root, "bin/gh"), gh), 0o755);
  const key = await openEdited(world, { worktreeBranch: "edits" });
  // Only a trusted repository may push to a folder.
  await world.call("trust_folder", { path: world.project });
  await world.git("init", "--bare", join(world.root, "origin"));
  await world.git("remote", "add", "origin", join(world.root, "origin"));
  await world.script("These checks", { text: "Fixed." });
  await logIn(page, world, key);
  await button(page, "Merge").click();
  await page.getByLabel("Open a pull request instead").check();
  await button(page, "Open a pull request").click();
  await expect(page.locator(".listed .remark")).toHaveText("Pull request: 1 failed, 1 passed");
  await expect(dialog(page).locator(".checks")).toContainText("<i>unit");
  await expect(dialog(page).getByRole("link")).toHaveAttribute("href", url);
  await button(dialog(page), "Send to the agent").click();
  await expect(replies(page)).toHaveText(["Edited.", "Fixed."]);
});

test("a session with no worktree says why it cannot be merged", async ({ page, world }) => {
  await begin(world);
  await logIn(page, world, await world.open("plain", { agent: "fake" }));
  await expect(composer(page)).toBeVisible();
  await command(page, "Merge");
  await expect(dialog(page).getByRole("alert")).toContainText("no worktree of its own");
  await expect(button(dialog(page), "Merge")).toBeDisabled();
});
