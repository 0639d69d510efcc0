// The session list, agents and models.

import { readFile } from "node:fs/promises";
import { call, expect, HOLD, newKey, open, order, release, requests, script, start, test, user } from "./harness.js";

const [pia, noor] = [user("pia"), user("noor")];

await start({
  gateway: { auth: { tokens: [pia, noor] } },
  agents: { list: [{ id: "main" }, { id: "scribe", name: "Scribe" }] },
});

test("sessions are made, renamed, searched, reset and deleted", async () => {
  const tab = await open({ key: "main" });
  await tab.turn("In main");
  await tab.button("New session").click();
  await expect(tab.messages).toHaveCount(0);
  await tab.turn("Lisbon", "Plan a trip");
  await expect(tab.sessions).toContainText(["Main", "Plan a trip"]);

  await tab.choose("Session actions", "Rename");
  await tab.dialog.getByLabel("Name").fill("Holiday");
  await tab.button("Rename", tab.dialog).click();
  await expect(tab.page.getByRole("heading", { level: 1 })).toHaveText("Holiday");
  await tab.page.getByRole("searchbox").fill("HOLI");
  await expect(tab.sessions).toHaveText([/Holiday/]);
  await tab.page.getByRole("searchbox").fill("nothing like it");
  await expect(tab.page.getByText("Nothing matches.")).toBeVisible();
  await tab.page.getByRole("searchbox").clear();

  await tab.choose("Actions for Holiday", "Reset");
  await tab.button("Reset", tab.dialog).click();
  await expect(tab.transcript).toContainText("Session reset");
  await expect(tab.messages).toHaveCount(0);
  await tab.button("Show earlier messages").click();
  await expect(tab.texts).toContainText(["Plan a trip", "Lisbon"]);

  await tab.choose("Actions for Holiday", "Delete");
  await tab.button("Delete", tab.dialog).click();
  await expect(tab.sessions).toHaveText([/Main/]);
  await expect(tab.texts.last()).toHaveText("In main");
});

test("the list shows which sessions run, and each keeps its own draft and reply", async () => {
  const [tab, other, cue] = [await open(), newKey(), await script(["Half", HOLD, " and more", HOLD, " and all", HOLD])];
  await tab.box.fill("a draft");
  await call("sessions.create", { key: other, label: "Elsewhere", message: cue });
  const row = tab.sessions.filter({ hasText: "Elsewhere" });
  await expect(row.getByRole("img", { name: "Running" })).toBeVisible();
  await row.click();
  await expect(tab.texts).toHaveText([cue, "Half"]);
  await expect(tab.box).toHaveValue("");
  await tab.page.goBack();
  await expect(tab.box).toHaveValue("a draft");
  await release(cue);
  await row.click();
  await expect(tab.texts).toHaveText([cue, "Half and more"]);
  await release(cue);
  await expect(tab.texts).toHaveText([cue, "Half and more and all"]);
  await tab.page.goBack();
  await release(cue);
  await expect(row.getByRole("img")).toBeHidden();
  await expect(tab.messages).toHaveCount(0);
  await tab.page.reload();
  await expect(tab.box).toHaveValue("a draft");
});

test("the agent and the model can be chosen", async () => {
  const tab = await open();
  await tab.page.getByLabel("Agent").selectOption("Scribe");
  await expect(tab.box).toHaveAttribute("placeholder", "Message Scribe");
  await tab.page.getByLabel("Model").selectOption("Deep");
  const cue = await script(["Hello"]);
  await tab.send(cue);
  await tab.answered(cue);
  expect((await requests(cue))[0].model).toBe("deep");
  expect((await call("chat.history", { sessionKey: "agent:scribe:main" })).messages).toHaveLength(2);
  await tab.page.reload();
  await expect(tab.page.getByLabel("Model")).toHaveValue("lab/deep");
});

test("a long list grows on request", async () => {
  for (let number = 1; number <= 55; number++)
    await call("sessions.create", { agentId: "scribe", label: `Chapter ${number}` });
  const tab = await open({ key: "agent:scribe:main" });
  await tab.button("Show more").click();
  await expect(tab.sessions).toHaveCount(56);
  await expect(tab.button("Show more")).toBeHidden();
});

test("a pinned session leads the list, and an archived one is put away until it is wanted", async () => {
  const tab = await open({ token: pia.token, key: "main" });
  for (const label of ["Older", "Newer"]) await tab.call("sessions.create", { label });
  await expect(tab.sessions).toHaveText(["Main", "Newer", "Older"]);
  await tab.choose("Actions for Older", "Pin");
  await tab.call("sessions.create", { label: "Newest" });
  await expect(tab.page.locator("#sessions li")).toHaveText(["Main", "Pinned", "Older", "Today", "Newest", "Newer"]);

  await tab.choose("Actions for Newer", "Archive");
  await expect(tab.sessions).toHaveText(["Main", "Older", "Newest"]);
  await tab.button("Archived sessions").click();
  await expect(tab.sessions).toHaveText(["Newer"]);
  await tab.sessions.click();
  await tab.button("Unarchive").click();
  await expect(tab.page.getByText("No session is archived.")).toBeVisible();
  await tab.button("Archived sessions").click();
  await expect(tab.sessions).toHaveCount(4);
});

test("a new session is stored only with its first message, whatever was looked at or chosen", async () => {
  const tab = await open({ token: noor.token });
  await tab.page.getByLabel("Model").selectOption("Deep");
  await tab.button("Tools").click();
  await expect(tab.panel.getByRole("term").first()).toBeVisible();
  await tab.button("Branches").click();
  await expect(tab.panel).toContainText("starts a new branch");
  await expect(tab.panel.getByRole("alert")).toHaveCount(0);
  await tab.button("New session").click();
  await expect(tab.sessions).toHaveText(["Main", "New session"]);
  expect((await tab.call("sessions.list", {})).sessions).toEqual([]);
});

test("a session is exported whole as Markdown", async () => {
  const tab = await open();
  await order("seed", { session: tab.key, count: 450 });
  await tab.send("/new");
  await expect(tab.texts.last()).toHaveText("Started afresh.");
  await tab.attach("a_b.txt", "text/plain", "data");
  const long = `${"Many words. ".repeat(3000)}\n\n\`\`\`js\nunfinished`;
  const cue = await script({ tool: "lookup", args: { query: "x" } }, [long]);
  await tab.send(`<b>2*3*4</b> \`\`\` ${cue}`);
  await expect(tab.messages.last()).toContainText("11 in");
  await tab.turn("Bye", "Thanks");
  await call("sessions.patch", { key: tab.key, label: "Plan *B*" });
  await expect(tab.page).toHaveTitle(/^Plan/);

  const saving = tab.page.waitForEvent("download");
  await tab.choose("Session actions", "Export as Markdown");
  expect((await saving).suggestedFilename()).toMatch(/^Plan .*\.md$/);
  const text = await readFile(await (await saving).path(), "utf8");
  expect(text).toMatch(/^# Plan \\\*B\\\*\n/);
  expect(text.match(/(?<=^Note \*\*)\d+/gm).map(Number)).toEqual(Array.from({ length: 450 }, (_, at) => at + 1));
  for (const part of [
    "*Session reset*",
    "Attached: a\\_b.txt",
    "````text\n<b>2*3*4</b>",
    "Call of lookup",
    `${long}\n\`\`\`\n`,
  ])
    expect(text).toContain(part);
  expect(text).toMatch(/\n## .* · .*\n\nBye\n$/);
});
