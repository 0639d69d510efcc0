// Spend as a user sees it, and the view for admins of all tenants, on three pods.

import { expect, expectAccessible, gateway, HOLD, open, order, PHONE, script, start, test, user } from "./harness.js";

const ops = { ...user("ops"), scopes: ["operator.admin"], crossTenant: true };
const lead = { ...user("lead"), scopes: ["operator.admin"] };
const [ann, bob, cy] = [user("ann"), user("bob"), user("cy")];
const minus = user("minus", "-2-3");

await start({
  cluster: true,
  // A scripted reply costs 0.2.
  cost: { input: 10_000, output: 30_000 },
  gateway: { auth: { tokens: [ops, lead, ann, bob, cy, minus] } },
  tenants: { entries: { ann: { monthlyBudget: 0.25 } }, total: { monthlyBudget: 5000 } },
});
await order("manyTenants", { count: 120 });

async function openAdmin(section, options) {
  const tab = await open({ token: ops.token, address: gateway.pods[2], ...options });
  await tab.page.goto(`${tab.page.url()}&admin=spend`);
  await tab.page.getByRole("link", { name: section }).click();
  tab.rows = tab.page.locator("#admin tbody tr");
  return tab;
}

test("a user is warned before their budget is used up, and sees their own use", async () => {
  const tab = await open({ token: ann.token });
  const banner = tab.page.locator("#banner");
  await expect(banner).toBeHidden();
  await tab.turn("One");
  await expect(banner).toContainText("monthly budget is 80% used. It is renewed on 1 ");
  await tab.button("See your usage").click();
  await expect(tab.panel).toContainText("0.20 of 0.25 is used");
  await tab.turn("Two");
  await expect(banner).toContainText("is used up");
  await expect(tab.panel.getByRole("row").last()).toContainText(/lab\/swift280\.40/);
  await expectAccessible(tab);
  await tab.send("Three");
  await expect(tab.transcript).toContainText("Your account's monthly budget is used up");
});

test("only an admin of all tenants has the view", async () => {
  const tab = await open({ token: lead.token });
  await tab.page.goto(`${tab.page.url()}&admin=spend`);
  await tab.button("Settings").click();
  await expect(tab.page.getByRole("menuitem", { name: "Your usage" })).toBeVisible();
  await expect(tab.page.getByText("Administration")).toBeHidden();

  const admin = await open({ token: ops.token });
  await admin.choose("Settings", "Administration");
  await admin.page.reload();
  await expect(admin.page.getByRole("heading", { name: "Spend" })).toBeVisible();
  await expect(admin.box).toBeHidden();
  await admin.page.getByRole("link", { name: "Back to the chat" }).click();
  await expect(admin.box).toBeVisible();
  expect(admin.page.url()).toContain(admin.key);
});

test("spend is shown as charts, and saved as CSV that a spreadsheet reads as meant", async () => {
  await (await open({ token: minus.token, address: gateway.pods[1] })).turn("Hello");
  const tab = await openAdmin("Spend");
  const card = (name, { page } = tab) => page.getByRole("region", { name });
  await expect(card("By day").getByRole("img")).toHaveAccessibleName(/0\.75 in all/);
  await expect(card("By day").locator("rect")).toHaveCount(3 * 20 + 1);
  await expect(card("By model").getByRole("row").nth(1)).toContainText(/lab\/swift.*0\.60.*81%/);
  await expect(card("By tenant").getByRole("row")).toHaveCount(11);
  for (const colorScheme of ["light", "dark"]) {
    await tab.page.emulateMedia({ colorScheme });
    await expectAccessible(tab);
  }

  const [name, text] = await tab.downloaded(() => tab.button("CSV", card("By tenant")).click());
  expect(name).toMatch(/^spend-\d{4}-\d\d-by-tenant\.csv$/);
  const lines = text.split("\r\n");
  expect(lines.slice(0, 3)).toEqual(['\uFEFF"tenant","cost"', '"ann",0.4', `"'-2-3",0.2`]);
  expect(lines.slice(121)).toEqual(['"t100002",0.00004', '"t100001",0.00002', ""]);
  const [, details] = await tab.downloaded(() => tab.button("Every user's days as CSV").click());
  expect(details.trim().split("\r\n")).toHaveLength(1 + 120 * 20 + 2);
  expect(details).toContain('"ann","token:ann","lab/swift",2,0,22,6,0,0,0,0.4\r\n');
  await tab.page.getByLabel("Month").selectOption({ index: 1 });
  await expect(tab.page.getByText("No model was called in this month.")).toBeVisible();

  const german = await openAdmin("Spend", { ...PHONE, locale: "de-DE" });
  const [, models] = await german.downloaded(() => german.button("CSV", card("By model", german)).click());
  expect(models).toContain('"lab/swift";3;0;42;0,6\r\n');
  expect(await german.page.locator("#admin-body").evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);
});

