// Personal tokens in the page, with the gateway's own sign-in and behind oauth2-proxy.

import { startCompany } from "./company.js";
import { closeCodes, expect, expectAccessible, gateway, scopesOf, test } from "./harness.js";

const groups = { staff: { scopes: ["operator.write"] }, platform: { scopes: ["operator.admin"] } };
let company;

for (const way of ["oidc", "proxy"]) {
  test(`a token is made, shown once, used on every pod and revoked (${way})`, async () => {
    company = await startCompany(way, { gateway: { auth: { groups } } });
    const tab = await company.open("ann", ["staff"]);
    await tab.choose("Settings", "Personal tokens");
    await tab.button("New token").click();
    await tab.dialog.getByLabel("Name").fill("<b>Nightly</b> report");
    await expect(tab.dialog.getByRole("option")).toContainText(["Read and write", "Read only", "7 days"]);
    await expect(tab.dialog.getByRole("option", { name: "Admin" })).toHaveCount(0);
    await tab.dialog.getByLabel("Access").selectOption("Read only");
    await tab.button("Create").click();
    await tab.button("Copy", tab.panel).click();
    await expect(tab.page.getByText("Copied")).toBeVisible();
    const token = await tab.clipboard();
    await expect(tab.panel.getByText(token)).toBeVisible();
    await expectAccessible(tab);

    for (const pod of gateway.pods) expect(await scopesOf(pod, token)).toEqual(["operator.read"]);
    await tab.choose("Settings", "Personal tokens");
    await expect(tab.panel.getByRole("listitem")).toHaveText([
      /^<b>Nightly<\/b> reportRead only · Expires .* Last used/,
    ]);
    await expect(tab.panel).not.toContainText(token);

    await tab.button("Revoke", tab.panel).click();
    await tab.button("Revoke", tab.dialog).click();
    await expect(tab.panel.getByRole("listitem")).toHaveCount(0);
    expect(await closeCodes(token)).toEqual([1008, 1008, 1008]);
    expect(await scopesOf(gateway.pods[0], token)).toContain("revoked");
    await tab.turn("The page goes on");
  });
}

test("an expired session at oauth2-proxy is named, and signing in again keeps the draft and brings new groups", async () => {
  const tab = await company.open("bob", ["platform"]);
  const { token } = await tab.call("tokens.create", { label: "script", scopes: ["operator.admin"] });
  await tab.box.fill("Half a thought");
  // The browser drops the proxy's cookie when it expires.
  await tab.page.context().clearCookies();
  company.balancer.cut();
  await expect(tab.page.getByText("Your sign-in has expired")).toBeVisible();
  expect(await scopesOf(gateway.pods[0], token)).toEqual(["operator.admin"]);

  await tab.button("Sign in again").click();
  await company.logIn(tab, "bob", ["staff"]);
  await expect(tab.box).toHaveValue("Half a thought");
  await tab.turn("Welcome back");
  expect(await scopesOf(gateway.pods[0], token)).toEqual(["operator.write"]);
});
