// The ways in which providers differ, each as a setting of the real one.

import { startCompany } from "./company.js";
import { expect, order, test } from "./harness.js";

const groups = { staff: { scopes: ["operator.write"] }, platform: { scopes: ["operator.admin"] } };
const start = (provider, oidc) =>
  startCompany("oidc", { cluster: false, provider, gateway: { auth: { groups, oidc } } });

test("a public client gets its claims from userinfo, and its refresh token by further parameters", async () => {
  const strict = { issueRefreshToken: (_, __, code) => code.scopes.has("offline_access") };
  const company = await start(
    { authMethod: "none", conformIdTokenClaims: true, ...strict },
    { clientSecret: undefined, authorizationParams: { prompt: "consent" } },
  );
  company.provider.tokenSeconds = 2;
  const tab = await company.open("ann", ["platform"]);
  expect(
    atob(company.provider.answers[0].id_token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/")),
  ).not.toMatch(/groups|email/);
  await tab.call("audit.list", {});
  company.provider.users.set("ann", ["staff"]);
  await expect(() => expect(tab.call("audit.list", {})).rejects.toThrow("may not")).toPass();
});

test("without offline_access and a refresh token, a sign-in outlasts its access token by half a day", async () => {
  const company = await start({ authMethod: "client_secret_post", scopes: ["openid"], issueRefreshToken: () => false });
  company.provider.tokenSeconds = 2;
  const tab = await company.open("bob", ["staff"]);
  expect(company.provider.authorizations[0].scope).toBe("openid profile email groups");
  const statement = "UPDATE sign_ins SET held_until = 0 WHERE due_at = expires_at";
  expect(await order("sql", { statement })).toBe(1);
  const { expires } = (await tab.page.context().cookies()).find(({ name }) => name === "__Host-claw");
  expect(Math.round((expires - Date.now() / 1000) / 3600)).toBe(12);
  await tab.turn("Hello, Bob");
});

test("a wrong client secret is the gateway's fault, and the user is told so", async () => {
  const company = await start({}, { clientSecret: "outdated" });
  const tab = await company.newTab();
  await tab.page.goto(`${company.url}/auth/sign-in`);
  await company.logIn(tab, "cleo", ["staff"]);
  await expect(tab.page.getByText("refuses the gateway: its log says why")).toBeVisible();
});
