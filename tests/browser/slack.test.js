// Linking a Slack account.

import { expect, expectAccessible, gateway, newTab, order, script, start, test, user } from "./harness.js";

const ORIGIN = "https://chat.example.com";
const nicholas = user("nicholas");
await start({
  gateway: { publicOrigin: ORIGIN, auth: { tokens: [nicholas] } },
  channels: { slack: await order("slack") },
});

test("a member opens the app's link, signs in, confirms, chats, and unlinks", async () => {
  const offer = await order("slackMessage", { text: "Hello", until: "Link your Slack account" });
  const link = offer.match(/<(.*)\|/)[1].replace(ORIGIN, `http://${gateway.pods[0]}`);
  const tab = await newTab();
  await tab.page.goto(link);
  await tab.page.locator("#secret").fill(nicholas.token);
  await tab.page.locator("#secret").press("Enter");
  await expect(tab.dialog).toContainText("nick (nick@Example.com)");
  await expect(tab.dialog).toContainText("chat as nicholas");
  await expectAccessible(tab);
  await tab.button("Link", tab.dialog).click();
  await expect(tab.panel).toContainText("nick (nick@Example.com)");

  await order("slackMessage", { text: `From Slack ${await script(["Welcome"])}`, until: "Welcome" });
  await tab.sessions.filter({ hasText: /slack/i }).click();
  await expect(tab.texts.last()).toHaveText("Welcome");

  await tab.page.locator("#settings").click();
  await tab.page.getByRole("menuitem", { name: "Slack" }).click();
  await expect(tab.button("Unlink", tab.panel)).toBeVisible();
  await tab.button("Unlink", tab.panel).click();
  await expect(tab.panel).toContainText("No account is linked");
  await tab.button("Enter a code", tab.panel).click();
  await tab.dialog.getByRole("textbox").fill(link.split("=")[1]);
  await tab.button("Next", tab.dialog).click();
  await expect(tab.dialog).toContainText("has expired or has been used");
});
