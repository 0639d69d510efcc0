// The WebSocket: handshake, requests, events, and reconnection with back-off.

/** @import {ErrorShape, Hello, Identity, Message, Method, Params, Result, Scope, Session} from "./protocol.js" */
import { userKey } from "./protocol.js";
import { explainRefusal } from "./refusals.js";
import { Signal } from "./signals.js";

/** @type {Scope[]} */
const SCOPES = ["read", "write", "admin"];
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 10_000;
const ANSWER_TIMEOUT_MS = 15_000;

export class RequestError extends Error {
  /**
   * @param {ErrorShape} error
   * @param {{runId?: string}} [payload]
   */
  constructor(error, payload) {
    super(explainRefusal(error));
    this.isRetryable = error.code === "UNAVAILABLE";
    this.retryAfterMs = error.retryAfterMs ?? 0;
    this.detail = error.details?.code ?? "";
    this.reason = error.details?.reason;
    this.limit = error.details?.limit;
    this.payload = payload;
  }
}

const offline = () => new RequestError({ message: "The gateway cannot be reached.", code: "UNAVAILABLE" });

class Connection {
  online = false;
  /** The user's login at the proxy has expired. Only reloading the page can renew it. */
  loginExpired = false;
  /** The gateway has refused the last attempt, because the pod or the tenant has too many connections. */
  isFull = false;
  /** The latest `hello-ok`, which is kept while offline. @type {Hello | undefined} */
  hello;
  /** The signed-in user. It never changes: for another user, the page is reloaded. @type {Identity | undefined} */
  identity;
  /**
   * The gateway has authenticated a user. If that is not `identity`, the connection is closed.
   * @type {Signal<Identity>}
   */
  authenticated = new Signal();
  /** The page went online or offline. @type {Signal} */
  changed = new Signal();
  /** The gateway refused the handshake, and the page will not try again. @type {Signal<RequestError>} */
  refused = new Signal();
  /** @type {Signal<{event: string, payload: any}>} */
  events = new Signal();

  /** @type {WebSocket | undefined} */
  #socket;
  #secret = "";
  #shouldConnect = false;
  #failures = 0;
  #lastId = 0;
  /** While there is a socket, this timer closes it if it stays silent. Otherwise it starts the next attempt. */
  #timer = 0;
  /** @type {Map<string, {resolve: (payload: any) => void, reject: (error: Error) => void}>} */
  #waiting = new Map();

  /** @param {string} secret Empty if a proxy authenticates the user. */
  start(secret) {
    this.#disconnect();
    this.#secret = secret;
    this.#shouldConnect = true;
    this.#open();
  }

  stop() {
    this.#shouldConnect = false;
    this.#disconnect();
  }

  /** If offline, reconnects at once. If online, checks that the gateway still answers. */
  check() {
    if (this.online) {
      this.#expectFrameWithin(ANSWER_TIMEOUT_MS);
      this.request("health", {}).catch(() => {});
    } else if (this.#shouldConnect && !this.#socket) {
      this.#open();
    }
  }

  /** @param {Scope} scope */
  allows(scope) {
    const enough = SCOPES.slice(SCOPES.indexOf(scope));
    return enough.some((name) => this.hello?.auth.scopes.includes(`operator.${name}`));
  }

