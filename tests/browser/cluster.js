// What a user does in operator/tests/cluster/pods/sandbox.rs, which starts the gateway and scripts the model.

import { readFile } from "node:fs/promises";
import { expect, open, test } from "./harness.js";

const { ADDRESS: address, CUE: cue } = process.env;

test("a write user attaches a spreadsheet, approves a Python command and gets a chart", async () => {
  const tab = await open({ address, token: "ann" });
  const sheet = await readFile(new URL("../fixtures/documents/budget.xlsx", import.meta.url));
  await tab.attach("budget.xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", sheet);
  await tab.send(`Draw this as a chart ${cue}`);
  await expect(tab.page.getByRole("list", { name: "Requests for approval" })).toContainText("python3");
  await tab.button("Allow once").click();
  await expect(tab.texts.last()).toContainText("Here it is.");
  for (const isReloaded of [false, true]) {
    if (isReloaded) await tab.page.reload();
    const chart = tab.transcript.getByAltText("chart.png");
    await expect(chart).toBeVisible();
    await expect(chart).toHaveJSProperty("naturalHeight", 100);
  }
});
