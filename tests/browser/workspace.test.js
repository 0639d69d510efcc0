// The Files and Memory panels, and the files that the agent hands over.

import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import {
  expect,
  expectAccessible,
  gateway,
  HOLD,
  open,
  order,
  PHONE,
  PNG,
  release,
  requests,
  script,
  start,
  test,
  user,
} from "./harness.js";

const skill = (name, more = "") => `---\nname: ${name}\ndescription: Helps with ${name}.\n${more}---\nSteps.\n`;
const workspace = mkdtempSync(join(tmpdir(), "workspace"));
for (const [path, text] of [
  ["AGENTS.md", "Be brief."],
  ["skills/expenses/SKILL.md", skill("expenses")],
  ...Array.from({ length: 10_000 }, (_, index) => [`archive/${String(index + 1).padStart(5, "0")}.txt`, ""]),
]) {
  mkdirSync(dirname(join(workspace, path)), { recursive: true });
  writeFileSync(join(workspace, path), text);
}
const [ann, bob, cat, dan, eve, fay] = ["ann", "bob", "cat", "dan", "eve", "fay"].map((name) => user(name));
const reader = { ...user("rex", "cat"), scopes: ["operator.read"] };
await start({
  gateway: { auth: { tokens: [ann, bob, cat, dan, eve, fay, reader] } },
  messages: { queue: { mode: "steer" } },
  agents: {
    defaults: { workspace, sharedFiles: ["AGENTS.md", "skills/**", "archive/**"] },
    list: [{ id: "main" }, { id: "other" }],
  },
});

const save = (tab, path, content) => tab.call("agents.workspace.set", { path, content });
const stored = async (tab, path) => (await tab.call("agents.workspace.get", { path })).file.content;
const names = (tab) => tab.panel.locator(".entry-name");
const editor = (tab) => tab.panel.getByRole("textbox", { name: /^Text of/ });
const textFile = (name, text) => ({ name, mimeType: "text/plain", buffer: Buffer.from(text) });

/** Presses the buttons in turn, as a keyboard does. */
async function press(tab, ...labels) {
  for (const label of labels) await tab.button(label).press("Enter");
}

async function confirm(tab, label) {
  await tab.button(label, tab.dialog).click();
  await expect(tab.dialog).toBeHidden();
}

test("files are made, uploaded, dropped, replaced, downloaded and deleted", async () => {
  const tab = await open({ token: ann.token });
  await press(tab, "Files", "New file");
  await tab.page.keyboard.type("agents.md\n");
  await expect(tab.dialog.getByRole("alert")).toContainText("shared by your administrator");
  await tab.dialog.getByLabel("Name").fill("plans/Q1 #1?.md");
  await confirm(tab, "Create");
  await expect(tab.panel).toBeFocused();
  await editor(tab).fill("Grüße");
  await editor(tab).press("Control+s");
  await expect(tab.panel.getByRole("status")).toHaveText("Saved");
  expect(await tab.downloaded(() => press(tab, "Download"))).toEqual(["Q1 #1_.md", "Grüße"]);

  await press(tab, "Back to Files", "plans");
  const upload = async (files) => {
    const [chooser] = await Promise.all([tab.page.waitForEvent("filechooser"), press(tab, "Upload")]);
    await chooser.setFiles(files);
  };
  await upload([
    textFile("a.txt", "old"),
    textFile("b.txt", "old"),
    { name: "dot.png", mimeType: "image/png", buffer: PNG },
  ]);
  await expect(names(tab)).toHaveText(["a.txt", "b.txt", "dot.png", "Q1 #1?.md"]);
  const dataTransfer = await tab.page.evaluateHandle(() => {
    const transfer = new DataTransfer();
    for (const name of ["a.txt", "b.txt", "c.txt"]) transfer.items.add(new File(["new"], name));
    return transfer;
  });
  await tab.panel.dispatchEvent("drop", { dataTransfer });
  await expect(names(tab)).toHaveCount(5);
  await expect(tab.page.locator("#extras")).toBeEmpty();
  await expectAccessible(tab);
  const question = (name) => tab.panel.getByRole("listitem").filter({ hasText: `plans/${name} exists already` });
  await tab.button("Skip", question("b.txt")).click();
  expect(await stored(tab, "plans/a.txt")).toBe("old");
  await tab.button("Replace", question("a.txt")).press("Enter");
  await expect.poll(() => stored(tab, "plans/a.txt")).toBe("new");
  expect(await tab.downloaded(() => press(tab, "Download b.txt"))).toEqual(["b.txt", "old"]);

  await press(tab, "dot.png");
  await expect(tab.panel.getByAltText("dot.png")).toHaveJSProperty("naturalWidth", 1);
  await press(tab, "Back to Files", "Delete a.txt");
  await confirm(tab, "Cancel");
  await press(tab, "Delete b.txt");
  await confirm(tab, "Delete");
  await expect(names(tab)).toHaveText(["a.txt", "c.txt", "dot.png", "Q1 #1?.md"]);
  await expect(tab.panel).toBeFocused();
  await press(tab, "All files", "Delete plans");
  await confirm(tab, "Delete");
  await expect(names(tab)).toHaveText(["archive", "skills", "AGENTS.md"]);
});

