// Attaching files, and keeping them through failures.

import { randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { expect, open, PNG, requests, script, start, test, user } from "./harness.js";

const ann = user("ann");
const hoarder = user("hal");
await start({
  gateway: { auth: { tokens: [ann, hoarder] } },
  tenants: { entries: { hal: { maxStorageBytes: 100_000 } } },
});

const imagesIn = (request) => JSON.stringify(request.messages).match(/data:image\/png/g)?.length ?? 0;
const photo = Buffer.concat([PNG, randomBytes(4_300_000)]);

/** Sets the tab's uplink, in bytes a second, and counts its uploads. */
async function slowLink(tab) {
  const devtools = await tab.page.context().newCDPSession(tab.page);
  const link = { uploads: 0 };
  link.set = (uploadThroughput) =>
    devtools.send("Network.emulateNetworkConditions", {
      offline: false,
      latency: 0,
      downloadThroughput: -1,
      uploadThroughput,
    });
  tab.page.on("request", (request) => request.method() === "POST" && link.uploads++);
  await devtools.send("Network.enable");
  await link.set(500_000 / 8);
  return link;
}

test("images are attached and pasted, reach the model, and show after a reload", async () => {
  const tab = await open({ token: ann.token });
  const choosing = tab.page.waitForEvent("filechooser");
  await tab.button("Attach files").click();
  await (await choosing).setFiles({ name: "picked.png", mimeType: "image/png", buffer: PNG });
  await expect(tab.button("Remove picked.png")).toBeVisible();
  await tab.page.evaluate(async () => {
    const image = new OffscreenCanvas(1, 1).getContext("2d").canvas;
    await navigator.clipboard.write([new ClipboardItem({ "image/png": await image.convertToBlob() })]);
  });
  await tab.box.press("ControlOrMeta+v");
  await expect(tab.button("Remove image.png")).toBeVisible();
  const cue = await script(["Two dots"]);
  await tab.send(cue);
  await tab.answered(cue);
  expect(imagesIn((await requests(cue))[0])).toBe(2);
  await tab.page.reload();
  for (const name of ["picked.png", "image.png"])
    await expect(tab.transcript.getByAltText(name)).toHaveJSProperty("naturalWidth", 1);
});

test("on a slow link a photo goes once, with progress, and holds up no other message", async () => {
  const tab = await open({ token: ann.token });
  const link = await slowLink(tab);
  await tab.attach("photo.png", "image/png", photo);
  const cue = await script(["A photo"]);
  await tab.send(cue);
  const bar = tab.transcript.getByRole("progressbar", { name: "Uploading photo.png" });
  await expect.poll(() => bar.evaluate(({ value }) => value)).toBeGreaterThan(0);
  await tab.send(await script(["Meanwhile"]));
  await expect(tab.texts.nth(1)).toHaveText("Meanwhile");
  await expect(tab.messages.last()).toContainText("Waiting for its files");
  const downloads = [];
  tab.page.on("request", (request) => request.url().includes("/attachments/") && downloads.push(request.url()));
  await link.set(-1);
  await tab.answered(cue);
  await expect(tab.transcript.getByAltText("photo.png")).toHaveJSProperty("naturalWidth", 1);
  expect(downloads).toEqual([]);
  expect([link.uploads, imagesIn((await requests(cue))[0])]).toEqual([1, 1]);
});

test("an upload can be cancelled, and one that broke off waits to be tried again", async () => {
  const tab = await open({ token: ann.token });
  const link = await slowLink(tab);
  await tab.attach("photo.png", "image/png", photo);
  const cancelled = tab.page.waitForEvent("requestfailed");
  await tab.button("Remove photo.png").click();
  expect((await cancelled).method()).toBe("POST");

  await link.set(-1);
  await tab.page.route("**/attachments", (route) => route.abort(), { times: 1 });
  await tab.attach("notes.txt", "text/plain", "Grüße");
  await expect(tab.page.getByText("notes.txt: The upload broke off.")).toBeVisible();
  await expect(tab.button("Send")).toBeDisabled();
  await tab.button("Upload again").click();
  await tab.turn("Read");
  const saving = tab.page.waitForEvent("download");
  await tab.button("notes.txt").click();
  expect(await readFile(await (await saving).path(), "utf8")).toBe("Grüße");
});

test("what is wrong with a file is said before it is sent", async () => {
  const tab = await open({ token: ann.token });
  await tab.attach("huge.png", "image/png", Buffer.alloc(19_464_193));
  await expect(tab.page.getByText("huge.png is over the limit of 18 MB.")).toBeVisible();

  await tab.attach("sales.csv", "text/csv", "1,2\n".repeat(16_000));
  await tab.attach("dot.png", "image/png", PNG);
  await tab.page.getByLabel("Model").selectOption("Tiny");
  await expect(tab.page.locator(".notice")).toHaveText([
    /sales.csv is too long for Tiny.* first 25% .* read the rest from the workspace/,
    /Tiny cannot see images/,
  ]);
  await tab.page.getByLabel("Model").selectOption("Deep");
  await expect(tab.page.locator(".notice")).toHaveCount(0);
});

test("any file can be sent, and one whose text cannot be read says why first", async () => {
  const tab = await open({ token: ann.token });
  const document = (name) => readFile(new URL(`../fixtures/documents/${name}`, import.meta.url));
  const files = [
    ["report.pdf", "application/pdf", await document("report.pdf")],
    ["scanned.pdf", "application/pdf", await document("scanned.pdf")],
    ["locked.docx", "", await document("locked.docx")],
    ["half.pdf", "application/pdf", (await document("report.pdf")).subarray(0, 300)],
    ["fake.png", "image/png", "\0\0\0"],
    ["logo.svg", "image/svg+xml", '<svg xmlns="http://www.w3.org/2000/svg"><circle r="9"/></svg>'],
  ];
  for (const file of files) await tab.attach(...file);
  await expect(tab.page.getByRole("progressbar")).toHaveCount(0);
  const warnings = [/^scanned.pdf: .*scanned/, /^locked.docx: .*password/, /^half.pdf: .*damaged/, /^fake.png: /];
  await expect(tab.page.locator("#extras").getByRole("alert")).toHaveText(warnings);
  await tab.page.reload();
  await expect(tab.page.locator("#extras").getByRole("alert")).toHaveText(warnings);
  await expect(tab.page.locator("#extras img")).toHaveCount(0);
  await tab.turn("Received");
  await expect(tab.transcript.locator(".chip")).toHaveText(files.map(([name]) => name));
});

test("Retry and Regenerate keep the files", async () => {
  const tab = await open({ token: ann.token });
  await tab.attach("dot.png", "image/png", PNG);
  const cue = await script({ fail: "the model is unwell" }, ["First"], ["Second"]);
  await tab.send(cue);
  await tab.button("Retry").click();
  await expect(tab.texts).toHaveText([cue, "First"]);
  await tab.button("Regenerate").click();
  await expect(tab.texts).toHaveText([cue, "Second"]);
  await expect(tab.transcript.getByAltText("dot.png")).toHaveJSProperty("naturalWidth", 1);
  expect((await requests(cue)).map(imagesIn)).toEqual([1, 1, 1]);
});

test("the message after a failed turn still has that turn's image", async () => {
  const tab = await open({ token: ann.token });
  await tab.attach("dot.png", "image/png", PNG);
  await tab.send(await script({ fail: "the model is unwell" }));
  await expect(tab.button("Retry")).toBeVisible();
  const cue = await script(["A dot"]);
  await tab.send(cue);
  await tab.answered(cue);
  expect((await requests(cue)).map(imagesIn)).toEqual([1]);
});

test("a refused message says why, and goes back into the box with its file", async () => {
  const tab = await open({ token: ann.token });
  await tab.page.getByLabel("Model").selectOption("Tiny");
  await tab.attach("dot.png", "image/png", PNG);
  await tab.send("Look");
  await expect(tab.messages).toContainText([/Not sent: .*images/]);
  expect(await tab.call("sessions.describe", { key: tab.key })).toEqual({ session: null });
  await tab.button("Edit").click();
  await expect(tab.page.getByLabel("Model")).toHaveValue("lab/tiny");
  await expect(tab.box).toHaveValue("Look");
  await tab.page.getByLabel("Model").selectOption("Deep");
  await expect(tab.page.locator(".notice")).toHaveCount(0);
  await tab.button("Send").click();
  await tab.answered("Look");
  await expect(tab.transcript.getByAltText("dot.png")).toBeVisible();
});

test("a Regenerate that is refused leaves the answer in place", async () => {
  const tab = await open({ token: ann.token });
  await tab.attach("dot.png", "image/png", PNG);
  const question = await tab.turn("A dot");
  await tab.page.getByLabel("Model").selectOption("Tiny");
  await expect(tab.page.getByText(/of 16k tokens/i)).toBeVisible();
  await tab.button("Regenerate").click();
  await tab.button("Discard").click();
  await expect(tab.texts).toHaveText([question, "A dot"]);
  await expect(tab.box).toBeFocused();
});

test("a message whose upload fails while another session is open is marked in the list", async () => {
  const tab = await open({ token: ann.token });
  const upload = new Promise((resolve) => tab.page.route("**/attachments", resolve, { times: 1 }));
  await tab.attach("notes.txt", "text/plain", "data");
  await tab.send("Left behind");
  await tab.sessions.first().click();
  await (await upload).abort();
  await tab.sessions.filter({ hasText: /Left behind.*Not sent/ }).click();
  await tab.button("Upload again").click();
  await tab.answered("Left behind");
});

test("a large image is shown scaled, and its original can be downloaded", async () => {
  const tab = await open({ token: ann.token });
  const drawn = await tab.page.evaluate(() => {
    const canvas = Object.assign(document.createElement("canvas"), { width: 4000, height: 400 });
    return canvas.toDataURL("image/jpeg").split(",")[1];
  });
  const original = Buffer.concat([Buffer.from(drawn, "base64"), randomBytes(12_000_000)]);
  await tab.attach("photo.jpg", "image/jpeg", original);
  await tab.turn("Seen");
  await tab.page.reload();
  const shown = tab.transcript.getByAltText("photo.jpg");
  await expect(shown).toHaveJSProperty("naturalWidth", 2000);
  await shown.click();
  const saving = tab.page.waitForEvent("download");
  await tab.button("Download the original").click();
  expect((await readFile(await (await saving).path())).equals(original)).toBe(true);
});

test("a full storage is explained, for a file and for a message", async () => {
  const tab = await open({ token: hoarder.token });
  await tab.attach("big.txt", "text/plain", "x".repeat(200_000));
  await expect(tab.page.getByText("big.txt: Your storage is full. Delete sessions or files")).toBeVisible();
  await tab.button("Remove big.txt").click();
  await tab.send("word ".repeat(21_000));
  await expect(tab.transcript.getByText("Your storage is full. Delete sessions")).toBeVisible();
});
