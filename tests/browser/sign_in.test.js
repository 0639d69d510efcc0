// The gateway's own sign-in, at a real provider.

import { once } from "node:events";
import { createServer } from "node:https";
import { TLS, startCompany } from "./company.js";
import {
  HOLD,
  closeCodes,
  expect,
  expectAccessible,
  gateway,
  order,
  release,
  scopesOf,
  script,
  test,
} from "./harness.js";

const SIGN_IN = "Sign in with your company account";
const EXPIRED = "Your sign-in has expired";
const MISSING_FILE = "/attachments/00000000-0000-4000-8000-000000000000";
const groups = { staff: { scopes: ["operator.write"] }, platform: { scopes: ["operator.admin"], crossTenant: true } };
const company = await startCompany("oidc", { gateway: { auth: { groups }, controlUi: { allowedOrigins: ["*"] } } });
const { provider, balancer, url } = company;

const cookieOf = async (tab) => (await tab.page.context().cookies(url)).find(({ name }) => name === "__Host-claw");
const refreshes = () => provider.answers.filter(({ grant }) => grant === "refresh_token");
const connectionId = (tab) =>
  tab.page.evaluate(async () => (await import("/assets/state/connection.js")).connection.hello.server.connId);
const sql = (statement) => order("sql", { statement });

/** A tab of the same browser on each pod. */
async function onEachPod(tab) {
  const tabs = [];
  for (balancer.only of gateway.pods) {
    tabs.push(await tab.another());
    await tabs.at(-1).page.goto(`${url}/#session=${tab.key}`);
    await tabs.at(-1).ready();
  }
  balancer.only = undefined;
  return tabs;
}

async function statusOnPods({ name, value }) {
  const ask = (pod) => fetch(`http://${pod}${MISSING_FILE}`, { headers: { cookie: `${name}=${value}` } });
  return (await Promise.all(gateway.pods.map(ask))).map(({ status }) => status);
}

test("a colleague signs in, chats and attaches a file, and sign-out ends it on every pod", async () => {
  const visitor = await company.newTab();
  await visitor.page.goto(url);
  await expect(visitor.button(SIGN_IN)).toBeFocused();
  await expect(visitor.page.getByLabel("Token or password")).toBeHidden();
  await expectAccessible(visitor);

  const tab = await company.open("ann", ["staff"]);
  await expect(tab.page).toHaveURL(`${url}/#session=${tab.key}`);
  await expect(tab.page.getByText("Signed in as ann@example.com")).toBeVisible();
  expect(provider.authorizations.at(-1).scope).toBe("openid profile email offline_access groups");
  await tab.attach("notes.txt", "text/plain", "Sent with the cookie");
  await expect(tab.page.getByRole("progressbar")).toHaveCount(0);
  await tab.turn("Hello, Ann");
  const cookie = await cookieOf(tab);
  expect(cookie).toMatchObject({ httpOnly: true, secure: true, sameSite: "Lax" });
  expect(await statusOnPods(cookie)).toEqual([404, 404, 404]);
  const { refresh_token, access_token, id_token } = provider.answers.at(-1);
  expect(await order("stores", { text: "ann@example.com" })).toBe(true);
  for (const text of [cookie.value.slice(5), refresh_token, access_token, id_token])
    expect(await order("stores", { text })).toBe(false);

  // Another browser with a copy of the cookie hears of the sign-out only from the gateway.
  const copy = Object.assign(await company.newTab(), { key: tab.key });
  await copy.page.context().addCookies([cookie]);
  const copies = await onEachPod(copy);
  const elsewhere = await company.open("ann", ["staff"]);
  await tab.choose("Settings", "Sign out");
  await expect(tab.button(SIGN_IN)).toBeVisible();
  expect(await cookieOf(tab)).toBeUndefined();
  for (const each of copies) await expect(each.page.getByText(EXPIRED)).toBeVisible();
  expect(await statusOnPods(cookie)).toEqual([401, 401, 401]);
  await elsewhere.turn("Still here");
});