test("a run on another pod is stopped, and that is in the audit log", async () => {
  const tab = await openAdmin("Live runs");
  await expect(tab.page.getByText("Nothing is running.")).toBeVisible();
  const other = await open({ token: bob.token });
  await other.send(`My secret ${await script(["Thinking", HOLD])}`);
  await expect(tab.rows).toContainText([/bob.*Reply.*Running/]);
  await expect(tab.page.locator("#admin")).not.toContainText(/secret|agent:main/);
  await expectAccessible(tab);
  await tab.button("Stop", tab.rows).click();
  await expect(other.button("Stop")).toBeHidden();
  await expect(tab.rows).toHaveCount(0);

  await tab.page.getByRole("link", { name: "Audit log" }).click();
  await expect(tab.rows.first()).toContainText("audit.search");
  await tab.button("Next").click();
  await expect(tab.page.getByText("Page 2")).toBeVisible();
  await expect(tab.rows.last()).toContainText("reset");
  await tab.page.getByLabel("Action", { exact: true }).fill("Abort");
  await expect(tab.rows).toContainText([/abortopsbob/]);
  await expect(tab.rows).toHaveCount(1);
  await expectAccessible(tab);
});

test("a user is disabled and enabled, and a tenant is erased once its name is typed", async () => {
  const other = await open({ token: cy.token });
  await other.turn("Mine");
  const tab = await openAdmin("Users");
  await tab.page.getByLabel("Search users").fill("cy");
  await expect(tab.rows).toHaveCount(1);
  await tab.button("Disable", tab.rows).click();
  await tab.button("Disable", tab.dialog).click();
  await expect(tab.rows).toContainText("Disabled");
  await expect(other.page.locator("#sign-in-error")).toContainText("disabled");
  await expectAccessible(tab);
  await tab.button("Enable", tab.rows).click();
  await expect(tab.rows).toContainText("Active");

  await tab.page.getByRole("link", { name: "Tenants" }).click();
  await expect(tab.rows).toHaveCount(50);
  await tab.button("Next").click();
  await expect(tab.rows.first()).toContainText("t1000");
  await tab.button("Previous").click();
  await expect(tab.rows.first()).not.toContainText("t1000");
  await expectAccessible(tab);
  await tab.page.getByLabel("Search tenants").fill("CY");
  await expect(tab.rows).toHaveCount(1);
  await tab.button("Erase", tab.rows).click();
  await tab.dialog.getByRole("textbox").fill("bob");
  await tab.button("Erase", tab.dialog).click();
  await expect(tab.dialog.getByRole("alert")).toContainText("not this tenant's name");
  await tab.dialog.getByRole("textbox").fill("cy");
  await tab.button("Erase", tab.dialog).click();
  await expect(tab.dialog).toBeHidden();
  await expect.poll(async () => (await tab.call("sessions.list", { tenant: "cy" })).totalCount).toBe(0);
});
