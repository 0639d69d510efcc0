// Three pods as a company runs them: behind an ingress that ends TLS with the gateway's own
// sign-in, or behind oauth2-proxy. Either way, `company.open("ann", ["staff"])` gives a signed-in tab.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import * as net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as tls from "node:tls";
import { expect, gateway, newKey, newTab, start } from "./harness.js";
import { CLIENT, startProvider } from "./identity-provider.js";

const folder = mkdtempSync(join(tmpdir(), "company-"));
export const CERTIFICATE_FILE = join(folder, "cert.pem");
const REQUEST = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -days 2
  -subj /CN=ingress -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE`;
execFileSync("openssl", REQUEST.split(/\s+/), { cwd: folder, stdio: "pipe" });
export const TLS = { key: readFileSync(join(folder, "key.pem")), cert: readFileSync(CERTIFICATE_FILE) };

/**
 * Starts the file's gateway. A user `ann` is known to it as `ann@example.com`.
 * @param {"oidc" | "proxy"} way
 * @param {object} [config] As for `start`. `provider` has the options of `startProvider`.
 */
export async function startCompany(way, { provider: options, ...config } = {}) {
  const balancer = await startBalancer(way === "oidc");
  const proxyPort = way === "proxy" && (await freePort());
  const url = proxyPort ? `http://127.0.0.1:${proxyPort}` : `https://127.0.0.1:${balancer.port}`;
  const provider = await startProvider(`${url}/${proxyPort ? "oauth2" : "auth"}/callback`, options);

  const { auth: given = {}, ...rest } = config.gateway ?? {};
  const oidc = { issuer: provider.issuer, ...CLIENT, userClaim: "email", groupsClaim: "groups", ...given.oidc };
  const trustedProxy = { userHeader: "x-forwarded-email", groupsHeader: "x-forwarded-groups", allowLoopback: true };
  const auth = { ...given, ...(proxyPort ? { mode: "trusted-proxy", trustedProxy } : { mode: "oidc", oidc }) };
  await start({
    cluster: true,
    ...config,
    gateway: { publicOrigin: url, trustedProxies: ["127.0.0.1"], ...rest, auth },
  });
  if (proxyPort) await startOauth2Proxy(url, provider.issuer, balancer.port);

  const company = {
    url,
    provider,
    balancer,
    newTab: (options) => newTab({ ignoreHTTPSErrors: true, ...options }),
    /** Fills in the provider's login page, which the tab is on or is going to. */
    async logIn(tab, name, groups = []) {
      provider.users.set(name, groups);
      await tab.page.getByLabel("User", { exact: true }).fill(name);
      await tab.button("Continue").click();
    },
    /** A tab of a new browser, signed in and on a new session unless one is given. */
    async open(name, groups = [], { key = newKey(), ...options } = {}) {
      const tab = Object.assign(await company.newTab(options), { key });
      await tab.page.goto(`${url}/#session=${key}`);
      if (!proxyPort) await tab.button("Sign in with your company account").click();
      await company.logIn(tab, name, groups);
      await tab.ready();
      return tab;
    },
  };
  return company;
}

/** It takes the pods in turn, unless `only` names one. `cut` closes every connection, and `onData` sees what clients send. */
async function startBalancer(endsTls) {
  const sockets = new Set();
  const balancer = { only: undefined, cut: () => sockets.forEach((socket) => socket.destroy()) };
  let turn = 0;
  const forward = (client) => {
    const pod = balancer.only ?? gateway.pods[turn++ % gateway.pods.length];
    const upstream = net.connect(pod.split(":")[1], "127.0.0.1");
    for (const socket of [client, upstream]) sockets.add(socket.unref().on("error", () => client.destroy()));
    client.on("close", () => upstream.destroy());
    client.on("data", (bytes) => balancer.onData?.(bytes));
    client.pipe(upstream).pipe(client);
  };
  const server = endsTls ? tls.createServer(TLS, forward) : net.createServer(forward);
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return Object.assign(balancer, { port: server.address().port });
}

async function freePort() {
  const server = net.createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

async function startOauth2Proxy(url, issuer, upstreamPort) {
  const flags = {
    "http-address": url,
    upstream: `http://127.0.0.1:${upstreamPort}`,
    provider: "oidc",
    "oidc-issuer-url": issuer,
    "client-id": CLIENT.clientId,
    "client-secret": CLIENT.clientSecret,
    "redirect-url": `${url}/oauth2/callback`,
    scope: "openid email groups",
    "code-challenge-method": "S256",
    "email-domain": "*",
    "cookie-secret": "0123456789abcdef0123456789abcdef",
    "cookie-secure": false,
    "skip-provider-button": true,
  };
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  const child = spawn("oauth2-proxy", args, { stdio: ["ignore", "ignore", "inherit"] });
  await once(child, "spawn").catch(() =>
    Promise.reject(new Error("oauth2-proxy is not on the PATH; tests/run installs it")),
  );
  child.unref();
  process.on("exit", () => child.kill());
  await expect(() => fetch(`${url}/ping`)).toPass();
}