test("on a phone, shared files are read-only, and 10,000 files come a page at a time", async () => {
  const tab = await open({ token: ann.token, ...PHONE, colorScheme: "dark", reducedMotion: "reduce" });
  await tab.button("Files").tap();
  await expect(tab.panel.getByRole("listitem").filter({ hasText: "AGENTS.md" })).toContainText("Shared, read-only");
  await expect(tab.button("Delete AGENTS.md")).toHaveCount(0);
  await press(tab, "AGENTS.md");
  await expect(editor(tab)).toHaveValue("Be brief.");
  await expect(editor(tab)).not.toBeEditable();
  await expect(tab.button("Save")).toHaveCount(0);
  await expectAccessible(tab);
  await press(tab, "Back to Files", "archive");
  await expect(names(tab)).toHaveCount(100);
  await tab.panel.getByLabel("Page").selectOption("9,801–9,900 of 10,000");
  await expect(names(tab).first()).toHaveText("09801.txt");
  await press(tab, "Next");
  await expect(tab.panel.getByLabel("Page")).toBeFocused();
  await press(tab, "10000.txt", "Back to Files");
  await expect(names(tab).last()).toHaveText("10000.txt");
  expect(await tab.page.locator("#panel-body").evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);
});

test("an edit outlasts the panel, another agent, a reload and a reconnect, and a conflict keeps both texts", async () => {
  const relay = await order("relay", { pod: gateway.pods[0] });
  const tab = await open({ token: bob.token, address: relay });
  await save(tab, "plan.md", "first");
  await press(tab, "Files", "plan.md");
  await editor(tab).fill("mine");
  await editor(tab).press("Escape");
  await tab.page.getByLabel("Agent", { exact: true }).selectOption("other");
  await press(tab, "Files");
  await expect(names(tab)).toHaveText(["archive", "skills", "AGENTS.md"]);
  await expect(tab.button("Go on editing")).toHaveCount(0);
  await tab.page.getByLabel("Agent", { exact: true }).selectOption("main");
  await tab.page.reload();
  await tab.ready();
  await press(tab, "Files", "Go on editing");
  await expect(editor(tab)).toHaveValue("mine");
  await order("cut", { relay });
  await expect(tab.button("Save")).toBeDisabled();
  await editor(tab).fill("mine, offline");
  await order("open", { relay, pod: gateway.pods[0] });
  await expect(tab.button("Save")).toBeEnabled();
  await expect(tab.panel.getByRole("alert")).toHaveCount(0);

  await save(tab, "plan.md", "theirs");
  await press(tab, "Save");
  await expect(tab.panel.getByLabel("The other version")).toHaveValue("theirs");
  await expect(editor(tab)).toHaveValue("mine, offline");
  await expectAccessible(tab);
  await press(tab, "Keep both");
  await expect(editor(tab)).toHaveValue("theirs");
  expect(await stored(tab, "plan (my version).md")).toBe("mine, offline");

  await editor(tab).fill("merged");
  await save(tab, "plan.md", "theirs again");
  await press(tab, "Save", "Replace it with mine");
  await expect(tab.panel.getByRole("status")).toHaveText("Saved");
  expect(await stored(tab, "plan.md")).toBe("merged");

  await editor(tab).fill("kept");
  await tab.call("agents.workspace.delete", { path: "plan.md" });
  await press(tab, "Save");
  await expect(tab.panel.getByRole("status")).toContainText("has been deleted");
  await press(tab, "Save");
  await expect(tab.panel.getByRole("status")).toHaveText("Saved");
  expect(await stored(tab, "plan.md")).toBe("kept");
});

