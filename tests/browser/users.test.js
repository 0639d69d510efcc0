// Users with narrower scopes, and users whom a proxy vouches for.

import { once } from "node:events";
import { connect, createServer } from "node:net";
import { call, expect, gateway, newTab, open, order, start, test } from "./harness.js";

const named = (name, scope) => ({ name, token: `the-secret-token-of-${name}`, tenant: "default", scopes: [scope] });
const [writer, reader] = [named("wanda", "operator.write"), named("rhea", "operator.read")];

const spender = { ...named("sam", "operator.write"), tenant: "sam" };

await start({
  gateway: { auth: { tokens: [writer, reader, spender] } },
  tenants: { entries: { sam: { dailyTokenBudget: 1 } } },
});

test("a writer edits into a new session, and can branch from a checkpoint but not restore it", async () => {
  const tab = await open({ token: writer.token });
  const first = await tab.turn("One");
  await tab.turn("Two");
  await call("sessions.compact", { key: tab.key });
  await tab.button("Open checkpoints").click();
  await expect(tab.panel.getByRole("listitem").getByRole("button")).toHaveText(["Branch into a new session"]);
  await tab.button("Session actions").click();
  await expect(tab.page.getByRole("menuitem")).toHaveText(["Checkpoints", "Rename"]);
  await tab.page.keyboard.press("Escape");

  await tab.button("Edit", tab.messages.nth(2)).click();
  await tab.dialog.getByRole("textbox").fill("Changed");
  await tab.button("Send", tab.dialog).click();
  await expect(tab.texts).toHaveText([first, "One", "Changed", "One"]);
  expect(JSON.stringify(await call("chat.history", { sessionKey: tab.key }))).toContain("Two");
});

test("a reader follows a session, and is offered nothing that writes", async () => {
  const author = await open();
  const tab = await open({ token: reader.token, key: author.key });
  const question = await author.turn("**Readable**");
  await expect(tab.texts).toHaveText([question, "Readable"]);
  await expect(tab.box).toBeDisabled();
  for (const name of ["New session", "Reply", "Edit"]) await expect(tab.button(name)).toHaveCount(0);
});

test("a message over the daily budget is handed back, and not sent again and again", async () => {
  const tab = await open({ token: spender.token });
  await tab.turn("One");
  await tab.send("too much");
  await expect(tab.messages.last()).toContainText(/Not sent.*dailyTokenBudget/);
  await tab.button("Discard", tab.messages.last()).click();
  await expect(tab.texts.last()).toHaveText("One");
});

test("one user's unacknowledged message is not sent in the name of the next", async () => {
  const relay = await order("relay", { pod: gateway.pods[0] });
  const tab = await open({ token: writer.token, address: relay });
  await order("loseRequests", { relay });
  await tab.send("From Wanda");
  await tab.page.goto("about:blank");
  await order("cut", { relay });
  await order("open", { relay, pod: gateway.pods[0] });
  await tab.page.goto(`http://${relay}/#token=${gateway.token}&session=${tab.key}`);
  await expect(tab.messages).toContainText(["Not sent: it was written under another sign-in"]);
  expect((await call("chat.history", { sessionKey: tab.key })).messages).toEqual([]);
});

test("behind a trusted proxy there is nothing to sign in with", async () => {
  const auth = { mode: "trusted-proxy", trustedProxy: { userHeader: "x-user", allowLoopback: true } };
  await start({ gateway: { trustedProxies: ["127.0.0.1"], auth } });
  const proxy = createServer((client) => {
    const pod = connect(gateway.pods[0].split(":")[1], "127.0.0.1");
    for (const socket of [client, pod]) socket.unref().on("error", () => client.destroy());
    const vouch = (bytes) =>
      bytes.toString("latin1").replace(/^GET .*\r\n/, "$&x-user: ann\r\nx-forwarded-for: 192.0.2.1\r\n");
    client.on("data", (bytes) => pod.write(vouch(bytes), "latin1"));
    pod.pipe(client);
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
  const tab = await newTab();
  await tab.page.goto(`http://127.0.0.1:${proxy.address().port}/`);
  await tab.ready();
  await tab.turn("Hello, Ann");
  await tab.button("Settings").click();
  await expect(tab.page.getByRole("menuitem")).toHaveText(["Match the system", "Light", "Dark"]);
});
