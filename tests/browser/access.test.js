// Signing in, and using the page on any screen, by keyboard, and with a screen reader.

import { once } from "node:events";
import { createServer } from "node:http";
import { expect, expectAccessible, gateway, newTab, open, PHONE, PNG, script, start, test } from "./harness.js";

const RICH = `Some **text** and a [link](https://example.test).\n\n\`\`\`sh\n${"wide ".repeat(60)}\n\`\`\`\n\n|a|b|\n|-|-|\n|${"x".repeat(150)}|2|\n\n$$${"x + ".repeat(80)}1$$\n\n\`\`\`js\nclass A { f() { return "a" + 1 } } // b\n\`\`\``;

await start();

async function signIn(tab, secret) {
  await tab.page.getByLabel("Token or password").fill(secret);
  await tab.button("Sign in").click();
}

test("the link signs in, leaves the address bar, opens main, and is remembered until sign-out", async () => {
  const [tab, address] = [await newTab(), `http://${gateway.pods[0]}/`];
  await tab.page.goto(`${address}#token=${gateway.token}`);
  await expect(tab.page.getByRole("heading", { level: 1 })).toHaveText("Main");
  await expect(tab.page).toHaveURL(address);
  await expect(tab.box).toBeFocused();
  await tab.page.reload();
  await tab.box.fill("private");
  await tab.choose("Settings", "Sign out");
  await expect(tab.button("Sign in")).toBeVisible();
  expect(await tab.page.evaluate(() => JSON.stringify([localStorage, sessionStorage]))).not.toMatch(/secret|private/);
});

test("the page cannot be framed", async () => {
  const framer = createServer((_, response) =>
    response.end(`<!doctype html><iframe src="http://${gateway.pods[0]}/"></iframe>`),
  );
  await once(framer.listen(0, "127.0.0.1").unref(), "listening");
  const page = await (await newTab()).page.context().newPage();
  const refusal = page.waitForEvent("requestfailed");
  await page.goto(`http://127.0.0.1:${framer.address().port}/`);
  expect((await refusal).failure().errorText).toContain("BLOCKED_BY_RESPONSE");
});

test("light and dark follow the system or a choice, and both are labelled and legible", async () => {
  const tab = await open({ colorScheme: "dark", reducedMotion: "reduce" });
  await tab.turn(RICH);
  const body = tab.page.locator("body");
  await expect(body).toHaveCSS("background-color", "rgb(26, 25, 24)");
  await expectAccessible(tab);
  await tab.choose("Settings", "Light");
  await tab.page.reload();
  await tab.button("Branches").click();
  await expect(tab.panel).toContainText("Current");
  await expect(body).toHaveCSS("background-color", "rgb(253, 252, 251)");
  await expectAccessible(tab);
});

test("search results, files, notices, tool cards and failures are labelled and legible too", async () => {
  const tab = await open({ reducedMotion: "reduce" });
  await tab.attach("dot.png", "image/png", PNG);
  await tab.send(`Findable ${await script({ tool: "lookup", args: { query: "x" } }, { fail: "unwell" })}`);
  await expect(tab.button("Retry")).toBeVisible();
  await tab.transcript.locator("summary").click();
  await tab.choose("Session actions", "Archive");
  await tab.page.route("**/attachments", (route) => route.abort(), { times: 1 });
  await tab.attach("lost.txt", "text/plain", "lost");
  await expect(tab.button("Upload again")).toBeVisible();
  await tab.attach("long.txt", "text/plain", "a".repeat(300_000));
  await tab.page.getByRole("searchbox").fill("findable");
  for (const part of [".hit mark", "#extras .problem", "#extras .notice", "#banner button"])
    await expect(tab.page.locator(part)).toBeVisible();
  for (const colorScheme of ["light", "dark"]) {
    await tab.page.emulateMedia({ colorScheme });
    await expectAccessible(tab);
  }
});

test("on a phone nothing overflows, and the sessions are in a drawer", async () => {
  const tab = await open(PHONE);
  await tab.turn(RICH, "y".repeat(200));
  expect(
    await tab.transcript.evaluate((it) => [it.scrollWidth - it.clientWidth, document.documentElement.scrollWidth]),
  ).toEqual([0, 375]);
  await expect(tab.button("Send")).toBeInViewport({ ratio: 1 });
  await expect(tab.sessions).toHaveCount(0);
  await tab.button("Show sessions").tap();
  await tab.sessions.filter({ hasText: "Main" }).tap();
  await expect(tab.sessions).toHaveCount(0);
  await expect(tab.page).toHaveTitle(/^Main/);
});

test("the keyboard alone sends, replies, renames and searches", async () => {
  const tab = await open();
  const { keyboard } = tab.page;
  const tabBackTo = async (target) => {
    for (let presses = 0; presses < 30 && !(await target.evaluate((it) => it === document.activeElement)); presses++)
      await keyboard.press("Shift+Tab");
    await expect(target).toBeFocused();
  };
  const cue = await script(["By keys"]);
  await keyboard.type(`${cue}\n`);
  await tab.answered(cue);
  await expect(tab.page.locator("[aria-live]")).toHaveText("By keys");
  await tabBackTo(tab.button("Reply").last());
  await keyboard.press("Enter");
  await expect(tab.button("Cancel reply")).toBeVisible();
  await keyboard.press("Escape");
  await expect(tab.button("Cancel reply")).toBeHidden();

  await tabBackTo(tab.button("Session actions"));
  for (const key of ["Enter", "ArrowDown", "ArrowDown", "Enter"]) await keyboard.press(key);
  await keyboard.type("Typed\n");
  await expect(tab.page).toHaveTitle(/^Typed/);
  await expect(tab.button("Session actions")).toBeFocused();

  // The focus stays near when its control goes away.
  await tabBackTo(tab.button("Edit"));
  for (const key of ["Enter", "End", "!", "Enter"]) {
    await keyboard.press(key);
    if (key === "Enter") await expect(tab.page.locator("textarea:focus")).toBeVisible();
  }
  await expect(tab.box).toBeFocused();
  await tabBackTo(tab.button("Actions for Typed"));
  for (const key of ["Enter", "ArrowDown", "Enter"]) await keyboard.press(key);
  await expect(tab.page.getByText("Pinned")).toBeVisible();
  await expect(tab.sessions.filter({ hasText: "Typed" })).toBeFocused();

  await keyboard.press("Control+k");
  await keyboard.type("typed");
  await expect(tab.sessions).toHaveText([/Typed/]);
});

test("the form takes a password, says when it is wrong, and need not remember it", async () => {
  await start({ gateway: { auth: { mode: "password", password: "open sesame" } } });
  const tab = await newTab({ reducedMotion: "reduce" });
  await tab.page.goto(`http://${gateway.pods[0]}/`);
  await signIn(tab, "a guess");
  await expect(tab.page.getByRole("alert")).toHaveText("That token or password is not right.");
  await expectAccessible(tab);
  await tab.page.getByLabel("Stay signed in").uncheck();
  await signIn(tab, "open sesame");
  await tab.turn("Welcome");
  expect(await tab.page.evaluate(() => JSON.stringify(localStorage))).not.toContain("sesame");
});