test("memory shows after a turn, a correction and the time zone reach the model, and skills say why they are unused", async () => {
  const tab = await open({ token: cat.token, timezoneId: "Asia/Tokyo" });
  await save(tab, "skills/broken/SKILL.md", "---\nname: [\n---\n");
  await save(
    tab,
    "skills/video/SKILL.md",
    skill("video", 'metadata: {"openclaw": {"requires": {"bins": ["no-such-program"]}}}\n'),
  );
  await press(tab, "Memory");
  await expect(tab.panel.getByRole("region", { name: "Skills" }).getByRole("listitem")).toHaveText([
    /expensesIn useShared/,
    /brokenBrokenIts front matter is not valid/,
    /videoNot used.*programs: no-such-program/,
  ]);
  const write = (path, content) => ({ tool: "write", args: { content, path } });
  const cue = await script(write("MEMORY.md", "Eats <b>fish</b>"), write("memory/trip.md", "Lisbon"), ["Noted"]);
  await tab.send(cue);
  await expect(tab.panel).toContainText("Eats <b>fish</b>");
  await expect(names(tab)).toHaveText(["trip.md"]);
  await expect(tab.texts.last()).toHaveText("Noted");
  await expectAccessible(tab);
  for (const [path, text] of [
    ["MEMORY.md", "Is vegetarian"],
    ["USER.md", "Works in Sales"],
  ]) {
    await press(tab, `Edit ${path}`);
    await editor(tab).fill(text);
    await press(tab, "Save");
    await expect(tab.panel.getByRole("status")).toHaveText("Saved");
    await press(tab, "Back to Memory");
  }
  const next = await script(["Fine"]);
  await tab.send(next);
  await tab.answered(next);
  const prompt = JSON.stringify((await requests(next))[0].messages[0]);
  for (const part of ["Is vegetarian", "Works in Sales", "Asia/Tokyo"]) expect(prompt).toContain(part);

  const reading = await open({ token: reader.token });
  await press(reading, "Memory", "Open MEMORY.md");
  await expect(editor(reading)).not.toBeEditable();
  await press(reading, "Files");
  await expect(reading.button("Download MEMORY.md")).toBeVisible();
  await expect(reading.panel.getByRole("button", { name: /^(Upload|New file|Delete)/ })).toHaveCount(0);
});

test("a file tool's card names what it worked on, and the open folder follows", async () => {
  const tab = await open({ token: dan.token });
  await press(tab, "Files");
  const calls = [
    ["write", { content: "tea", path: "memory/a.md" }, "memory/a.md"],
    ["edit", { edits: [{ oldText: "tea", newText: "coffee" }], path: "memory/a.md" }, "memory/a.md"],
    ["find_files", { path: "memory", text: "coffee" }, "coffee"],
    ["memory_search", { query: "coffee" }, "coffee"],
    ["memory_get", { path: "memory/a.md" }, "memory/a.md"],
    ["write", { content: "x", path: "b.txt" }, "b.txt"],
    ["delete_file", { path: "memory/a.md" }, "memory/a.md"],
  ];
  // No rule names web_fetch, so it is refused without a request.
  const fetch = { tool: "web_fetch", args: { extractMode: "text", url: `http://${gateway.pods[0]}/` } };
  await tab.send(await script(...calls.map(([tool, args]) => ({ tool, args })), fetch, ["Finished"]));
  await expect(tab.transcript.locator("summary")).toHaveText([
    ...calls.map(([tool, , shown]) => `${tool}${shown}Done`),
    `web_fetch${fetch.args.url}Failed`,
  ]);
  await expect(names(tab)).toHaveText(["archive", "skills", "AGENTS.md", "b.txt"]);
});

