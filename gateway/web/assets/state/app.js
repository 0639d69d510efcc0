// Which session is open, and what the gateway is set up with.

/** @import {Agent, Command, Model, Session} from "./protocol.js" */
import { connection } from "./connection.js";
import { Conversation } from "./conversation.js";
import { draftOf } from "./drafts.js";
import { outbox } from "./outbox.js";
import { isMadeUp } from "./protocol.js";
import { Signal } from "./signals.js";

class App {
  /** Until the gateway has said what its main session is, this one is never followed. */
  conversation = new Conversation("", () => {});
  /** @type {Agent[]} */
  agents = [];
  /** @type {Model[]} */
  models = [];
  /** @type {Command[]} */
  commands = [];
  /** Anything here, in the conversation or in the connection. @type {Signal} */
  changed = new Signal();
  /** Another session was opened. @type {Signal} */
  opened = new Signal();
  /** A message is to be shown, at the first of the phrases that it has. @type {Signal<{messageId: string, phrases: string[]}>} */
  sought = new Signal();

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

  /** As `provider/id`. Until the session is stored, its draft holds the choice. */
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
    const key = canonical(address.get("session")?.trim().toLowerCase() || "main");
    const messageId = address.get("message");
    if (key !== this.key) {
      if (this.key) this.conversation.close();
      this.conversation = new Conversation(key, () => this.changed.emit());
      this.conversation.follow();
      this.opened.emit();
    }
    if (messageId) {
      // A reload is not to go back there.
      history.replaceState(null, "", linkTo(key));
      this.seek(messageId, []);
    }
    this.changed.emit();
  }

  /**
   * @param {string} messageId
   * @param {string[]} phrases
   */
  seek(messageId, phrases) {
    this.conversation.load({ messageId });
    this.sought.emit({ messageId, phrases });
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
    const methods = ["agents.list", "models.list", "commands.list", "sessions.subscribe"];
    const [{ agents }, { models }, { commands }] = await Promise.all(
      methods.map((method) => connection.request(method)),
    );
    Object.assign(this, { agents, models, commands });
    // A change between reading history and subscribing would have gone unheard.
    this.conversation.sync();
    this.changed.emit();
  }
}

export const app = new App();

connection.events.on(({ event, payload }) => {
  if (payload?.sessionKey === app.key) app.conversation.hear(event, payload);
});
connection.changed.on(() => app.changed.emit());
outbox.changed.on(() => app.changed.emit());
outbox.accepted.on(({ key }) => key === app.key && app.conversation.sync());

function defaults() {
  return connection.hello?.snapshot.sessionDefaults;
}

/** The key under which events name a session. @param {string} key */
function canonical(key) {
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
  const place = messageId ? `&message=${encodeURIComponent(messageId)}` : "";
  return `#session=${encodeURIComponent(key).replaceAll("%3A", ":")}${place}`;
}

/** @param {Session & {label?: string}} session */
export function titleOf({ key, label, displayName }) {
  if (key === mainKeyOf(app.agentId)) return label ?? "Main";
  return displayName ?? (isMadeUp(key) ? "New session" : key.replace(/^agent:[^:]+:/, ""));
}
