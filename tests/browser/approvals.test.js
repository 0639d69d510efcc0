// Requests for approval, and the calls that are always allowed.

import { expect, expectAccessible, open, PHONE, requests, script, start, test, user } from "./harness.js";

const [ann, bob] = [user("ann", "team"), user("bob", "team")];
await start({
  gateway: { auth: { tokens: [ann, bob] } },
  tools: { alsoAllow: ["exec"], exec: { tenants: ["*"], ask: "always" } },
});

const cardsOf = (tab) => tab.page.getByRole("list", { name: "Requests for approval" }).getByRole("listitem");

async function ask(tab, command) {
  const cue = await script({ tool: "exec", args: { command } }, ["Finished"]);
  await tab.send(cue);
  return cue;
}

const toldOf = async (cue) => (await requests(cue))[1].messages.at(-1).content.trim();

test("a request is shown after a reload and on another device, and to no colleague", async () => {
  const tab = await open({ token: ann.token });
  const command = "echo '<b>a</b>'\necho $((6 * 7))";
  const cue = await ask(tab, command);
  await expect(cardsOf(tab).locator("pre")).toHaveText(command);
  await tab.page.reload();
  await expect(cardsOf(tab)).toContainText("2 lines");
  await expect(tab.page.locator(".tool-state")).toHaveText("Waiting");
  await expect(tab.sessions.filter({ hasText: "Approve?" })).toHaveCount(1);
  await expectAccessible(tab);
  const colleague = await open({ token: bob.token, key: tab.key });
  const phone = await open({ token: ann.token, key: tab.key, ...PHONE });
  await expect(cardsOf(phone)).toHaveCount(1);
  await expect(cardsOf(colleague)).toHaveCount(0);
  await phone.button("Allow once").click();
  await tab.answered(cue);
  await expect(cardsOf(tab)).toHaveCount(0);
  expect(await toldOf(cue)).toBe("<b>a</b>\n42");
});

test("Deny and Stop run nothing", async () => {
  const tab = await open({ token: ann.token });
  const cue = await ask(tab, "echo no");
  await tab.button("Deny").click();
  await tab.answered(cue);
  expect(await toldOf(cue)).toMatch(/^Exec denied .*user-denied/);
  await ask(tab, "echo stopped");
  await expect(cardsOf(tab)).toHaveCount(1);
  await tab.button("Stop").click();
  await expect(cardsOf(tab)).toHaveCount(0);
  await expect(tab.page.locator(".tool-state")).toHaveText(["Not run", "Not run"]);
});

test("what is always allowed is listed, and asks again once it is taken back", async () => {
  const tab = await open({ token: bob.token });
  const first = await ask(tab, "echo often");
  await tab.button("Always allow").click();
  await tab.answered(first);
  await tab.answered(await ask(tab, "echo often"));
  await tab.choose("Settings", "Always allowed");
  await expect(tab.panel.locator("pre")).toHaveText("echo often");
  await expectAccessible(tab);
  await tab.button("Take back").click();
  await expect(tab.panel).toContainText("Nothing yet.");
  await ask(tab, "echo often");
  await expect(cardsOf(tab)).toHaveCount(1);
});
