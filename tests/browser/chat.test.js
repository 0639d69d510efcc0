// Writing, streaming and acting on messages.

import { call, expect, HOLD, open, order, release, requests, script, start, test } from "./harness.js";

await start();

const lastStored = async (tab, role) => {
  const { messages } = await call("chat.history", { sessionKey: tab.key, limit: 50 });
  return messages.findLast((message) => message.role === role);
};

test("Markdown streams, its code and tables can be copied, and usage is shown", async () => {
  const tab = await open();
  const cue = await script([
    "# Plan\n\nFirst **this**.\n\n```sh\nls <dir>\n",
    HOLD,
    "```\n\n|a|b|\n|-|-:|\n|1|2|\n\nMore",
    HOLD,
  ]);
  await tab.send(cue);
  const reply = tab.messages.nth(1);
  await expect(reply.locator("pre")).toHaveText("ls <dir>");
  const heading = await reply.getByRole("heading", { name: "Plan" }).elementHandle();
  await release(cue);
  await expect(reply.getByRole("cell")).toHaveText(["1", "2"]);
  expect(await heading.evaluate((settled) => settled.isConnected)).toBe(true);
  await expect(reply.locator("pre span").first()).toBeVisible();
  const streamed = await tab.texts.last().innerHTML();
  await release(cue);
  await tab.answered(cue);
  expect(await tab.texts.last().innerHTML()).toBe(streamed);

  await tab.button("Copy code").click();
  await expect.poll(() => tab.clipboard()).toBe("ls <dir>");
  await tab.button("Copy table").click();
  await expect.poll(() => tab.clipboard()).toBe("a\tb\n1\t2");
  await expect(reply).toContainText("11 in, 3 out");
  await expect(tab.page.getByText(/14 of 200k tokens/i)).toBeVisible();
});

test("Enter sends, but not with Shift or during composition", async () => {
  const tab = await open();
  await tab.box.pressSequentially("one");
  await tab.box.press("Shift+Enter");
  const ime = await tab.page.context().newCDPSession(tab.page);
  await ime.send("Input.imeSetComposition", { text: "にほん", selectionStart: 3, selectionEnd: 3 });
  await ime.send("Input.dispatchKeyEvent", { type: "rawKeyDown", key: "Enter", windowsVirtualKeyCode: 13 });
  await ime.send("Input.insertText", { text: "日本" });
  await expect(tab.box).toHaveValue("one\n日本");
  await tab.box.press("Enter");
  await tab.answered("日本");
  expect(await tab.texts.first().innerText()).toBe("one\n日本");
  await expect(tab.box).toHaveValue("");
});

test("queued messages wait and can be cancelled, and Stop keeps the text", async () => {
  const tab = await open();
  const [first, second] = [await script(["partial", HOLD]), await script(["next"])];
  await tab.send(first);
  await expect(tab.texts).toHaveText([first, "partial"]);
  await tab.send(second);
  await tab.send("never mind");
  await expect(tab.messages.filter({ hasText: "Queued" })).toHaveCount(2);
  await tab.button("Cancel", tab.messages.last()).click();
  await expect(tab.texts).toHaveText([first, "partial", second]);
  await tab.button("Stop").click();
  await tab.answered(second);
  await expect(tab.texts).toHaveText([first, "partial", second, "next"]);
  await expect(tab.messages.nth(1)).toContainText("Stopped");
});

test("Stop ends a compaction, and a message behind it goes on", async () => {
  const tab = await open();
  const cue = await script(["One"], [HOLD]);
  await tab.send(cue);
  await tab.answered(cue);
  await tab.turn("Two");
  await order("begin", { method: "sessions.compact", params: { key: tab.key } });
  await expect.poll(async () => (await requests(cue)).length).toBe(2);
  const next = await script(["next"]);
  await tab.send(next);
  await expect(tab.messages.filter({ hasText: "Queued" })).toHaveCount(1);
  await tab.button("Stop").click();
  await expect(tab.texts.last()).toHaveText("next");
});

