// Two people who use one browser.

import { expect, gateway, newTab, open, order, start, test } from "./harness.js";
import { BEHIND_PROXY, startProxy } from "./proxy.js";

const [ann, bob] = ["ann", "bob"].map((name) => ({
  name,
  token: `the-secret-token-of-${name}`,
  tenant: "team",
}));
const stored = (tab) => tab.page.evaluate(() => JSON.stringify([localStorage, sessionStorage]));

await start({ gateway: { auth: { tokens: [ann, bob] } } });

test("a draft and an unsent message wait for their author, whoever signs in meanwhile", async () => {
  const relay = await order("relay", { pod: gateway.pods[0] });
  const tab = await open({ token: ann.token, address: relay });
  const signIn = async ({ token }) => {
    await tab.page.goto(`http://${relay}/#token=${token}&session=${tab.key}`);
    await tab.ready();
  };
  await order("loseRequests", { relay });
  await tab.send("Unsent by Ann");
  await tab.box.fill("Draft of Ann");
  await tab.page.goto("about:blank");
  await order("cut", { relay });
  await order("open", { relay, pod: gateway.pods[0] });

  await signIn(bob);
  await expect(tab.box).toHaveValue("");
  const bobs = await tab.turn("For Bob");
  await expect(tab.texts).toHaveText([bobs, "For Bob"]);
  await tab.box.fill("Draft of Bob");

  // This link changes only the fragment, so the page that Bob has used is still loaded.
  await signIn(ann);
  await expect(tab.box).toHaveValue("Draft of Ann");
  await expect(tab.texts.nth(2)).toHaveText("Unsent by Ann");
});

test("sign-out clears what the user left, and ends every tab", async () => {
  const tab = await open({ token: ann.token });
  await tab.box.fill("private");
  const other = await tab.another();
  await other.page.goto(`http://${gateway.pods[0]}/`);
  await other.box.fill("private too");
  await tab.choose("Settings", "Sign out");
  for (const each of [tab, other]) {
    await expect(each.button("Sign in")).toBeVisible();
    expect(await stored(each)).not.toMatch(/private|secret|ann/);
  }
});

test("behind a proxy, the next user neither sees nor sends what the last one left", async () => {
  await start({ gateway: BEHIND_PROXY });
  const proxy = await startProxy(gateway.pods[0], "ann");
  const tab = await newTab();
  await tab.page.goto(proxy.url);
  await tab.ready();
  await expect(tab.page.getByText("Signed in as ann")).toBeVisible();
  await tab.turn("Hello, Ann");
  await tab.button("Settings").click();
  await expect(tab.page.getByRole("menuitem")).toHaveText([
    "Match the system",
    "Light",
    "Dark",
    "Your usage",
    "Always allowed",
    "Personal tokens",
    "Download my data",
  ]);
  await tab.page.keyboard.press("Escape");
  proxy.isDeaf = true;
  await tab.send("Unsent by Ann");
  await tab.box.fill("Draft of Ann");

  // The same page reconnects, and the proxy now names Bob.
  Object.assign(proxy, { user: "bob", isDeaf: false }).cut();
  await expect(tab.page.getByText("What shall we work on?")).toBeVisible();
  await expect(tab.box).toHaveValue("");
  const bobs = await tab.turn("Hello, Bob");
  await expect(tab.texts).toHaveText([bobs, "Hello, Bob"]);

  // Bob's tab is still connected when Ann opens one of her own.
  proxy.user = "ann";
  const anns = await tab.another();
  await anns.page.goto(proxy.url);
  for (const each of [anns, tab]) {
    await expect(each.box).toHaveValue("Draft of Ann");
    await expect(each.texts.filter({ hasText: "Unsent by Ann" })).toHaveCount(1);
  }
});

test("an expired proxy login is named, and signing in again keeps the draft", async () => {
  const proxy = await startProxy(gateway.pods[0], "cleo");
  const tab = await newTab();
  await tab.page.goto(proxy.url);
  await tab.ready();
  await tab.attach("notes.txt", "text/plain", "Through the proxy");
  await expect(tab.page.getByRole("progressbar")).toHaveCount(0);
  await tab.box.fill("Half a thought");
  Object.assign(proxy, { user: undefined }).cut();
  await expect(tab.page.getByText("Your sign-in has expired")).toBeVisible();
  await expect(tab.offline).toBeHidden();

  // As the login page would, on the way back.
  await tab.page.route(proxy.url, (route) => {
    if (route.request().isNavigationRequest()) proxy.user = "cleo";
    return route.fallback();
  });
  await tab.button("Sign in again").click();
  await expect(tab.page.getByText("Your sign-in has expired")).toBeHidden();
  await expect(tab.box).toHaveValue("Half a thought");
  await tab.button("Send").click();
  await tab.answered("notes.txt");
});
