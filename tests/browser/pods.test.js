// Several pods, and networks and pods that fail. A relay stands for the load balancer.

import { call, expect, gateway, HOLD, open, order, release, requests, script, start, test } from "./harness.js";

await start({ cluster: true });

async function behindRelay() {
  const relay = await order("relay", { pod: gateway.pods[0] });
  const tab = await open({ address: relay });
  tab.sent = [];
  tab.page.on("websocket", (socket) => socket.on("framesent", ({ payload }) => tab.sent.push(JSON.parse(payload))));
  return [tab, relay];
}

/** Has the page note any moment at which two messages hold the same `text`. */
async function watchForDoubles(tab, text) {
  await tab.transcript.evaluate((transcript, text) => {
    const look = () => (window.doubled ||= transcript.textContent.split(text).length > 2);
    new MutationObserver(look).observe(transcript, { childList: true, subtree: true });
  }, text);
  return async () => expect(await tab.page.evaluate(() => window.doubled)).toBe(false);
}

test("two tabs on two pods share a session, and either stops the other's reply", async () => {
  const one = await open();
  const two = await open({ key: one.key, address: gateway.pods[1] });
  const cue = await script(["Shared", HOLD, " words", HOLD]);
  const checks = [await watchForDoubles(one, cue), await watchForDoubles(two, "Shared")];
  await one.send(cue);
  await expect(two.texts).toHaveText([cue, "Shared"]);
  await release(cue);
  await expect(two.texts).toHaveText([cue, "Shared words"]);
  await two.button("Stop").click();
  for (const tab of [one, two]) {
    await expect(tab.messages.last()).toContainText("Stopped");
    await expect(tab.texts).toHaveText([cue, "Shared words"]);
  }
  for (const check of checks) await check();
});

test("offline the page is read-only, keeps the draft, and then picks up the reply in mid-stream", async () => {
  const [tab, relay] = await behindRelay();
  const cue = await script(["Before", HOLD, " during", HOLD, " after"]);
  await tab.send(cue);
  await expect(tab.texts).toHaveText([cue, "Before"]);
  await order("cut", { relay });
  await expect(tab.offline).toBeVisible();
  await tab.send("a draft");
  for (const name of ["Stop", "New session", "Edit", "Session actions"]) await expect(tab.button(name)).toBeDisabled();
  await release(cue);
  await order("open", { relay, pod: gateway.pods[1] });
  await expect(tab.texts).toHaveText([cue, "Before during"]);
  await expect(tab.offline).toBeHidden();
  await release(cue);
  await tab.answered(cue);
  await expect(tab.texts).toHaveText([cue, "Before during after"]);
  await expect(tab.box).toHaveValue("a draft");
});

test("attempts to reconnect come ever further apart, up to a limit", async () => {
  const [tab, relay] = await behindRelay();
  await tab.page.evaluate(() => {
    const { setTimeout } = window;
    window.pauses = [];
    // Pauses are noted and skipped. The longer time limits stay.
    window.setTimeout = (work, pause) => setTimeout(work, pause > 10_000 || window.pauses.push(pause) > 9 ? pause : 0);
  });
  await order("cut", { relay });
  await expect.poll(() => tab.page.evaluate(() => window.pauses.length)).toBeGreaterThan(9);
  const pauses = await tab.page.evaluate(() => window.pauses);
  expect(pauses[0]).toBeLessThanOrEqual(250);
  expect(pauses[9]).toBeGreaterThanOrEqual(5000);
});

for (const loss of ["loseRequests", "loseAnswers"]) {
  test(`an unacknowledged message is sent again under its key and sessionId (${loss})`, async () => {
    const [tab, relay] = await behindRelay();
    const first = await tab.turn("Hello");
    const { sessionId } = await call("chat.history", { sessionKey: tab.key });
    const cue = await script(["Only once"]);
    const check = await watchForDoubles(tab, cue);
    await order(loss, { relay });
    await tab.send(cue);
    await expect(tab.messages.last()).toContainText("Sending…");
    if (loss === "loseAnswers") await expect.poll(() => requests(cue)).toHaveLength(1);
    await order("cut", { relay });
    await order("open", { relay, pod: gateway.pods[2] });
    await tab.answered(cue);
    await expect(tab.texts).toHaveText([first, "Hello", cue, "Only once"]);
    await expect.poll(() => tab.sent.find(({ method }) => method === "chat.send")?.params.sessionId).toBe(sessionId);
    expect(await requests(cue)).toHaveLength(1);
    await check();
  });
}

test("an unacknowledged message survives a reload", async () => {
  const [tab, relay] = await behindRelay();
  const cue = await script(["Arrived"]);
  await order("loseRequests", { relay });
  await tab.send(cue);
  await order("cut", { relay });
  await tab.page.goto("about:blank");
  await order("open", { relay, pod: gateway.pods[1] });
  await tab.page.goBack();
  await expect(tab.texts).toHaveText([cue, "Arrived"]);
});

test("when the pod that serves the page and holds the run is killed, the reply goes on elsewhere", async () => {
  const [tab, relay] = await behindRelay();
  const cue = await script(["Attempt one", HOLD, HOLD], ["Attempt two", HOLD, " ends"]);
  const check = await watchForDoubles(tab, "Attempt");
  await tab.send(cue);
  const holder = await order("holder", { cue });
  await order("cut", { relay });
  await expect(tab.offline).toBeVisible();
  await order("open", { relay, pod: holder });
  await expect(tab.offline).toBeHidden();
  await expect(tab.texts).toHaveText([cue, "Attempt one"]);
  await tab.box.fill("a draft");

  await order("kill", { pod: holder });
  await expect(tab.offline).toBeVisible();
  await order("open", { relay, pod: gateway.pods.find((pod) => pod !== holder) });
  await expect(tab.texts).toHaveText([cue, "Attempt two"]);
  await release(cue);
  await tab.answered(cue);
  await expect(tab.texts).toHaveText([cue, "Attempt two ends"]);
  await expect(tab.box).toHaveValue("a draft");
  await check();
});
