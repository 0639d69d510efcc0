// A colleague takes their data with them, and is then disabled.

import { execFileSync } from "node:child_process";
import { expect, gateway, newTab, open, start, test } from "./harness.js";
import { BEHIND_PROXY, startProxy } from "./proxy.js";

const ops = { name: "ops", token: "the-secret-token-of-ops", scopes: ["operator.admin"], crossTenant: true };
const bob = { name: "bob", token: "the-secret-token-of-bob" };

await start({ gateway: { ...BEHIND_PROXY, auth: { ...BEHIND_PROXY.auth, tokens: [ops, bob] } } });

async function asAdmin(method, params) {
  const { page } = await open({ token: ops.token });
  const call = async ([method, params]) =>
    (await import("/assets/state/connection.js")).connection.request(method, params);
  return page.evaluate(call, [method, params]);
}

async function behindProxy(user) {
  const [proxy, tab] = [await startProxy(gateway.pods[0], user), await newTab()];
  await tab.page.goto(proxy.url);
  await tab.ready();
  return tab;
}

test("a user downloads their data as a file that another program opens", async () => {
  const tab = await open({ token: bob.token });
  await tab.turn("The plan for Grüße");
  const download = tab.page.waitForEvent("download");
  await tab.choose("Settings", "Download my data");
  expect((await download).suggestedFilename()).toBe("my-data.zip");
  const read = `import sys, zipfile
file = zipfile.ZipFile(sys.argv[1])
for name in file.namelist():
    if name.endswith("conversation.md"): sys.stdout.buffer.write(file.read(name))`;
  expect(String(execFileSync("python3", ["-c", read, await (await download).path()]))).toContain("The plan for Grüße");
});

test("an open page tells a disabled user why, and works again once they are enabled", async () => {
  const tab = await behindProxy("ann@example.test");
  await asAdmin("users.disable", { name: "ann@example.test" });
  await expect(tab.page.locator("#sign-in-error")).toHaveText(/Your account has been disabled/);
  await expect(tab.page.locator("#sign-in-error")).toBeVisible();
  await expect(tab.box).toBeHidden();
  if (process.env.SHOT) (await tab.page.waitForTimeout(1500), await tab.page.screenshot({ path: process.env.SHOT }));
  await asAdmin("users.enable", { name: "ann@example.test" });
  await tab.page.reload();
  await tab.ready();
});
