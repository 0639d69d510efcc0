// The WebSocket: handshake, requests, events, and reconnection with back-off.

/** @import {ErrorShape, Hello, Identity, Message, Scope, Session} from "./protocol.js" */
import { userKey } from "./protocol.js";
import { explainRefusal } from "./refusals.js";
import { Signal } from "./signals.js";

/** @type {Scope[]} */
const SCOPES = ["read", "write", "admin"];
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 10_000;
const ANSWER_PATIENCE_MS = 15_000;

export class RequestError extends Error {
  /**
   * @param {ErrorShape} error
   * @param {{runId?: string}} [payload]
   */
  constructor(error, payload) {
    super(explainRefusal(error));
    this.isPassing = error.code === "UNAVAILABLE";
    this.retryAfterMs = error.retryAfterMs ?? 0;
    this.detail = error.details?.code ?? "";
    this.payload = payload;
  }
}

const offline = () => new RequestError({ message: "The gateway cannot be reached.", code: "UNAVAILABLE" });

class Connection {
  online = false;
  /** The login proxy no longer vouches for the user, and only loading the page again can change that. */
  loginExpired = false;
  /** The latest greeting, which is kept while offline. @type {Hello | undefined} */
  hello;
  /** Who the page is for. It is set once: another user needs a fresh page. @type {Identity | undefined} */
  identity;
  /** The gateway has let a user in. If it is not the page's, the connection ends. @type {Signal<Identity>} */
  admitted = new Signal();
  /** Going online or offline. @type {Signal} */
  changed = new Signal();
  /** The gateway will not let this client in, and no retry follows. @type {Signal<RequestError>} */
  refused = new Signal();
  /** @type {Signal<{event: string, payload: any}>} */
  events = new Signal();

  /** @type {WebSocket | undefined} */
  #socket;
  #secret = "";
  #wanted = false;
  #failures = 0;
  #lastId = 0;
  /** While there is a socket, it gives up on silence. Otherwise it tries again. */
  #timer = 0;
  /** @type {Map<string, {resolve: (payload: any) => void, reject: (error: Error) => void}>} */
  #waiting = new Map();

  /** @param {string} secret Empty where a proxy vouches for the user. */
  start(secret) {
    this.#drop();
    this.#secret = secret;
    this.#wanted = true;
    this.#open();
  }

  stop() {
    this.#wanted = false;
    this.#drop();
  }

  /** Reconnects at once, or makes sure that a socket that seems open still is. */
  check() {
    if (this.online) {
      this.#expectFrameWithin(ANSWER_PATIENCE_MS);
      this.request("health").catch(() => {});
    } else if (this.#wanted && !this.#socket) {
      this.#open();
    }
  }

  /** @param {Scope} scope */
  allows(scope) {
    const enough = SCOPES.slice(SCOPES.indexOf(scope));
    return enough.some((name) => this.hello?.auth.scopes.includes(`operator.${name}`));
  }

  /** What an HTTP request needs to be let in. @returns {Record<string, string>} */
  get headers() {
    // A header takes bytes, and a password may have any character.
    const bytes = String.fromCharCode(...new TextEncoder().encode(this.#secret));
    return bytes ? { authorization: `Bearer ${bytes}` } : {};
  }

  /** A message names its author only in a tenant that several users share. @param {Message} message */
  wrote({ __openclaw: { senderId } }) {
    return !senderId || senderId === this.identity?.id;
  }

  /** Whether the user may reset, delete, archive, rewind or compact it. @param {Session} session */
  mayManage({ sessionId, createdBy }) {
    const { owns, id } = this.identity ?? {};
    const isOwner = owns === "all" || (owns === "created" && (!sessionId || createdBy === id));
    return this.allows(isOwner ? "write" : "admin");
  }

  /**
   * @param {string} method
   * @param {object} params
   * @returns {Promise<any>}
   */
  request(method, params = {}) {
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
    // The gateway would close the socket, and the message would be sent again without end.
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
    this.#expectFrameWithin(ANSWER_PATIENCE_MS);
  }

  /** A socket that fails does not say why, but a request for the page does. */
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
      this.#greet();
    } else {
      this.events.emit(frame);
    }
  }

  async #greet() {
    const socket = this.#socket;
    let hello;
    try {
      hello = await this.#send("connect", {
        minProtocol: 4,
        maxProtocol: 4,
        client: { id: "webchat", mode: "webchat", platform: "web", version: "1" },
        role: "operator",
        scopes: SCOPES.map((scope) => `operator.${scope}`),
        caps: ["session-scoped-events", "delta-only"],
        auth: this.#secret ? { token: this.#secret } : undefined,
      });
    } catch (error) {
      if (socket !== this.#socket || !(error instanceof RequestError) || error.isPassing) return;
      this.stop();
      this.loginExpired = !this.#secret && this.identity !== undefined;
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
    this.admitted.emit(identity);
    if (isAnother) return;
    [this.online, this.loginExpired] = [true, false];
    this.#failures = 0;
    this.changed.emit();
  }

  /** @param {number} milliseconds */
  #expectFrameWithin(milliseconds) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#retryLater(), milliseconds);
  }

  #retryLater() {
    this.#drop();
    const pause = Math.min(FIRST_PAUSE_MS * 2 ** this.#failures++, LONGEST_PAUSE_MS);
    // Spread out, since all the clients of a dead pod come back together.
    this.#timer = setTimeout(() => this.#open(), pause * (0.5 + Math.random() / 2));
    this.changed.emit();
  }

  #drop() {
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
