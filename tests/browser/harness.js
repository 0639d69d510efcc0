// Chromium, and the orders that tests/tests/browser.rs carries out: pods, relays and the model's scripts.

import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { after, test as nodeTest } from "node:test";
import { fileURLToPath } from "node:url";
import { chromium, expect as impatientExpect } from "@playwright/test";
import axe from "axe-core";

const PATIENCE_MS = Number(process.env.CLAW_TEST_PATIENCE_MS ?? 60_000);
const BROWSERS = ["chromium", "chromium-browser", "google-chrome"];
/** Set it to try the files of gateway/web as they are on disk, without building the gateway again. */
const FROM_DISK = process.env.CLAW_TEST_PAGE_FROM_DISK;

export const expect = impatientExpect.configure({ timeout: PATIENCE_MS });
export const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==",
  "base64",
);
export const PHONE = { viewport: { width: 375, height: 740 }, isMobile: true, hasTouch: true };
/** A step of an answer: the model waits here until `release`. */
export const HOLD = null;

const answers = createInterface({ input: process.stdin })[Symbol.asyncIterator]();

export async function order(what, details) {
  console.log(`order: ${JSON.stringify({ do: what, ...details })}`);
  return JSON.parse((await answers.next()).value);
}

export const call = (method, params) => order("call", { method, params });
/** One answer for each request. A message that holds the returned cue plays them. */
export const script = (...list) => order("script", { answers: list });
export const release = (cue) => order("release", { cue });
export const requests = (cue) => order("requests", { cue });
/** A token's entry in the config, with write scope. */
export const user = (name, tenant = name) => ({ name, token: `the-secret-token-of-${name}`, tenant });
export const newKey = () => `agent:main:${randomUUID()}`;

const onPath = process.env.PATH.split(delimiter).flatMap((folder) => BROWSERS.map((name) => join(folder, name)));
const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
if (!executablePath) throw new Error("Chromium is not on the PATH: install it, or set CHROMIUM to its program");
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(async () => {
  await browser.close();
  process.stdin.destroy();
});

export let gateway;
let contexts = [];
let faults = [];

/** Starts the file's gateway, with two models that see images and a small one that does not. */
export async function start({ cluster = false, cost, ...config } = {}) {
  const model = (id, name) => ({ id, name, input: ["text", "image"], contextWindow: 200_000, cost });
  const tiny = { id: "tiny", name: "Tiny", input: ["text"], contextWindow: 16_000, cost };
  const models = {
    providers: { lab: { baseUrl: "${MODEL_URL}", models: [model("swift", "Swift"), model("deep", "Deep"), tiny] } },
  };
  const defaults = { model: "lab/swift", compaction: { keepRecentTokens: 1 }, ...config.agents?.defaults };
  const agents = { ...config.agents, defaults };
  gateway = await order("start", { cluster, config: { ...config, models, agents } });
}

/** A test also fails if a page throws, breaks its Content-Security-Policy or asks another host for anything. */
export function test(name, body) {
  nodeTest(name, async () => {
    try {
      await body();
      expect(faults).toEqual([]);
    } catch (error) {
      for (const page of contexts.flatMap((context) => context.pages()))
        console.log(await page.locator("body").ariaSnapshot());
      console.log(faults);
      throw error;
    } finally {
      await Promise.all(contexts.map((context) => context.close()));
      [contexts, faults] = [[], []];
    }
  });
}

/** A tab of a browser with nothing stored, which has not gone anywhere yet. */
export async function newTab(options = {}) {
  const context = await browser.newContext({
    locale: "en-GB",
    permissions: ["clipboard-read", "clipboard-write"],
    ...options,
  });
  contexts.push(context);
  context.setDefaultTimeout(PATIENCE_MS);
  return tabIn(context);
}

async function tabIn(context) {
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (line) => /Content.Security.Policy|Trusted/.test(line.text()) && faults.push(line.text()));
  page.on("request", (request) => /^(data:|http:\/\/127\.0\.0\.1:)/.test(request.url()) || faults.push(request.url()));
  if (FROM_DISK) {
    // To Chromium, a page that no server sent is a stranger to loopback.
    await context.grantPermissions(["local-network-access"]);
    await page.route(/^http:\/\/127[^/]*\/(assets\/|$)/, serveFromDisk);
  }
  return new Tab(page);
}

async function serveFromDisk(route) {
  if (route.request().method() !== "GET") return route.fallback();
  const path = new URL(route.request().url()).pathname.replace(/^\/$/, "/index.html");
  await route.fulfill({ path: fileURLToPath(new URL(`../../gateway/web${path}`, import.meta.url)) });
}

/** A signed-in tab, on a new session unless one is given. */
export async function open({ key = newKey(), address = gateway.pods[0], token = gateway.token, ...options } = {}) {
  const tab = await newTab(options);
  tab.key = key;
  await tab.page.goto(`http://${address}/#token=${token}&session=${key}`);
  await tab.ready();
  return tab;
}

export async function expectAccessible(tab) {
  await tab.page.evaluate(axe.source);
  const { violations } = await tab.page.evaluate(() =>
    window.axe.run({ runOnly: ["wcag2a", "wcag2aa"], preload: false }),
  );
  expect(violations.map(({ id, nodes }) => [id, nodes.map((node) => node.html + node.failureSummary)])).toEqual([]);
}

class Tab {
  constructor(page) {
    this.page = page;
    this.box = page.getByRole("textbox", { name: "Message", exact: true });
    this.transcript = page.getByRole("region", { name: "Conversation" });
    this.messages = page.locator("article");
    this.texts = page.locator("article > .body");
    this.sessions = page.getByRole("navigation").getByRole("link");
    this.panel = page.getByRole("complementary");
    this.dialog = page.getByRole("dialog");
    this.offline = page.getByText("Offline, so the page is read-only");
  }

  /** A further tab of the same browser. */
  another() {
    return tabIn(this.page.context());
  }

  button(name, within = this.page) {
    return within.getByRole("button", { name, exact: true });
  }

  async ready() {
    await expect(this.page.locator("#title")).not.toBeEmpty();
    await expect(this.page.getByLabel("Model")).not.toHaveValue("");
  }

  async send(text) {
    await this.box.fill(text);
    await this.box.press("Control+Enter");
  }

  /** A whole turn in which the model answers `reply`. Returns the message that was sent. */
  async turn(reply, words = "Go") {
    const message = `${words} ${await script([reply])}`;
    await this.send(message);
    await this.answered(message);
    return message;
  }

  attach(name, mimeType, content) {
    return this.page.locator("#files").setInputFiles({ name, mimeType, buffer: Buffer.from(content) });
  }

  /** Calls a method as this tab's user. */
  call(method, params) {
    return this.page.evaluate(
      async ([method, params]) => (await import("/assets/state/connection.js")).connection.request(method, params),
      [method, params],
    );
  }

  async answered(message) {
    await expect(this.messages.nth(-2)).toContainText(message);
    await expect(this.messages.last().locator(".details")).toContainText("out");
    await expect(this.button("Stop")).toBeHidden();
  }

  async choose(menu, item) {
    await this.button(menu).click();
    await this.page.getByRole("menuitem", { name: item }).click();
  }

  /** The name and the text of the file that `start` makes the browser download. */
  async downloaded(start) {
    const [download] = await Promise.all([this.page.waitForEvent("download"), start()]);
    return [download.suggestedFilename(), await readFile(await download.path(), "utf8")];
  }

  clipboard() {
    return this.page.evaluate(() => navigator.clipboard.readText());
  }
}
