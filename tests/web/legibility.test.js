// Names, changes and output are shown so that they can be read and told apart.

import { chmodSync } from "node:fs";
import { join } from "node:path";
import {
  bash,
  button,
  expect,
  log,
  logIn,
  PHONE,
  PICTURE,
  replies,
  show,
  test,
} from "./fixtures.js";

test.use(PHONE);

test("files and folders show the part that tells them apart", async ({ page, world }) => {
  await world.start();
  const script = world.write("shop/api/run.sh", "true\n");
  world.write("blog/api/readme", "");
  await world.commit();
  chmodSync(script, 0o755);
  world.write(`shop/api/${"a-long-folder-name/".repeat(5)}the-file.txt`, "new\n");
  for (const project of ["blog", "shop"]) {
    const cwd = join(world.root, project, "api");
    world.write(join(cwd, "readme"), "");
    await world.ask(await world.open(project, { agent: "fake", cwd }), "say hello");
  }
  const key = await world.open("mine", { agent: "fake" });
  await logIn(page, world);
  await expect(page.locator(".listed small")).toContainText(["blog/api"]);
  await expect(page.locator(".listed small")).toContainText(["shop/api"]);
  await button(page, "New session").click();
  await expect(button(page, "blog/api")).toBeVisible();
  await button(page, "Browse").click();
  await button(page, "Up").click();
  await expect(page.locator(".browser")).toBeFocused();

  await show(page, key);
  await button(page, "Changes").click();
  const changes = page.getByRole("dialog", { name: "Changes in “mine”" });
  await expect(changes).toContainText("The file is now executable");
  const name = changes.locator(".fold-head").getByText("the-file.txt", { exact: true });
  await expect(name).toBeInViewport({ ratio: 1 });
  expect(await name.evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);
});

test("a denied change, a failed command and emoji are shown as they were", async ({
  page,
  world,
}) => {
  await world.start();
  await world.script(
    "work",
    {
      tool: "Write",
      input: { file_path: join(world.project, "new.txt"), content: "done ✔️ 👩‍💻\n" },
    },
    bash(String.raw`touch x; printf '10%%\r50%%\r100%%\n'; exit 3`),
    { text: "Over." },
  );
  await logIn(page, world, await world.open("tools", { initialPrompt: "work" }));
  await expect(page.locator(".request .diff")).toContainText("done ✔️ 👩‍💻");
  await button(page, "Deny").click();
  await expect(page.locator(".request .command")).toBeVisible();
  await button(page, "Allow").click();
  await expect(replies(page)).toHaveText(["Over."]);
  const [write, run] = await page.locator(".tool").all();
  await expect(run.locator(".output")).toHaveText(/^Exit code 3\s+100%\s*$/);
  await write.locator(".fold-head").click();
  await expect(write).toContainText(/done ✔️.*Denied.*in the console, from/s);

  // An image is taken wherever on the pane it is dropped.
  await log(page).evaluate(
    (target, bytes) => {
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([new Uint8Array(bytes)], "dot.png", { type: "image/png" }));
      dataTransfer.items.add(new File(["text"], "notes.txt"));
      target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    },
    [...PICTURE],
  );
  await expect(page.getByAltText("Attachment 1")).toBeVisible();
  await expect(page.locator(".toast")).toHaveText(/^notes\.txt is/);
});
