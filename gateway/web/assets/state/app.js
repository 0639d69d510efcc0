// The open session, and the gateway's agents, models and commands.

/** @import {Agent, Command, Model, Session} from "./protocol.js" */
import { connection } from "./connection.js";
import { Conversation } from "./conversation.js";
import { draftOf } from "./drafts.js";
import { outbox } from "./outbox.js";
import { isMadeUp } from "./protocol.js";
import { Signal } from "./signals.js";

class App {
  /** A placeholder until the gateway has named its main session. */
  conversation = new Conversation("", () => {});
  /** @type {Agent[]} */
  agents = [];
  /** @type {Model[]} */
  models = [];
  /** @type {Command[]} */
  commands = [];
  /** Something changed in the app, the conversation or the connection. @type {Signal} */
  changed = new Signal();
  /** Another session was opened. @type {Signal} */
  opened = new Signal();
  /** A new connection gets the events of all sessions from now on. @type {Signal} */
  resumed = new Signal();
  /**
   * Asks the transcript to scroll to a message, at the first of `phrases` that it contains.
   * @type {Signal<{messageId: string, phrases: string[]}>}
   */
  jumpRequested = new Signal();

  get key() {
    return this.conversation.key;
  }

  get agentId() {
    return /^agent:([^:]+):/.exec(this.key)?.[1] ?? defaults()?.defaultAgentId ?? "";
  }

  get agent() {
    return this.agents.find(({ id }) => id === this.agentId);
  }

  get agentName() {
    return this.agent?.name ?? "Assistant";
  }

  /** The model as `provider/id`. Until the session is stored, its draft holds the choice. */
  get modelReference() {
    const { info } = this.conversation;
    if (info.model) return `${info.modelProvider}/${info.model}`;
    return draftOf(this.key).model ?? outbox.of(this.key).at(-1)?.model ?? this.agent?.model.primary ?? "";
  }

  get model() {
    const reference = this.modelReference;
    return this.models.find(({ provider, id }) => `${provider}/${id}` === reference);
  }

  /** @param {string} key */
  open(key) {
    if (key === this.key) return;
    history.pushState(null, "", linkTo(key));
    this.openFromAddress();
  }

  openFromAddress() {
    if (!connection.hello) return;
    const address = new URLSearchParams(location.hash.slice(1));
    const key = fullKey(address.get("session")?.trim().toLowerCase() || "main");
    const messageId = address.get("message");
    if (key !== this.key) {
      if (this.key) this.conversation.close();
      this.conversation = new Conversation(key, () => this.changed.emit());
      this.conversation.follow();
      this.opened.emit();
    }
    if (messageId) {
      // The message's id is removed from the address, so that a reload does not jump to it again.
      history.replaceState(null, "", linkTo(key));
      this.jumpTo(messageId, []);
    }
    this.changed.emit();
  }

  /**
   * @param {string} messageId
   * @param {string[]} phrases
   */
  jumpTo(messageId, phrases) {
    this.conversation.load({ messageId });
    this.jumpRequested.emit({ messageId, phrases });
  }

  /** Call it on each new connection. */
  async resume() {
    if (this.key) {
      this.conversation.follow();
    } else {
      outbox.restore();
      this.openFromAddress();
    }
    outbox.flush();
    const [{ agents }, { models }, { commands }] = await Promise.all([
      connection.request("agents.list", {}),
      connection.request("models.list", {}),
      connection.request("commands.list", {}),
      connection.request("sessions.subscribe", {}),
    ]);
    Object.assign(this, { agents, models, commands });
    // History is read again, because a change before `sessions.subscribe` sent this page no event.
    this.conversation.sync();
    this.resumed.emit();
    this.changed.emit();
  }
}

export const app = new App();

connection.events.on(({ event, payload }) => {
  if (payload?.sessionKey === app.key) app.conversation.onEvent(event, payload);
});
connection.changed.on(() => app.changed.emit());
outbox.changed.on(() => app.changed.emit());
outbox.accepted.on(({ key }) => key === app.key && app.conversation.sync());

function defaults() {
  return connection.hello?.snapshot.sessionDefaults;
}

/** The full form of a session key, as events give it. @param {string} key */
function fullKey(key) {
  if (key === "global") return key;
  const [, agentId = defaults()?.defaultAgentId ?? "", name = key] = /^agent:([^:]+):(.+)$/.exec(key) ?? [];
  return name === "main" ? mainKeyOf(agentId) : `agent:${agentId}:${name}`;
}

/** @param {string} agentId */
export function mainKeyOf(agentId) {
  return `agent:${agentId}:${defaults()?.mainKey}`;
}

/**
 * @param {string} key
 * @param {string} [messageId]
 */
export function linkTo(key, messageId) {
  const message = messageId ? `&message=${encodeURIComponent(messageId)}` : "";
  return `#session=${encodeURIComponent(key).replaceAll("%3A", ":")}${message}`;
}

/** @param {Session & {label?: string}} session */
export function titleOf({ key, label, displayName }) {
  if (key === mainKeyOf(app.agentId)) return label ?? "Main";
  return displayName ?? (isMadeUp(key) ? "New session" : key.replace(/^agent:[^:]+:/, ""));
}