test("handed files show once in a steered turn and after a reload, and are named in a copy and an export", async () => {
  const tab = await open({ token: eve.token });
  await save(tab, "sums.csv", "1,2");
  await tab.page.request.put(`http://${gateway.pods[0]}/workspace/main/chart.png`, {
    data: PNG,
    headers: { authorization: `Bearer ${eve.token}` },
  });
  const cue = await script(["Here", HOLD, "\nMEDIA:chart.png\nMEDIA:gone.txt"]);
  await tab.send(cue);
  await expect(tab.texts.last()).toHaveText("Here");
  const steer = await script(["And more", HOLD, "\nMEDIA:sums.csv"]);
  await tab.send(steer);
  await expect(tab.messages.last()).toContainText("Queued");
  await release(cue);
  await expect(tab.texts).toHaveText([cue, /^Here\s*\(gone.txt could not be attached[^)]*\)\s*$/, steer, "And more"]);
  await release(steer);
  await tab.answered(steer);
  await tab.turn("MEDIA:sums.csv");
  await expect(tab.page.locator("[aria-live]")).toHaveText("Attached: sums.csv");
  await tab.page.reload();
  await expect(tab.button("sums.csv")).toHaveCount(2);
  await tab.transcript.getByAltText("chart.png").scrollIntoViewIfNeeded();
  await expect(tab.transcript.getByAltText("chart.png")).toHaveJSProperty("naturalWidth", 1);
  await expect(tab.transcript).not.toContainText("MEDIA:");
  expect(await tab.downloaded(() => tab.button("sums.csv").last().click())).toEqual(["sums.csv", "1,2"]);
  await tab.button("Copy").last().press("Enter");
  await expect.poll(() => tab.clipboard()).toBe("Attached: sums.csv");
  const [, exported] = await tab.downloaded(() => tab.choose("Session actions", "Export as Markdown"));
  expect(exported.match(/Attached: .*/g)).toEqual(["Attached: chart.png", "Attached: sums.csv", "Attached: sums.csv"]);
});

test("a page or a drawing from the agent never runs in the page's origin", async () => {
  // The header stands for a proxy's login, with which a plain link to a file is authenticated too.
  const tab = await open({ token: fay.token, extraHTTPHeaders: { authorization: `Bearer ${fay.token}` } });
  const code = '<script>localStorage.ran = "yes"</script>';
  const drawing = `<svg xmlns="http://www.w3.org/2000/svg">${code}</svg>`;
  const files = { "page.html": `<!doctype html>${code}`, "drawing.svg": drawing, "disguised.png": drawing };
  for (const [name, text] of Object.entries(files)) await save(tab, name, text);
  await tab.turn(
    Object.keys(files)
      .map((name) => `MEDIA:${name}`)
      .join("\n"),
  );
  await expect(tab.transcript.locator("img, iframe, object, embed")).toHaveCount(0);
  await tab.page.evaluate(() => {
    const create = URL.createObjectURL;
    URL.createObjectURL = (blob) => (window.blobUrl = create(blob));
  });
  const { messages } = await tab.call("chat.history", { sessionKey: tab.key });
  const visitor = await tab.page.context().newPage();
  for (const [name, text] of Object.entries(files)) {
    expect(await tab.downloaded(() => tab.button(name, tab.transcript).press("Enter"))).toEqual([name, text]);
    const { url } = messages.at(-1).content.find(({ attachment }) => attachment?.label === name).attachment;
    const links = [url, `/workspace/main/${name}`].map((path) => `http://${gateway.pods[0]}${path}`);
    for (const link of [...links, await tab.page.evaluate(() => window.blobUrl)])
      await expect(visitor.goto(link)).rejects.toThrow("Download is starting");
    await press(tab, "Files");
    await tab.button(name, tab.panel).press("Enter");
    await expect(editor(tab)).toHaveValue(text);
  }
  expect(await tab.page.evaluate(() => localStorage.ran)).toBeUndefined();
});