test("a reply goes on through refreshes and an outage, new groups hold, and a refusal ends it", async () => {
  const otherBrowser = await company.open("bob", ["platform"]);
  provider.tokenSeconds = 2;
  const tab = await company.open("bob", ["platform"]);
  const tabs = [tab, ...(await onEachPod(tab))];
  const { token } = await tab.call("tokens.create", { label: "script", scopes: ["operator.admin"] });
  const connections = await Promise.all(tabs.map(connectionId));
  const cue = await script(["Before", HOLD, " and after"]);
  await tab.send(cue);
  await expect(tab.texts.last()).toHaveText("Before");
  const moreRefreshes = async (count) => {
    const before = refreshes().length;
    await expect.poll(() => refreshes().length).toBeGreaterThanOrEqual(before + count);
  };
  await moreRefreshes(2);
  provider.isDown = true;
  await expect.poll(() => provider.unanswered).toBeGreaterThan(0);
  expect(await statusOnPods(await cookieOf(tab))).toEqual([404, 404, 404]);
  provider.isDown = false;
  await moreRefreshes(1);
  expect(await Promise.all(tabs.map(connectionId))).toEqual(connections);

  expect(await scopesOf(gateway.pods[0], token)).toEqual(["operator.admin"]);
  provider.users.set("bob", ["staff"]);
  for (const each of [...tabs, otherBrowser])
    await expect(() => expect(each.call("audit.list", {})).rejects.toThrow("may not")).toPass();
  expect(await scopesOf(gateway.pods[0], token)).toEqual(["operator.write"]);
  await otherBrowser.page.close();
  await release(cue);
  for (const each of tabs) await expect(each.texts.last()).toHaveText("Before and after");
  // The provider refuses a refresh token that comes twice.
  expect(refreshes().filter(({ error }) => error)).toEqual([]);

  await tab.box.fill("Half a thought");
  provider.users.delete("bob");
  for (const each of tabs) await expect(each.page.getByText(EXPIRED)).toBeVisible();
  expect(await statusOnPods(await cookieOf(tab))).toEqual([401, 401, 401]);
  expect(refreshes().at(-1).error).toBe("invalid_grant");

  provider.tokenSeconds = 3600;
  provider.users.set("bob", ["staff"]);
  await tab.button("Sign in again").click();
  await expect(tab.page.getByText(EXPIRED)).toBeHidden();
  await expect(tab.box).toHaveValue("Half a thought");
});

test("a sign-in that the provider has not confirmed for long waits for it, and an expired one is over", async () => {
  const tab = await company.open("cleo", ["staff"]);
  const cookie = await cookieOf(tab);
  await tab.page.close();
  provider.isDown = true;
  await sql("UPDATE sign_ins SET due_at = 1 WHERE user_id = 'oidc:cleo@example.com'");
  expect(await statusOnPods(cookie)).toEqual([503, 503, 503]);
  provider.isDown = false;
  await sql("UPDATE sign_ins SET held_until = 0");
  await expect.poll(() => statusOnPods(cookie)).toEqual([404, 404, 404]);
  await sql("UPDATE sign_ins SET expires_at = 1 WHERE user_id = 'oidc:cleo@example.com'");
  expect(await statusOnPods(cookie)).toEqual([401, 401, 401]);
});

test("a user in no group, and a disabled one, are told why, and an erased tenant's credentials are gone", async () => {
  const outsider = await company.newTab();
  await outsider.page.goto(`${url}/auth/sign-in`);
  await company.logIn(outsider, "gus", ["guests"]);
  await expect(outsider.page.getByText("you are in no group").first()).toBeVisible();

  const [admin, tab] = [await company.open("hal", ["platform"]), await company.open("ida", ["staff"])];
  const { token } = await tab.call("tokens.create", { label: "script" });
  expect(await scopesOf(gateway.pods[0], token)).toEqual(["operator.write"]);
  await admin.call("users.disable", { name: "ida@example.com" });
  await expect(tab.page.getByText("your account has been disabled").first()).toBeVisible();
  expect(await closeCodes(token)).toEqual([1008]);
  expect(await scopesOf(gateway.pods[0], token)).toContain("disabled");

  await admin.call("tenants.erase", { tenant: "oidc:ida@example.com" });
  await expect.poll(() => scopesOf(gateway.pods[0], token)).toContain("is not known");
  await expect.poll(async () => statusOnPods(await cookieOf(tab))).toEqual([401, 401, 401]);
});

