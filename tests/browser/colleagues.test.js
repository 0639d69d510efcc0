// Two people in one session.

import { expect, HOLD, open, release, requests, script, start, test, user } from "./harness.js";

const [ann, bob] = [user("ann", "team"), user("bob", "team")];
await start({ gateway: { auth: { tokens: [ann, bob] } } });

async function both() {
  const anns = await open({ token: ann.token });
  await anns.turn("Hello");
  return [anns, await open({ token: bob.token, key: anns.key })];
}

test("the page and the model know who said what", async () => {
  const [anns, bobs] = await both();
  await expect(bobs.page.getByText("Signed in as bob")).toBeVisible();
  const cue = await script(["Both of you"]);
  await bobs.send(cue);
  for (const [tab, names] of [
    [anns, ["You", "bob"]],
    [bobs, ["ann", "You"]],
  ]) {
    await tab.answered(cue);
    for (const [at, name] of names.entries()) await expect(tab.messages.nth(at * 2)).toHaveAccessibleName(name);
    await expect(tab.transcript.locator(".author")).toHaveText(names.filter((name) => name !== "You"));
  }
  await expect(anns.button("Regenerate")).toHaveCount(0);
  const said = (await requests(cue))[0].messages.filter(({ role }) => role === "user");
  expect(said.map(({ content }) => content.split("\n")[0])).toEqual(['[From "ann"]', '[From "bob"]']);
});

test("each is offered Stop and Cancel only for their own, and a refusal is in plain words", async () => {
  const [anns, bobs] = await both();
  const cue = await script(["Thinking", HOLD]);
  await bobs.send(cue);
  await expect(bobs.button("Stop")).toBeVisible();
  await anns.send("Mine next");
  for (const tab of [anns, bobs]) await expect(tab.messages.last()).toContainText("Queued");
  await expect(anns.button("Stop")).toBeHidden();
  await expect(bobs.button("Cancel")).toBeHidden();
  await anns.button("Cancel").click();

  await anns.choose("Session actions", "Reset");
  await anns.button("Reset", anns.dialog).click();
  await expect(anns.dialog.getByRole("alert")).toHaveText(/^Somebody else is waiting for a reply.*Try again/);
  await bobs.send("/new");
  await expect(bobs.messages.last()).toContainText("Not sent: Only the person who started this session");
  await release(cue);
});

test("Retry in a colleague's session sends the message again, and rewinds nothing", async () => {
  const [, bobs] = await both();
  const cue = await script({ fail: "the model is unwell" }, ["Better"]);
  await bobs.send(cue);
  await bobs.button("Retry").click();
  await expect(bobs.texts).toHaveText([/Go/, "Hello", cue, /unwell/, cue, "Better"]);
});
