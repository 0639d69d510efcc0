// Users with narrower scopes.

import { call, expect, open, start, test } from "./harness.js";

const named = (name, scope) => ({ name, token: `the-secret-token-of-${name}`, tenant: "default", scopes: [scope] });
const [writer, reader] = [named("wanda", "operator.write"), named("rhea", "operator.read")];

const spender = { ...named("sam", "operator.write"), tenant: "sam" };

await start({
  gateway: { auth: { tokens: [writer, reader, spender] } },
  tenants: { entries: { sam: { dailyTokenBudget: 1 } } },
});

test("a writer rewinds, restores, resets and deletes a session of their own", async () => {
  const tab = await open({ token: writer.token });
  const first = await tab.turn("One");
  await tab.turn("Two");
  await tab.send("/compact");
  await tab.button("Open checkpoints").click();
  await tab.button("Restore", tab.panel).click();
  await tab.button("Restore", tab.dialog).click();
  await expect(tab.button("Open checkpoints")).toBeHidden();

  await tab.button("Edit", tab.messages.nth(2)).click();
  await tab.dialog.getByRole("textbox").fill("Changed");
  await tab.button("Send", tab.dialog).click();
  await expect(tab.texts).toHaveText([first, "One", "Changed", "One"]);
  await expect(tab.page).toHaveURL(new RegExp(tab.key.slice(-12)));
  await tab.send("/new");
  await expect(tab.texts.last()).toHaveText("Started afresh.");
  await tab.choose("Session actions", "Delete");
  await tab.button("Delete", tab.dialog).click();
  await expect(tab.page).toHaveTitle(/^Main/);
  expect(await call("sessions.describe", { key: tab.key })).toEqual({ session: null });
});

test("in another's session a writer edits into a new one, and can branch from a checkpoint but not restore it", async () => {
  const { key } = await call("sessions.create", {});
  const tab = await open({ token: writer.token, key });
  const first = await tab.turn("One");
  await tab.turn("Two");
  await call("sessions.compact", { key: tab.key });
  await tab.button("Open checkpoints").click();
  await expect(tab.panel.getByRole("listitem").getByRole("button")).toHaveText(["Branch into a new session"]);
  await tab.button("Session actions").click();
  await expect(tab.page.getByRole("menuitem")).toHaveText(["Checkpoints", "Rename", "Pin", "Export as Markdown"]);
  await tab.page.keyboard.press("Escape");

  await tab.box.fill("a draft");
  await tab.button("Edit", tab.messages.nth(2)).click();
  await tab.dialog.getByRole("textbox").fill("Changed");
  await tab.button("Send", tab.dialog).click();
  await expect(tab.texts).toHaveText([first, "One", "Changed", "One"]);
  await expect(tab.box).toHaveValue("a draft");
  expect(JSON.stringify(await call("chat.history", { sessionKey: tab.key }))).toContain("Two");
});

test("a reader follows a session, and is offered nothing that writes", async () => {
  const author = await open();
  const tab = await open({ token: reader.token, key: author.key });
  const question = await author.turn("**Readable**");
  await expect(tab.texts).toHaveText([question, "Readable"]);
  await expect(tab.box).toBeDisabled();
  for (const name of ["New session", "Reply", "Edit"]) await expect(tab.button(name)).toHaveCount(0);
});

test("a message over the daily budget is handed back, and not sent again and again", async () => {
  const tab = await open({ token: spender.token, timezoneId: "Asia/Tokyo" });
  await tab.turn("One");
  await tab.send("too much");
  await expect(tab.messages.last()).toContainText(/Not sent: The day.s allowance .* renewed on \w+day,? 0?9:00,/);
  await tab.button("Discard", tab.messages.last()).click();
  await expect(tab.texts.last()).toHaveText("One");
});
