// Connecting one's own account at an MCP server, on three pods, with a real provider.

import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, expectAccessible, gateway, newTab, open, script, start, test, user } from "./harness.js";
import { BEHIND_PROXY, startProxy } from "./proxy.js";
import { startTracker } from "./tracker.js";

// A load balancer, which gives each connection to the next pod.
let turn = 0;
const balancer = createServer((client) => {
  const pod = connect(gateway.pods[turn++ % gateway.pods.length].split(":")[1], "127.0.0.1");
  for (const socket of [client, pod]) socket.unref().on("error", () => client.destroy());
  client.pipe(pod).pipe(client);
});
await once(balancer.listen(0, "127.0.0.1").unref(), "listening");
const address = `127.0.0.1:${balancer.address().port}`;
const tracker = await startTracker(`http://${address}`);
const [ann, bob, eve] = ["ann", "bob", "eve"].map((name) => user(name, "team"));
const mcp = { servers: { tracker: { url: tracker.url, auth: "oauth", tenants: ["*"] } } };
await start({
  cluster: true,
  gateway: { publicOrigin: `http://${address}`, auth: { tokens: [ann, bob, eve] } },
  mcp,
});

const requests = (tab) => tab.page.getByRole("list", { name: "Accounts to connect" });

async function allow(tab, name) {
  await tab.page.getByLabel("Name").fill(name);
  await tab.button("Allow").click();
  await expect(tab.page.getByText("Your tracker account is connected.")).toBeVisible();
  await expect(requests(tab)).toBeEmpty();
}

async function use(tab, tool) {
  const cue = await script({ tool: `tracker__${tool}`, args: {} }, ["Done"]);
  await tab.send(cue);
  await tab.answered(cue);
  return tab.transcript.getByRole("group").last();
}

test("a user connects, grants more when a call needs it, and disconnects", async () => {
  const tab = await open({ address, token: ann.token });
  await tab.turn("It works without");
  await expect(requests(tab)).toContainText("Connect your tracker account");
  await expectAccessible(tab);
  await tab.box.fill("A draft");
  await tab.button("Connect").click();
  await allow(tab, "ann");
  expect(decodeURIComponent(tab.page.url())).toBe(`http://${address}/#session=${tab.key}`);
  await expect(tab.box).toHaveValue("A draft");
  await expect(await use(tab, "whoami")).toContainText("whoami as ann");

  await expect(await use(tab, "edit")).toContainText("needs more access");
  await expect(requests(tab)).toContainText("tracker needs more access");
  await tab.button("Connect again").click();
  await expect(tab.page.getByText("offline_access read write")).toBeVisible();
  await allow(tab, "ann");
  await expect(await use(tab, "edit")).toContainText("edit as ann");

  await tab.choose("Settings", "Connected accounts");
  await expect(tab.panel.getByRole("listitem")).toContainText("Connected");
  await expectAccessible(tab);
  await tab.button("Disconnect").click();
  await expect(tab.panel.getByRole("listitem")).toContainText("Not connected");
  await tab.button("Not now").click();
  await expect(requests(tab)).toBeEmpty();
});

test("a refusal and a colleague's link connect nothing, and say so", async () => {
  const tab = await open({ address, token: bob.token });
  await tab.button("Connect").click();
  await tab.button("Deny").click();
  await expect(tab.page.getByText('Access to "tracker" was not granted')).toBeVisible();

  const colleague = await open({ address, token: eve.token });
  const { url } = await colleague.call("mcp.accounts.connect", { server: "tracker" });
  await tab.page.goto(url);
  await tab.page.getByLabel("Name").fill("bob");
  await tab.button("Allow").click();
  await expect(tab.page.getByText("you did not start it in this tab")).toBeVisible();
  for (const each of [tab, colleague])
    expect((await each.call("mcp.accounts.list", {})).accounts).toEqual([{ server: "tracker", state: "disconnected" }]);
});

test("a user of a login proxy connects", async () => {
  const proxy = await startProxy(address, "cleo@example.com");
  await start({ gateway: { ...BEHIND_PROXY, publicOrigin: new URL(proxy.url).origin }, mcp });
  const tab = await newTab();
  await tab.page.goto(proxy.url);
  await tab.button("Connect").click();
  await allow(tab, "cleo");
  await expect(await use(tab, "whoami")).toContainText("whoami as cleo");
});