test("another page cannot use the cookie, though every origin is allowed", async () => {
  const tab = await company.open("dan", ["staff"]);
  // It is on the same site, so the browser does send the cookie.
  const site = createServer(TLS, (_, response) => response.writeHead(200, { "content-type": "text/html" }).end());
  await once(site.listen(0, "127.0.0.1").unref(), "listening");
  const { page } = await tab.another();
  await page.goto(`https://127.0.0.1:${site.address().port}/`);
  let sent = "";
  balancer.onData = (bytes) => (sent += bytes);
  for (const [method, path] of [
    ["POST", "/auth/sign-out"],
    ["POST", "/attachments"],
    ["GET", MISSING_FILE],
  ]) {
    const [response] = await Promise.all([
      page.waitForResponse(url + path),
      page.evaluate(
        ([to, method]) => void fetch(to, { method, mode: "no-cors", credentials: "include" }).catch(() => {}),
        [url + path, method],
      ),
    ]);
    expect(response.status()).toBe(401);
  }
  const answer = await page.evaluate((url) => {
    const socket = new WebSocket(url.replace("http", "ws"));
    const params = { minProtocol: 4, maxProtocol: 4, client: { id: "webchat" }, scopes: ["operator.read"] };
    socket.onopen = () => socket.send(JSON.stringify({ type: "req", id: "1", method: "connect", params }));
    return new Promise(
      (resolve) => (socket.onmessage = ({ data }) => data.includes('"res"') && resolve(JSON.parse(data))),
    );
  }, url);
  expect(sent.match(/__Host-claw=cgs1/g)).toHaveLength(4);
  expect(answer).toMatchObject({ ok: false, error: { details: { code: "DEVICE_IDENTITY_REQUIRED" } } });
  expect(await statusOnPods(await cookieOf(tab))).toEqual([404, 404, 404]);
});

test("no link signs its reader in as its sender, leads elsewhere, or stores anything", async () => {
  const sender = await company.open("eve", ["staff"]);
  const { token } = await sender.call("tokens.create", { label: "link" });
  const rows = await sql("UPDATE sign_ins SET held_until = held_until");
  let link = `${url}/auth/sign-in`;
  while (!link.startsWith(`${url}/auth/callback`))
    link = new URL((await sender.page.request.get(link, { maxRedirects: 0 })).headers().location, link).href;

  const reader = await company.newTab();
  await reader.page.goto(`${url}/#token=${token}`);
  await expect(reader.button(SIGN_IN)).toBeVisible();
  for (let attempt = 0; attempt < 12; attempt++)
    await reader.page.request.get(`${url}/auth/sign-in`, { maxRedirects: 0 });
  expect(await reader.page.context().cookies(url)).toHaveLength(8);
  await reader.page.goto(link);
  await expect(reader.page.getByText("This sign-in was not begun in this browser")).toBeVisible();
  await expectAccessible(reader);

  // The sender's code does not work in the reader's own attempt either.
  await reader.page.getByRole("link", { name: "Try again" }).click();
  await expect(reader.button("Continue")).toBeVisible();
  await reader.page.goto(link.replace(/state=[^&]*/, `state=${provider.authorizations.at(-1).state}`));
  await expect(reader.page.getByText("the identity provider refused: invalid_grant")).toBeVisible();
  await reader.page.getByRole("link", { name: "Try again" }).click();
  await company.logIn(reader, "nobody");
  await expect(reader.page.getByText("access_denied <b>No</b>")).toBeVisible();
  expect(await cookieOf(reader)).toBeUndefined();
  expect(await sql("UPDATE sign_ins SET held_until = held_until")).toBe(rows);

  const other = encodeURIComponent(`${provider.issuer}/elsewhere`);
  await reader.page.goto(`${url}/auth/sign-in?next=${other}&redirect_uri=${other}`);
  await company.logIn(reader, "fay", ["staff"]);
  await expect(reader.page.getByText("Signed in as fay@example.com")).toBeVisible();
});
