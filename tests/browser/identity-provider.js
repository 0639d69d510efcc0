// A real OpenID Connect provider, whose users and whose faults a test sets.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

/** It has characters that Basic credentials must escape. */
export const CLIENT = { clientId: "claw", clientSecret: "a+b/c:d%e~f=" };
const DAY_S = 24 * 60 * 60;
const KEY = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const LOGIN_PAGE = '<!doctype html><form method="post"><input name="user" aria-label="User"><button>Continue</button>';

/**
 * Refresh tokens rotate, and using one twice ends the sign-in.
 * @param {string} redirectUri
 * @param {object} [options] `authMethod` is the client's only one. The rest is oidc-provider's configuration.
 */
export async function startProvider(redirectUri, { authMethod = "client_secret_basic", ...options } = {}) {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const state = {
    issuer: `http://127.0.0.1:${server.address().port}`,
    /** The groups of each user. A user who is taken out is refused a refresh. */
    users: new Map(),
    /** How long the access tokens last that are issued from now on. */
    tokenSeconds: 3600,
    isDown: false,
    /** The requests that came while it was down. */
    unanswered: 0,
    /** The parameters of each authorization request. */
    authorizations: [],
    /** Each answer of the token endpoint, as `{grant, ...body}`. */
    answers: [],
  };
  const provider = new Provider(state.issuer, {
    clients: [
      {
        client_id: CLIENT.clientId,
        client_secret: authMethod === "none" ? undefined : CLIENT.clientSecret,
        token_endpoint_auth_method: authMethod,
        redirect_uris: [redirectUri],
        grant_types: ["authorization_code", "refresh_token"],
      },
    ],
    clientAuthMethods: [authMethod],
    jwks: { keys: [KEY] },
    cookies: { keys: ["for tests only"] },
    claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
    conformIdTokenClaims: false,
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    issueRefreshToken: () => true,
    expiresWithSession: () => false,
    rotateRefreshToken: true,
    ttl: {
      AccessToken: () => state.tokenSeconds,
      ...Object.fromEntries(["Grant", "IdToken", "Interaction", "RefreshToken", "Session"].map((it) => [it, DAY_S])),
    },
    findAccount(_, name) {
      const claims = { sub: name, name, email: `${name}@example.com`, email_verified: true };
      if (!state.users.has(name)) return undefined;
      return { accountId: name, claims: () => ({ ...claims, groups: state.users.get(name) }) };
    },
    ...options,
  });
  provider.use(async (context, next) => {
    if (context.path === "/auth") state.authorizations.push({ ...context.query });
    await next();
    if (context.path === "/token") state.answers.push({ grant: context.oidc.params?.grant_type, ...context.body });
  });
  const serve = provider.callback();
  server.on("request", (request, response) => {
    if (state.isDown) {
      state.unanswered++;
      response.writeHead(503).end();
    } else if (request.url.startsWith("/interaction/")) interact(provider, request, response);
    else serve(request, response);
  });
  return state;
}

/** Asks for a name and no password, and consents to everything. The name `nobody` is turned away. */
async function interact(provider, request, response) {
  const { params, session } = await provider.interactionDetails(request, response);
  const accountId = session?.accountId ?? new URLSearchParams(await text(request)).get("user");
  if (!accountId) return response.writeHead(200, { "content-type": "text/html" }).end(LOGIN_PAGE);
  if (accountId === "nobody")
    return provider.interactionFinished(request, response, { error: "access_denied", error_description: "<b>No</b>" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, {
    login: { accountId },
    consent: { grantId: await grant.save() },
  });
}
