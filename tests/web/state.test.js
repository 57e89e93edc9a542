import { button, expect, logIn, test } from "./fixtures.js";

test("the queue is shown in the daemon's order, and is not paused once it is resumed", async ({
  page,
  world,
}) => {
  await world.start();
  await world.script("first", { text: "The first runs." }, { gate: "first" });
  await world.script("A1", { text: "A1 runs." }, { gate: "A1" });
  const key = await world.open("ordered");
  const send = (text) => world.call("send_message", { key, text, replyId: text });
  const queue = page.getByRole("list", { name: "Queue" }).getByRole("listitem");
  const paused = page.getByText("The queue is paused.");
  await logIn(page, world, key);
  await send("first");
  await expect(page.getByRole("log")).toContainText("The first runs.");
  await send("A1");
  await send("A2");
  await world.call("stop_session", { key });
  await expect(paused).toBeVisible();

  await world.call("resume_queue", { key });
  await send("B");
  await expect(page.getByRole("log")).toContainText("A1 runs.");
  await expect(queue).toHaveText(["A2", "B"]);
  await expect(paused).toBeHidden();

  await button(queue.last(), "Steer the running turn").click();
  await expect(queue).toHaveText([/B/, /A2/]);
});
