// Tool calls, background runs and the tools panel.

import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, HOLD, open, release, script, start, test } from "./harness.js";

await start({ tools: { profile: "coding", alsoAllow: ["exec"] }, mcp: { servers: { broken: { command: "false" } } } });

test("a tool call is a folded card, with its input and output", async () => {
  const tab = await open();
  const cue = await script({ tool: "exec", args: { command: "echo $((6 * 7))" } }, ["It is", HOLD, " done"]);
  await tab.send(cue);
  const card = tab.transcript.getByRole("group");
  await expect(card.locator("summary")).toHaveText(/exec.*echo \$\(\(6 \* 7\)\).*Done/);
  await expect(card.getByText("42")).toBeHidden();
  await card.locator("summary").click();
  await release(cue);
  await tab.answered(cue);
  await expect(card.getByText("42")).toBeVisible();
  await expect(tab.texts).toHaveText([cue, "It is done"]);
});

test("each background run has its own Stop, and the reply's Stop spares them", async () => {
  const tab = await open();
  const sleeper = (seconds) => ({ tool: "exec", args: { command: `sleep ${seconds}`, background: true } });
  await tab.send(await script(sleeper(601), sleeper(602), ["Started", HOLD], ["Noted"]));
  const runs = tab.page.getByRole("list", { name: "Background runs" }).getByRole("listitem");
  await expect(tab.texts.last()).toHaveText("Started");
  await expect(runs).toHaveCount(2);
  await tab.button("Stop").click();
  await expect(tab.messages.last()).toContainText("Stopped");
  await expect(tab.button("Stop")).toBeHidden();
  await tab.page.reload();
  await expect(runs).toHaveText([/sleep 601/, /sleep 602/]);
  await runs.first().getByRole("button", { name: "Stop" }).click();
  await expect(runs).toHaveText([/sleep 602/]);
  await runs.getByRole("button", { name: "Stop" }).click();
  await expect(runs).toHaveCount(0);
});

test("the panel shows what is available now, with its notices, apart from the catalog", async () => {
  const tab = await open();
  await tab.button("Tools").click();
  const [now, catalog] = ["Available right now", "Catalog"].map((name) => tab.panel.getByRole("region", { name }));
  await expect(now.getByRole("term").filter({ hasText: /^exec$/ })).toBeVisible();
  await expect(now.locator(".notice").filter({ hasText: "broken" })).toBeVisible();
  await expect(catalog.getByRole("term").filter({ hasText: /^exec$/ })).toBeVisible();
  await expect(catalog.locator(".notice")).toHaveCount(0);
});

/** A shell command that waits, and the function that lets it go on. */
function gate() {
  const path = join(mkdtempSync(join(tmpdir(), "gate-")), "open");
  return [`until [ -e ${path} ]; do sleep 0.05; done`, () => writeFileSync(path, "")];
}

test("a card that was opened stays open as its call ends, and shows no terminal codes", async () => {
  const [tab, [wait, go]] = [await open(), gate()];
  const command = `${wait}; printf '\\033[1;31mred\\033[0m\\033]0;title\\007\\n10%%\\r100%%\\r\\n'`;
  const cue = await script({ tool: "exec", args: { command } }, ["Done"]);
  await tab.send(cue);
  const card = tab.transcript.getByRole("group");
  await card.getByText("Running").click();
  go();
  await tab.answered(cue);
  await expect(card.locator("pre").last()).toBeVisible();
  expect((await card.locator("pre").last().textContent()).trim()).toBe("red\n100%");
});

for (const [status, state, outcome] of [
  [0, "Done", /Exit status 0/],
  [3, "Failed", /(status|code) 3/],
]) {
  test(`a background command shows its output as it comes, and then exit status ${status}`, async () => {
    const [tab, [first, go], [second, end]] = [await open(), gate(), gate()];
    const command = `echo one; ${first}; printf '\\033[32mtwo\\033[0m\\n'; ${second}; exit ${status}`;
    const cue = await script({ tool: "exec", args: { command, background: true } }, ["Started"]);
    await tab.send(cue);
    await tab.answered(cue);
    const card = tab.transcript.getByRole("group");
    const output = card.locator("pre").last();
    await card.getByText("Running").click();
    await expect(output).toHaveText("one");
    go();
    await expect(output).toHaveText("one two");
    await expect(card.locator(".tool-state")).toHaveText("Running");
    end();
    await expect(card.locator(".tool-state")).toHaveText(state);
    await expect(output).toBeVisible();
    await tab.page.reload();
    await expect(card.locator(".tool-state")).toHaveText(state);
    await expect(output).toHaveText(outcome);
  });
}

test("a reply is regenerated while a background command goes on", async () => {
  const [tab, [wait, end]] = [await open(), gate()];
  const cue = await script({ tool: "exec", args: { command: wait, background: true } }, ["Started"]);
  await tab.send(cue);
  await tab.answered(cue);
  const again = await script(["First"], ["Second"]);
  await tab.send(again);
  await tab.answered(again);
  await tab.button("Regenerate").click();
  await expect(tab.texts).toHaveText([cue, "Started", again, "Second"]);
  await expect(tab.page.locator(".tool-state")).toHaveText("Running");
  end();
  await expect(tab.page.locator(".tool-state")).toHaveText("Done");
});
