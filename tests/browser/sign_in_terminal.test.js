// The terminal clients sign in through the browser.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { CERTIFICATE_FILE, startCompany } from "./company.js";
import { expect, gateway, order, scopesOf, script, test } from "./harness.js";

const company = await startCompany("oidc");
const program = await order("program");
const home = mkdtempSync(join(tmpdir(), "home-"));
const [opened, signIns] = [join(home, "opened"), join(home, "sign-ins")];
writeFileSync(join(home, "xdg-open"), `#!/bin/sh\nprintf %s "$1" > "$HOME/opened"\n`, { mode: 0o700 });
const env = {
  HOME: home,
  PATH: home + delimiter + process.env.PATH,
  CLAW_DATA_DIR: home,
  CLAW_URL: company.url,
  SSL_CERT_FILE: CERTIFICATE_FILE,
};
const IN_TERMINAL = [
  "python3",
  "-c",
  "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))",
];

function run(args, { inTerminal = false } = {}) {
  const [command, ...rest] = [...(inTerminal ? IN_TERMINAL : []), program, ...args];
  const child = spawn(command, rest, { env });
  const running = { child, output: "" };
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (running.output += text));
  running.ended = once(child, "close").then(([status]) => ({ status, output: running.output }));
  running.link = async () => {
    await expect.poll(() => running.output).toMatch(/challenge=\S+\s/);
    return /https:\S+/.exec(running.output)[0];
  };
  return running;
}

const outcome = (status, words) => ({ status, output: expect.stringContaining(words) });
const confirm = (tab) => tab.page.getByRole("link", { name: "Sign in the terminal" });

test("a call signs in, later ones remember it, and sign-out ends it", async () => {
  expect(await run(["call", "health"]).ended).toEqual(outcome(1, "run claw-gateway sign-in"));
  const call = run(["call", "identity.get"], { inTerminal: true });
  const [link, tab] = [await call.link(), await company.newTab()];
  if (process.platform === "linux")
    await expect.poll(() => existsSync(opened) && readFileSync(opened, "utf8")).toBe(link);
  await tab.page.goto(link);
  await company.logIn(tab, "ann");
  await confirm(tab).click();
  await expect(tab.page.getByText("You can close this tab")).toBeVisible();
  expect(await call.ended).toEqual(outcome(0, '"id": "oidc:ann@example.com"'));

  const file = join(signIns, readdirSync(signIns)[0]);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  const secret = readFileSync(file, "utf8");
  await order("sql", { statement: "UPDATE sign_ins SET due_at = 1" });
  const chat = run(["chat"]);
  chat.child.stdin.end(await script(["Hello, terminal"]));
  expect(await chat.ended).toEqual(outcome(0, "Hello, terminal"));
  expect(company.provider.answers.map(({ grant }) => grant)).toEqual(["authorization_code", "refresh_token"]);

  // Another address gets neither the kept secret nor a new one.
  const elsewhere = ["--url", `ws://${gateway.pods[0]}`];
  expect(await run(["call", "health", ...elsewhere]).ended).toEqual(outcome(1, "send the gateway's token"));
  expect(await run(["sign-in", ...elsewhere]).ended).toEqual(outcome(1, `as --url: ${company.url}`));

  expect(await scopesOf(gateway.pods[1], secret)).toEqual(["operator.write"]);
  expect(await run(["sign-out"]).ended).toEqual(outcome(0, "Signed out"));
  expect(readdirSync(signIns)).toEqual([]);
  expect(await scopesOf(gateway.pods[1], secret)).toContain("the sign-in has ended");
});

test("a terminal's link gives nothing away unasked, and then only to the browser's own machine", async () => {
  const tab = await company.open("bob");
  const signIn = run(["sign-in"]);
  const link = new URL(await signIn.link());
  const answers = company.provider.answers.length;
  await tab.page.goto(link.href);
  const target = new URL(await confirm(tab).getAttribute("href"));
  expect(target.origin).toBe(`http://127.0.0.1:${link.searchParams.get("port")}`);
  expect(company.provider.answers).toHaveLength(answers);

  // The terminal takes no code of another attempt, and its own is worth nothing without its verifier.
  expect((await fetch(target.href.replace("state=", "state=x"))).status).toBe(400);
  const headers = { authorization: `Bearer cgv1.${"a".repeat(43)}` };
  const stolen = await tab.page.request.post(`${company.url}/auth/terminal${target.search}`, { headers });
  expect(stolen.status()).toBe(401);

  await tab.page.goto(link.href);
  await confirm(tab).click();
  expect(await signIn.ended).toEqual(outcome(0, "Signed in as bob@example.com"));
});
