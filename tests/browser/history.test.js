// Long sessions, long messages, branches and compaction.

import { call, expect, newKey, open, order, start, test } from "./harness.js";

await start();

/** Scrolls to one end, waits for other rows to come, and tells how far the row at that end moved. */
function scrollToEnd(tab, isTop) {
  return tab.transcript.evaluate(async (scroller, isTop) => {
    const endRow = () => [...scroller.querySelectorAll("article")].at(isTop ? 0 : -1);
    scroller.scrollTop = isTop ? 0 : scroller.scrollHeight;
    const row = endRow();
    const before = row.getBoundingClientRect().top;
    while (endRow() === row) await new Promise(requestAnimationFrame);
    return row.isConnected ? Math.abs(row.getBoundingClientRect().top - before) : Infinity;
  }, isTop);
}

const noteNumbers = async (tab) => (await tab.texts.allTextContents()).map((text) => Number(/\d+/.exec(text)));

test("a session of 10,000 messages opens on one page, and scrolls without a jump in a bounded document", async () => {
  const key = newKey();
  await order("seed", { session: key, count: 10_000 });
  const tab = await open({ key });
  await expect(tab.texts.last()).toHaveText("Note 10000");
  await expect(tab.texts.last()).toBeInViewport();
  await expect(tab.messages).toHaveCount(60);

  for (const isTop of [...Array(12).fill(true), false, false, false]) {
    expect(await scrollToEnd(tab, isTop)).toBeLessThanOrEqual(1);
    const numbers = await noteNumbers(tab);
    expect(numbers.length).toBeLessThanOrEqual(240);
    expect(numbers).toEqual(numbers.map((_, index) => numbers[0] + index));
  }
  expect((await noteNumbers(tab))[0]).toBeLessThan(9500);
  await tab.button("Go to the latest message").click();
  await expect(tab.page.getByText("Note 10000")).toBeInViewport();
});

test("new messages are followed at the bottom, and leave a reader further up alone", async () => {
  const key = newKey();
  await order("seed", { session: key, count: 40 });
  const tab = await open({ key });
  await call("chat.inject", { sessionKey: key, message: "Seen" });
  await expect(tab.page.getByText("Seen").first()).toBeInViewport();
  await tab.transcript.press("Home");
  await expect(tab.transcript).toHaveJSProperty("scrollTop", 0);
  await call("chat.inject", { sessionKey: key, message: "Unseen" });
  await expect(tab.texts.last()).toHaveText("Unseen");
  await expect(tab.transcript).toHaveJSProperty("scrollTop", 0);
});

test("a cut message opens whole in the reader, which says why when it cannot", async () => {
  const tab = await open();
  const question = await tab.turn(`${"Many words. ".repeat(3000)}\n\n## The very end`);
  await tab.page.reload();
  await expect(tab.texts).toHaveCount(2);
  await expect(tab.transcript).not.toContainText("The very end");
  await tab.button("Read the whole message").click();
  await expect(tab.panel.getByRole("heading", { name: "The very end" })).toBeAttached();
  await tab.page.keyboard.press("Escape");
  await expect(tab.button("Read the whole message")).toBeFocused();

  // As if the message had gone between the click and the request.
  await tab.page.evaluate(() => {
    const { send } = WebSocket.prototype;
    WebSocket.prototype.send = function (frame) {
      send.call(this, frame.replace(/"messageId":"[^"]+"/, '"messageId":"gone"'));
    };
  });
  await tab.button("Read the whole message").click();
  await expect(tab.panel).toContainText("no longer in the conversation");
  await expect(tab.texts.first()).toHaveText(question);
});

test("editing a message makes a branch, and the old one can be switched back to", async () => {
  const tab = await open();
  const [first, second] = [await tab.turn("One"), await tab.turn("Two")];
  await tab.box.fill("a draft");
  await tab.button("Edit", tab.messages.nth(2)).click();
  await expect(tab.dialog.getByRole("textbox")).toHaveValue(second);
  await tab.dialog.getByRole("textbox").fill("Changed");
  await tab.button("Send", tab.dialog).click();
  await tab.answered("Changed");
  await expect(tab.texts).toHaveText([first, "One", "Changed", "One"]);
  await expect(tab.box).toHaveValue("a draft");

  await tab.button("Branches").click();
  await expect(tab.panel.getByRole("listitem")).toHaveCount(2);
  await tab.button("Switch to this branch").click();
  await expect(tab.texts).toHaveText([first, "One", second, "Two"]);
});

test("a compaction's divider opens its checkpoint, to branch from or restore", async () => {
  const tab = await open();
  const before = [await tab.turn("One"), "One", await tab.turn("Two"), "Two"];
  await call("sessions.compact", { key: tab.key });
  await expect(tab.transcript).toContainText(/Compacted history.*sees a summary/);
  const after = await tab.turn("Three");

  await tab.button("Open checkpoints").click();
  await expect(tab.panel).toContainText("On request");
  await tab.button("Branch into a new session").click();
  await expect(tab.page).not.toHaveURL(new RegExp(tab.key.slice(-12)));
  await expect(tab.texts).toHaveText(before);

  await tab.page.goBack();
  await expect(tab.texts).toHaveText([...before, after, "Three"]);
  await tab.button("Open checkpoints").click();
  await tab.button("Restore").click();
  await tab.button("Restore", tab.dialog).click();
  await expect(tab.texts).toHaveText(before);
  await expect(tab.transcript).not.toContainText("Compacted history");
});

test("the open panel follows new branches and checkpoints", async () => {
  const tab = await open();
  await tab.turn("One");
  await tab.turn("Two");
  await tab.button("Branches").click();
  await expect(tab.panel.getByRole("listitem")).toHaveCount(1);
  await tab.button("Regenerate").dblclick();
  await expect(tab.panel.getByRole("listitem")).toHaveText([/4 messages/, /4 messages/]);
  await tab.choose("Session actions", "Checkpoints");
  await expect(tab.panel).toContainText("has none");
  await tab.send("/compact");
  await expect(tab.panel.getByRole("listitem")).toHaveCount(1);
  expect((await call("sessions.branches.list", { sessionKey: tab.key })).branches).toHaveLength(2);

  const count = async () => (await call("sessions.list", {})).totalCount;
  const before = await count();
  await tab.button("Branch into a new session").dblclick();
  await expect(tab.page).not.toHaveURL(new RegExp(tab.key.slice(-12)));
  await tab.turn("Three");
  expect(await count()).toBe(before + 1);
});

test("what was said before /new is a click away, across several of them", async () => {
  const tab = await open();
  for (const reply of ["One", "Two"]) {
    await tab.turn(reply);
    await tab.send("/new");
    await expect(tab.texts).toHaveText(["Started afresh."]);
  }
  await tab.page.reload();
  await tab.button("Show earlier messages").click();
  await expect(tab.texts).toHaveText([/Go/, "One", "Started afresh.", /Go/, "Two", "Started afresh."]);
  await expect(tab.button("Show earlier messages")).toBeHidden();
});
