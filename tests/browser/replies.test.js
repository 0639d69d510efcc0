// How replies look and end.

import { expect, HOLD, open, release, requests, script, start, test } from "./harness.js";

await start();

test("arithmetic and prices stay as written, and formulas are typeset", async () => {
  const tab = await open();
  await tab.turn(
    String.raw`2*3*4 costs $5 and $10.` + "\n\n" + String.raw`\(a_1 + b_1\) and $$\frac{x}{y}$$ and \[z^2\]`,
  );
  const reply = tab.texts.last();
  await expect(reply.locator("p").first()).toHaveText("2*3*4 costs $5 and $10.");
  await expect(reply.locator("math")).toHaveCount(3);
  const [above, below] = await Promise.all([0, 1].map((at) => reply.locator("mfrac mi").nth(at).boundingBox()));
  expect(above.y + above.height).toBeLessThanOrEqual(below.y);
});

test("code is highlighted in light and in dark, and is copied as it was written", async () => {
  const tab = await open();
  const code = 'def greet():  # 😀\n    return "<b>"';
  await tab.turn(`\`\`\`python\n${code}\n\`\`\`\n\n\`\`\`unheard-of\ndef x\n\`\`\``);
  const colours = new Set();
  for (const colorScheme of ["light", "dark"]) {
    await tab.page.emulateMedia({ colorScheme });
    for (const part of [".code-keyword", ".code-string", "pre"])
      colours.add(
        await tab.transcript
          .locator(part)
          .first()
          .evaluate((it) => getComputedStyle(it).color),
      );
  }
  expect(colours.size).toBe(6);
  await expect(tab.transcript.locator(".code-string")).toHaveText('"<b>"');
  await tab.button("Copy code").first().click();
  await expect.poll(() => tab.clipboard()).toBe(code);
});

test("a long reply stays whole when it completes, and Copy takes the whole of a cut block", async () => {
  const tab = await open();
  const code = Array.from({ length: 4000 }, (_, line) => `line ${line}`).join("\n");
  const cue = await script([`\`\`\`\nshort\n\`\`\`\n\n\`\`\`\n${code}\n\`\`\`\n\nThe very end`, HOLD]);
  await tab.send(cue);
  await expect(tab.texts.last()).toContainText("The very end");
  await release(cue);
  await tab.answered(cue);
  await expect(tab.texts.last()).toContainText("The very end");

  await tab.page.reload();
  await expect(tab.button("Read the whole message")).toBeAttached();
  await tab.button("Copy code").last().click();
  await expect.poll(() => tab.clipboard()).toBe(code);
});

test("an empty answer, a silent one, a failed /compact and a needless /stop each show an outcome", async () => {
  const tab = await open();
  await tab.send(await script([""], [""]));
  await expect(tab.messages.last()).toContainText(/wrote no answer.*Failed.*Retry/);
  await tab.send(await script(["NO_REPLY"], ["Heard"], { fail: "the model is unwell" }));
  await expect(tab.transcript.getByText("The model gave no answer")).toBeVisible();
  await tab.page.reload();
  await tab.button("Retry").click();
  await expect(tab.texts.last()).toHaveText("Heard");
  await tab.turn("More");
  await tab.send("/compact");
  await expect(tab.texts.last()).toContainText(/Nothing was compacted.*unwell/);
  await tab.send("/stop");
  await expect(tab.page.getByText("Nothing of yours is running.")).toBeVisible();
});

for (const gesture of ["a double click", "a held key"]) {
  test(`${gesture} on Stop stops one reply, and sends nothing`, async () => {
    const tab = await open();
    const [first, second] = [await script(["partial", HOLD]), await script(["next", HOLD])];
    await tab.send(first);
    await tab.send(second);
    await expect(tab.messages.filter({ hasText: "Queued" })).toHaveCount(1);
    await expect(tab.texts.nth(1)).toHaveText("partial");
    await tab.box.fill("a draft");
    await tab.button("Stop").hover();
    await tab.button("Stop").focus();
    const { mouse, keyboard } = tab.page;
    // The second half comes when the next reply has taken the first one's place.
    for (const clickCount of [1, 2]) {
      if (gesture === "a held key") await keyboard.down("Enter");
      else for (const half of ["down", "up"]) await mouse[half]({ clickCount });
      await expect(tab.texts.last()).toHaveText("next");
    }
    await keyboard.up("Enter");
    await release(second);
    await tab.answered(second);
    await expect(tab.messages.filter({ hasText: "Stopped" })).toHaveCount(1);
    await expect(tab.box).toHaveValue("a draft");
    expect(await requests(second)).toHaveLength(1);
  });
}
