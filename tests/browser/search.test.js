// Finding what was said.

import { call, expect, newKey, open, order, start, test } from "./harness.js";

await start();

const hits = (tab) => tab.page.locator(".hit a");

test("words in German and Chinese are found and marked, and the hidden key is not", async () => {
  const tab = await open({ key: "agent:main:feedface0123456789abcdef01234567" });
  await tab.turn("😀 Die <b>Größe</b> stimmt. 我们明天去北京开会", "Frage");
  await tab.button("New session").click();
  const search = tab.page.getByRole("searchbox");
  for (const [query, marked] of [
    ["GRÖSSE", "Größe"],
    ["北京", "北京"],
  ]) {
    await search.fill(query);
    await expect(hits(tab).locator("mark")).toHaveText([marked]);
  }
  await hits(tab).click();
  await expect(tab.messages.last()).toBeFocused();
  await search.fill("feedface");
  await expect(tab.page.getByText("Nothing matches.")).toBeVisible();
});

test("a match far back, before a reset, opens in place, and reading on from it leaves no gap", async () => {
  const key = newKey();
  await order("seed", { session: key, count: 100 });
  await call("chat.inject", { sessionKey: key, message: "The needle" });
  await order("seed", { session: key, count: 200 });
  await call("sessions.reset", { key });
  await call("chat.inject", { sessionKey: key, message: "The newest" });
  const tab = await open();
  await tab.page.getByRole("searchbox").fill("needle");
  await hits(tab).click();
  const needle = tab.messages.filter({ hasText: "The needle" });
  await expect(needle).toBeInViewport();
  await expect(tab.transcript.getByText("The newest")).toHaveCount(0);

  await call("chat.inject", { sessionKey: key, message: "Later still" });
  await expect(async () => {
    await tab.transcript.evaluate((scroller) => (scroller.scrollTop = scroller.scrollHeight));
    expect(await tab.texts.last().textContent()).toContain("Later still");
  }).toPass({ intervals: [50], timeout: 60_000 });
  const texts = (await tab.texts.allTextContents()).map((text) => text.trim());
  const notes = Array.from({ length: 200 }, (_, at) => `Note ${at + 1}`);
  expect(texts.slice(-203)).toEqual(["The needle", ...notes, "The newest", "Later still"]);

  await hits(tab).click();
  await expect(needle).toBeInViewport();
  await tab.turn("At the end");
  await expect(tab.texts.last()).toBeInViewport();
});

test("a match deep in a long reply is scrolled to, and a reload does not go back to it", async () => {
  const key = newKey();
  const paragraphs = Array.from(
    { length: 600 },
    (_, at) => `${at === 550 ? "Quokka" : "Filler"} ${"word ".repeat(12)}`,
  );
  for (const message of [paragraphs.join("\n\n"), "The last"]) {
    await call("sessions.patch", { key });
    await call("chat.inject", { sessionKey: key, message });
  }
  const tab = await open();
  await tab.page.getByRole("searchbox").fill("quokka");
  await hits(tab).click();
  await expect(tab.transcript.getByText("Quokka")).toBeInViewport();
  expect(await tab.page.evaluate(() => String(getSelection()))).toBe("Quokka");
  await tab.page.reload();
  await expect(tab.texts.last()).toBeInViewport();
});
