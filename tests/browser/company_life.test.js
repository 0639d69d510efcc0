// One colleague's whole stay, on three pods: with the gateway's own sign-in, and behind oauth2-proxy.

import { startCompany } from "./company.js";
import { expect, gateway, HOLD, requests, script, test } from "./harness.js";
import { startTracker } from "./tracker.js";

const groups = {
  staff: { scopes: ["operator.write"], models: ["lab/swift"], limits: { monthlyBudget: 5 } },
  platform: { scopes: ["operator.admin"], crossTenant: true },
};

for (const way of ["oidc", "proxy"]) {
  test(`groups, a file, an account, spend, the admin view and leaving (${way})`, async () => {
    const tracker = await startTracker("http://127.0.0.1");
    const company = await startCompany(way, {
      // A scripted reply costs 0.2.
      cost: { input: 10_000, output: 30_000 },
      gateway: { auth: { groups } },
      mcp: { servers: { tracker: { url: tracker.url, auth: "oauth", tenants: ["*"] } } },
    });
    await tracker.control({ set: { pod: gateway.pods[0] } });
    const tab = await company.open("ann", ["staff"]);
    await expect(tab.page.getByLabel("Model").getByRole("option", { name: "Deep" })).toHaveCount(0);
    await expect(tab.call("sessions.patch", { key: tab.key, model: "lab/deep" })).rejects.toThrow();

    await tab.attach("plan.txt", "text/plain", "Ship on Friday");
    await expect(tab.page.locator("form").getByText("plan.txt")).toBeVisible();
    const message = await tab.turn("Noted");
    expect(JSON.stringify(await requests(message.split(" ")[1]))).toContain("Ship on Friday");

    await tab.button("Connect").click();
    await tab.page.getByLabel("Name").fill("ann");
    await tab.button("Allow").click();
    await expect(tab.page.getByText("Your tracker account is connected.")).toBeVisible();
    const cue = await script({ tool: "tracker__whoami", args: {} }, ["Done"]);
    await tab.send(cue);
    await tab.answered(cue);
    await expect(tab.transcript.getByRole("group").last()).toContainText("whoami as ann");

    await tab.choose("Settings", "Your usage");
    await expect(tab.panel).toContainText("0.60 of 5.00 is used");
    const payload = { kind: "agentTurn", message: "Summarise my tickets" };
    await tab.call("cron.add", { schedule: { kind: "cron", expr: "0 4 29 2 *" }, payload });
    const [name, zip] = await tab.downloaded(() => tab.choose("Settings", "Download my data"));
    expect([name, zip]).toEqual(["my-data.zip", expect.stringContaining("account.json")]);
    await tab.send(await script(["Working", HOLD]));
    await expect(tab.messages.last()).toContainText("Working");

    const admin = await company.open("olga", ["platform"]);
    await admin.choose("Settings", "Administration");
    await expect(admin.page.locator("#admin")).toContainText("0.60");
    await admin.page.getByRole("link", { name: "Users" }).click();
    const row = admin.page.locator("#admin tbody tr").filter({ hasText: "ann@example.com" });
    await admin.button("Disable", row).click();
    await admin.button("Disable", admin.dialog).click();
    await expect(tab.box).toBeHidden();
    await expect.poll(async () => (await admin.call("runs.list", {})).runs).toEqual([]);

    const tenant = `${way}:ann@example.com`;
    await admin.call("tenants.erase", { tenant });
    const tenants = async () => (await admin.call("tenants.list", {})).tenants.map((it) => it.tenant);
    await expect.poll(tenants).not.toContain(tenant);
  });
}
