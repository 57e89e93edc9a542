import { bash, button, expect, expectAccessible, log, logIn, say, test } from "./fixtures.js";
import { World } from "./world.js";

test("a peer's sessions are listed, opened, started and missed", async ({ page, world }, info) => {
  const mini = await World.create();
  try {
    await Promise.all([world.start(), mini.start()]);
    const link = await mini.canopy("peer", "invite", "laptop");
    const [url, token] = link.split("?token=");
    await world.call("add_peer", { name: "mini", url, token });
    await world.open("Fix the checkout", { agent: "fake" });
    await mini.script("Tally", bash("echo ran >> tally", "Count"), { text: "Counted there." });
    await mini.open("Count the stock", { initialPrompt: "Tally" });

    await logIn(page, world);
    const listed = page.getByRole("list", { name: "Open sessions" }).getByRole("listitem");
    await expect(listed).toHaveText([/Count the stock.*Asking · mini/, /Fix the checkout/]);
    await listed.first().getByRole("button").first().click();
    await button(page, "Allow").click();
    await expect(log(page)).toContainText("Counted there.");
    await expect(button(page, "Shell")).toHaveCount(0);

    await button(page, "New session").first().click();
    const launcher = page.getByRole("dialog", { name: "New session" });
    await launcher.getByRole("combobox", { name: "Machine", exact: true }).selectOption("mini");
    await expect(launcher.getByRole("textbox", { name: "Folder" })).toHaveValue(mini.project);
    await launcher.getByRole("combobox", { name: "Agent" }).selectOption("fake");
    await launcher.getByRole("textbox", { name: "First prompt" }).fill("env HOME");
    await page.screenshot({ path: info.outputPath("launcher.png") });
    await button(launcher, "Start").click();
    const pane = page.getByRole("region", { name: /^Pane 2/ });
    await expect(log(pane)).toContainText(mini.env.HOME);

    await mini.kill();
    const absent = page.getByRole("list", { name: "Machines that are offline" });
    await expect(absent).toContainText(/mini.*Last seen/);
    await expect(pane).toContainText("Its machine, mini, is offline.");
    await expectAccessible(page);
    await page.screenshot({ path: info.outputPath("offline.png") });

    await mini.revive();
    await expect(absent).toBeHidden();
    await say(pane, "say back again");
    await expect(log(pane).getByText("back again", { exact: true })).toHaveCount(1);
  } finally {
    await mini.end();
  }
});
