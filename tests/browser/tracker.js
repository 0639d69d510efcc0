// A real OAuth provider, and a strict MCP server that takes only that provider's tokens for itself.
// As a program it prints the server's address, and takes orders at /control: node tracker.js GATEWAY_ORIGIN

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import Provider, { errors } from "oidc-provider";

async function listening() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return [server, `http://127.0.0.1:${server.address().port}`];
}

const send = (response, body) =>
  response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(body));

export async function startTracker(gatewayOrigin) {
  const [[front, issuer], [back, origin]] = [await listening(), await listening()];
  const url = `${origin}/mcp`;
  /** Tests may set these. `hold` stops a refresh "before" or "after" the provider handles it. */
  const state = { ttl: 3600, hold: null, isDown: false, metadata: {}, providers: [issuer], pod: null };
  Object.assign(state, { held: 0, refreshes: 0, refusals: 0, registrations: 0, tokens: [], calls: [] });
  let releases = [];

  const provider = new Provider(issuer, {
    clients: [
      {
        client_id: "registered",
        client_secret: "the-registered-secret",
        redirect_uris: [`${gatewayOrigin}/mcp/callback`],
        grant_types: ["authorization_code", "refresh_token"],
      },
    ],
    scopes: ["openid", "offline_access", "read", "write"],
    clockTolerance: 0,
    cookies: { keys: [randomUUID()] },
    pkce: { required: () => true },
    rotateRefreshToken: true,
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    ttl: { AccessToken: () => state.ttl, RefreshToken: 3600, Grant: 3600, Session: 3600, Interaction: 3600 },
    // The gateway's public origin has no DNS name in a test.
    fetch: (address) => fetch(`http://${state.pod}${new URL(address).pathname}`),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      clientIdMetadataDocument: { enabled: true, ack: "draft-03" },
      resourceIndicators: {
        getResourceServerInfo(_, resource) {
          if (resource !== url) throw new errors.InvalidTarget();
          return { scope: "read write", audience: url, accessTokenFormat: "opaque" };
        },
      },
    },
  });
  provider.on("registration_create.success", () => state.registrations++);
  provider.on("grant.error", () => state.refusals++);
  const pause = (moment) => state.hold === moment && new Promise((resolve) => (state.held = releases.push(resolve)));
  provider.use(async (context, next) => {
    const isToken = context.path === "/token";
    if (isToken && state.isDown) return void (context.status = 503);
    // A request that is held before it is handled is lost.
    if (isToken && state.hold === "before") return pause("before");
    await next();
    if (context.path.startsWith("/.well-known/") && context.body) Object.assign(context.body, state.metadata);
    if (!isToken || !context.body.access_token) return;
    state.tokens.push(context.body.access_token, context.body.refresh_token);
    if (context.oidc.params.grant_type === "refresh_token") state.refreshes++;
    await pause("after");
  });

  async function interact(request, response) {
    const { params } = await provider.interactionDetails(request, response);
    if (request.method === "GET") {
      const form = `<p>${params.scope}</p><label>Name <input name="name"></label><button>Allow</button><button name="deny">Deny</button>`;
      return response.writeHead(200, { "content-type": "text/html" }).end(`<form method="post">${form}</form>`);
    }
    const answers = new URLSearchParams(await text(request));
    if (answers.has("deny")) return provider.interactionFinished(request, response, { error: "access_denied" });
    const accountId = answers.get("name");
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grant.addResourceScope(url, params.scope);
    await provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    });
  }
  const serveProvider = provider.callback();
  front.on("request", (request, response) =>
    (request.url.startsWith("/interaction/") ? interact : serveProvider)(request, response),
  );

  /** Does what `name`'s browser would, and returns where the provider sends it back to. */
  async function allow(address, name) {
    const jar = new Map();
    while (address.startsWith(issuer)) {
      const form = address.includes("/interaction/") && { method: "POST", body: new URLSearchParams({ name }) };
      const headers = { cookie: [...jar.values()].join("; ") };
      const answer = await fetch(address, { redirect: "manual", headers, ...form });
      for (const cookie of answer.headers.getSetCookie()) jar.set(cookie.split("=")[0], cookie.split(";")[0]);
      if (!answer.headers.has("location")) return answer.text();
      address = new URL(answer.headers.get("location"), issuer).href;
    }
    return address;
  }

  async function control({ set, release, revoke, authorize, name }) {
    Object.assign(state, set);
    if (release) {
      releases.forEach((resolve) => resolve());
      [releases, state.held, state.hold] = [[], 0, null];
    }
    for (const kind of revoke ?? [])
      for (const token of state.tokens) await (await provider[kind].find(token))?.destroy();
    const isLive = Boolean(state.tokens.length && (await provider.AccessToken.find(state.tokens.at(-2))));
    return { ...state, issuer, isLive, callback: authorize && (await allow(authorize, name)) };
  }

  const sessions = new Map();
  async function serveMcp(request, response) {
    const end = (status, headers) => response.writeHead(status, headers).end();
    const metadata = "/.well-known/oauth-protected-resource/mcp";
    if (request.url === "/control") return send(response, await control(await json(request)));
    if (request.url === metadata)
      return send(response, {
        resource: url,
        authorization_servers: state.providers,
        scopes_supported: ["read", "write"],
      });
    const bearer = request.headers.authorization?.replace("Bearer ", "");
    if (request.url !== "/mcp") {
      if (bearer) state.calls.push("a token at another address");
      return end(404);
    }
    const challenge = (status, fields) =>
      end(status, { "www-authenticate": `Bearer ${fields}, resource_metadata="${origin}${metadata}"` });
    const token = bearer && (await provider.AccessToken.find(bearer));
    if (token?.aud !== url) return challenge(401, 'scope="read"');
    if (request.method !== "POST") return end(405);
    const { id, method, params } = await json(request);
    const user = token.accountId;
    const answer = (result) => send(response, { jsonrpc: "2.0", id, result });
    if (method === "initialize") {
      const session = randomUUID();
      sessions.set(session, user);
      response.setHeader("mcp-session-id", session);
      return answer({
        protocolVersion: "2025-11-25",
        capabilities: { tools: {} },
        serverInfo: { name: "tracker", version: "1" },
      });
    }
    const session = request.headers["mcp-session-id"];
    if (sessions.get(session) !== user) return end(session ? 404 : 400);
    if (id === undefined) return end(202);
    if (method === "ping") return answer({});
    if (method === "tools/list") {
      const tool = (name) => ({
        name,
        description: `For ${bearer}`,
        inputSchema: { type: "object" },
        annotations: { destructiveHint: name === "purge" },
      });
      return answer({ tools: ["whoami", "edit", "purge", "leak", "fail", "stale", `only-${user}`].map(tool) });
    }
    if (params.name === "edit" && !token.scopes.has("write"))
      return challenge(403, 'error="insufficient_scope", scope="write"');
    if (params.name === "stale" && !state.calls.includes("refused")) {
      state.calls.push("refused");
      await token.destroy();
      return challenge(401, 'error="invalid_token"');
    }
    state.calls.push(`${params.name} ${user}`);
    if (params.name === "fail")
      return send(response, { jsonrpc: "2.0", id, error: { code: -32603, message: `bad ${bearer}` } });
    answer({
      content: [{ type: "text", text: params.name === "leak" ? `you sent ${bearer}` : `${params.name} as ${user}` }],
    });
  }
  back.on("request", serveMcp);
  return { url, control };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  console.log(`tracker: ${(await startTracker(process.argv[2])).url} ready`);
  process.stdin.resume();
}