test("a reply that stops before its first word, or fails, is marked", async () => {
  const tab = await open();
  await tab.send(await script([HOLD]));
  await expect(tab.page.getByText("Working…")).toBeVisible();
  await tab.button("Stop").click();
  await expect(tab.transcript.getByText("Stopped")).toBeVisible();
  await tab.send(await script({ fail: "the model is unwell" }));
  await expect(tab.messages.last()).toContainText(/the model is unwell.*Failed/);
  await expect(tab.transcript.getByText("the model is unwell")).toHaveCount(1);
});

test("an admin injects notes and system messages, which are marked", async () => {
  const tab = await open();
  const cue = await script(["Understood"]);
  for (const [text, form] of [
    ["A note", "note"],
    [cue, "system"],
  ]) {
    await tab.choose("Session actions", "Inject a message");
    await tab.dialog.getByLabel("Text").fill(text);
    await tab.dialog.getByLabel("Inject as").selectOption(form);
    await tab.button("Inject").click();
    await expect(tab.messages.filter({ hasText: text })).toContainText("Injected by");
  }
  await expect(tab.texts).toHaveText(["A note", cue, "Understood"]);
  await expect(tab.messages.nth(1)).toHaveAccessibleName("System");
});

test("Reply sends replyToId, by button and by right-click", async () => {
  const tab = await open();
  await tab.turn("The first answer");
  for (const how of ["button", "right-click"]) {
    const target = await lastStored(tab, "assistant");
    if (how === "button") {
      await tab.button("Reply", tab.messages.last()).click();
    } else {
      await tab.texts.last().click({ button: "right" });
      await tab.page.getByRole("menuitem", { name: "Reply" }).click();
    }
    await expect(tab.box).toBeFocused();
    await tab.turn(`Answered by ${how}`);
    expect((await lastStored(tab, "user")).__openclaw.replyToId).toBe(target.__openclaw.id);
    await expect(tab.messages.nth(-2)).toContainText(target.content[0].text);
  }
});

test("replying to a message that is not stored yet quotes it", async () => {
  const tab = await open();
  const cue = await script(["line one\nline two", HOLD], ["Done"]);
  await tab.send(cue);
  await expect(tab.texts.last()).toContainText("line two");
  await tab.button("Reply", tab.messages.last()).click();
  await tab.send("Why?");
  await release(cue);
  await tab.answered("Why?");
  const sent = await lastStored(tab, "user");
  expect(sent.content).toBe("> line one\n> line two\n\nWhy?");
  expect(sent.__openclaw.replyToId).toBeUndefined();
});

test("slash commands are completed", async () => {
  const tab = await open();
  await tab.box.pressSequentially("/st");
  await expect(tab.page.getByRole("listbox").getByRole("option")).toContainText(["/stop", "/status"]);
  for (const key of ["ArrowDown", "Enter", "Enter"]) await tab.box.press(key);
  await expect(tab.texts).toContainText(["/status", "lab/swift"]);
});

test("what users, models and tools write stays text", async () => {
  const tab = await open();
  const markup = `<img src="https://remote.test/a.png" onerror="window.ran = 1"><script>window.ran = 1</script>`;
  const reply = `${markup}\n\n[press](javascript:window.ran=1) ![chart](https://remote.test/b.png)`;
  const cue = await script({ tool: "lookup", args: { query: markup } }, [reply]);
  await call("sessions.patch", { key: tab.key, label: markup });
  await tab.send(`${markup} ${cue}`);
  await expect(tab.messages.last()).toContainText("11 in");
  for (const holder of [tab.texts.first(), tab.texts.last(), tab.page.locator("summary"), tab.page.locator("#title")]) {
    await expect(holder).toContainText(markup);
  }
  await tab.transcript.getByText("press").click();
  await expect(tab.transcript.getByRole("link")).toHaveText(["Image: chart"]);
  await expect(tab.transcript.locator("img, script")).toHaveCount(0);
  expect(await tab.page.evaluate(() => window.ran)).toBeUndefined();
});