  /** The headers that authenticate an HTTP request. @returns {Record<string, string>} */
  get headers() {
    // The secret is encoded as UTF-8, because a header holds bytes and a password may have any character.
    const bytes = String.fromCharCode(...new TextEncoder().encode(this.#secret));
    return bytes ? { authorization: `Bearer ${bytes}` } : {};
  }

  /**
   * A message without an author counts as the user's own, since only shared tenants name authors.
   * @param {Message} message
   */
  isOwnMessage({ __openclaw: { senderId } }) {
    return !senderId || senderId === this.identity?.id;
  }

  /** Whether the user may reset, delete, archive, rewind or compact the session. @param {Session} session */
  mayManage({ sessionId, createdBy }) {
    const { owns, id } = this.identity ?? {};
    const isOwner = owns === "all" || (owns === "created" && (!sessionId || createdBy === id));
    return this.allows(isOwner ? "write" : "admin");
  }

  /**
   * @template {Method} M
   * @param {M} method
   * @param {Params<M>} params
   * @returns {Promise<Result<M>>}
   */
  request(method, params) {
    return this.online ? this.#send(method, params) : Promise.reject(offline());
  }

  /**
   * @param {string} method
   * @param {object} params
   * @returns {Promise<any>}
   */
  #send(method, params) {
    const id = String(++this.#lastId);
    const frame = JSON.stringify({ type: "req", id, method, params });
    // The gateway closes the socket after an oversized frame, and the outbox would then resend it forever.
    if (this.hello && new Blob([frame]).size > this.hello.policy.maxPayload) {
      return Promise.reject(
        new RequestError({ message: "This is too large to send at once.", code: "INVALID_REQUEST" }),
      );
    }
    this.#socket?.send(frame);
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  }

  #open() {
    const url = new URL(location.pathname, location.origin.replace(/^http/, "ws"));
    this.#socket = new WebSocket(url);
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = () => {
      if (!this.online) this.#checkLogin();
      this.#retryLater();
    };
    this.#expectFrameWithin(ANSWER_TIMEOUT_MS);
  }

  /** Detects an expired login with an HTTP request, because the browser does not say why a socket failed. */
  async #checkLogin() {
    const options = /** @type {const} */ ({ method: "HEAD", redirect: "manual", cache: "no-store" });
    const answer = await fetch(location.pathname, options).catch(() => undefined);
    if (!answer || this.online) return;
    this.loginExpired = answer.type === "opaqueredirect" || answer.status === 401 || answer.status === 403;
    this.changed.emit();
  }

  /** @param {any} frame */
  #receive(frame) {
    if (this.online && this.hello) this.#expectFrameWithin(this.hello.policy.tickIntervalMs * 2);
    if (frame.type === "res") {
      const waiter = this.#waiting.get(frame.id);
      this.#waiting.delete(frame.id);
      if (frame.ok) waiter?.resolve(frame.payload);
      else waiter?.reject(new RequestError(frame.error, frame.payload));
    } else if (frame.event === "connect.challenge") {
      this.#handshake();
    } else {
      this.events.emit(frame);
    }
  }

  async #handshake() {
    const socket = this.#socket;
    const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
    let hello;
    try {
      hello = await this.#send("connect", {
        minProtocol: 4,
        maxProtocol: 4,
        client: { id: "webchat", mode: "webchat", platform: "web", version: "1", timeZone },
        role: "operator",
        scopes: SCOPES.map((scope) => `operator.${scope}`),
        caps: ["session-scoped-events", "delta-only"],
        auth: this.#secret ? { token: this.#secret } : undefined,
      });
    } catch (error) {
      if (socket !== this.#socket || !(error instanceof RequestError)) return;
      this.isFull = error.limit === "maxConnections";
      if (error.isRetryable) return;
      this.stop();
      this.loginExpired = !this.#secret && this.identity !== undefined && error.detail !== "AUTH_USER_REFUSED";
      if (this.loginExpired) this.changed.emit();
      else this.refused.emit(error);
      return;
    }
    /** @type {Identity | undefined} */
    const identity = await this.#send("identity.get", {}).catch(() => undefined);
    if (socket !== this.#socket) return;
    if (!identity) return this.#retryLater();
    const isAnother = this.identity && userKey(this.identity) !== userKey(identity);
    if (isAnother) this.stop();
    else [this.hello, this.identity] = [hello, identity];
    this.authenticated.emit(identity);
    if (isAnother) return;
    [this.online, this.loginExpired, this.isFull] = [true, false, false];
    this.#failures = 0;
    this.changed.emit();
  }

  /** @param {number} milliseconds */
  #expectFrameWithin(milliseconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#retryLater(), milliseconds);
  }

  #retryLater() {
    this.#disconnect();
    const pause = Math.min(FIRST_PAUSE_MS * 2 ** this.#failures++, LONGEST_PAUSE_MS);
    // The pause is random, so that the clients of a dead pod do not all reconnect at once.
    this.#timer = setTimeout(() => this.#open(), pause * (0.5 + Math.random() / 2));
    this.changed.emit();
  }

  #disconnect() {
    clearTimeout(this.#timer);
    if (this.#socket) {
      this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
    }
    this.#socket = undefined;
    this.online = false;
    for (const waiter of this.#waiting.values()) waiter.reject(offline());
    this.#waiting.clear();
  }
}

export const connection = new Connection();
