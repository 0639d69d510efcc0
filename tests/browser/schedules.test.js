// The panel of scheduled jobs, and unread results.

import { expect, expectAccessible, open, script, start, test, user } from "./harness.js";

const [ann, bob] = [user("ann", "team"), user("bob", "team")];
await start({ gateway: { auth: { tokens: [ann, bob] } } });

const cardsOf = (tab, name) => tab.panel.getByRole("list", { name }).getByRole("listitem");
const unreadOf = (tab) => tab.sessions.filter({ hasText: "Unread" });

test("a job is made, edited, paused, run and deleted, and its result is unread until its user opens it", async () => {
  const tab = await open({ token: ann.token, timezoneId: "Europe/Berlin" });
  const cue = await script(["Three tickets are open"]);
  await tab.button("Schedules").click();
  await tab.button("New schedule").click();
  await tab.dialog.getByLabel("Name").fill("<b>Tickets</b>");
  await tab.dialog.getByLabel("What to do").fill(`Summarise my tickets ${cue}`);
  await expectAccessible(tab);
  await tab.button("Save").click();
  const card = cardsOf(tab, "Schedules");
  await expect(card).toContainText("At 08:00, on weekdays (Europe/Berlin)");

  await tab.button("Edit", card).click();
  await tab.dialog.getByLabel("Repeat").selectOption("At an interval");
  await tab.dialog.getByLabel("Minutes between runs").fill("0.5");
  await tab.button("Save").click();
  await expect(tab.dialog.getByRole("alert")).toContainText("at most once in 60 seconds");
  await tab.dialog.getByLabel("Minutes between runs").fill("120");
  await tab.button("Save").click();
  await expect(card).toContainText("Every 2 hours");
  await tab.button("Pause", card).click();
  await expect(card).toContainText("Paused");
  await tab.button("Run now", card).click();
  await expect(cardsOf(tab, "Recent runs")).toContainText("Three tickets are open");
  await expect(unreadOf(tab)).toContainText("<b>Tickets</b>");
  await expectAccessible(tab);
  await tab.button("Delete", card).click();
  await tab.button("Delete", tab.dialog).click();
  await expect(card).toHaveCount(0);

  const colleague = await open({ token: bob.token });
  await colleague.sessions.filter({ hasText: "Tickets" }).click();
  await expect(colleague.texts.last()).toHaveText("Three tickets are open");
  await expect(unreadOf(colleague)).toHaveCount(0);
  await tab.page.reload();
  await expect(unreadOf(tab)).toHaveCount(1);
  const otherDevice = await open({ token: ann.token });
  await unreadOf(otherDevice).click();
  await expect(otherDevice.texts.last()).toHaveText("Three tickets are open");
  await expect(unreadOf(tab)).toHaveCount(0);
});
