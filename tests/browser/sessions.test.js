// The session list, agents and models.

import { call, expect, HOLD, newKey, open, release, requests, script, start, test } from "./harness.js";

await start({ agents: { list: [{ id: "main" }, { id: "scribe", name: "Scribe" }] } });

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
  await expect(tab.page.getByText("No session matches.")).toBeVisible();
  await tab.page.getByRole("searchbox").clear();

  await tab.choose("Actions for Holiday", "Reset");
  await tab.button("Reset", tab.dialog).click();
  await expect(tab.transcript).toContainText("Session reset");
  await expect(tab.messages).toHaveCount(0);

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
