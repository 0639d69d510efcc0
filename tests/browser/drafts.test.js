// A draft outlasts the page and its session.

import { call, expect, open, PNG, start, test, user } from "./harness.js";

const [ann, bob] = [user("ann"), user("bob")];
await start({ gateway: { auth: { tokens: [ann, bob] } } });

test("the draft of a session that was never sent is listed, with its file, after a reload too", async () => {
  const tab = await open({ token: ann.token });
  await tab.attach("dot.png", "image/png", PNG);
  await tab.box.fill("An idea");
  await expect(tab.page.getByRole("progressbar")).toHaveCount(0);
  await tab.button("New session").click();
  await tab.page.reload();
  await tab.sessions.filter({ hasText: "An idea" }).click();
  await expect(tab.box).toHaveValue("An idea");
  await expect(tab.page.getByAltText("dot.png")).toHaveJSProperty("naturalWidth", 1);
  await tab.button("New session").click();
  await tab.choose("Actions for An idea", "Discard the draft");
  await expect(tab.sessions).toHaveText(["Main", "New session"]);
});

test("a draft moves on when its session is deleted or branched", async () => {
  const tab = await open({ token: bob.token });
  await tab.turn("One");
  await tab.turn("Two");
  await tab.send("/compact");
  await tab.button("Open checkpoints").click();
  await tab.box.fill("Keep me");
  await tab.button("Branch into a new session").click();
  await expect(tab.page).not.toHaveURL(new RegExp(tab.key.slice(-12)));
  await tab.ready();
  await expect(tab.box).toHaveValue("Keep me");
  await tab.choose("Session actions", "Delete");
  await tab.button("Delete", tab.dialog).click();
  await expect(tab.page.getByText("What shall we work on?")).toBeVisible();
  await expect(tab.box).toHaveValue("Keep me");
});

test("a session that somebody else deletes leaves the screen, and the draft stays", async () => {
  const tab = await open();
  await tab.turn("Secret plans", "Plan");
  await tab.box.fill("Still mine");
  await call("sessions.delete", { key: tab.key });
  await expect(tab.page.getByText("This session has been deleted.")).toBeVisible();
  await expect(tab.messages).toHaveCount(0);
  await expect(tab.sessions.filter({ hasText: "Plan" })).toHaveCount(0);
  await tab.button("Send").click();
  await tab.answered("Still mine");
  await expect(tab.page.getByText("This session has been deleted.")).toBeHidden();
});

test("two tabs share a session's draft, its files and its choice of model", async () => {
  const tab = await open({ token: bob.token });
  await tab.page.getByLabel("Model").selectOption("Deep");
  const other = await tab.another();
  await other.page.goto(tab.page.url());
  await expect(other.page.getByLabel("Model")).toHaveValue("lab/deep");
  await tab.box.fill("first, and more");
  await tab.attach("dot.png", "image/png", PNG);
  await expect(other.box).toHaveValue("first, and more");
  await other.button("Remove dot.png").click();
  await expect(tab.button("Remove dot.png")).toBeHidden();
  await tab.button("Send").click();
  await expect(other.box).toHaveValue("");
  await other.answered("first, and more");
});
