// The shapes that the page reads from the gateway, and small readers of them.

/** @import {Methods, SessionInfo} from "../../../../tests/browser/methods.js" */

/** @typedef {keyof Methods} Method */
/** @template {Method} M @typedef {Methods[M]["params"]} Params */
/** @template {Method} M @typedef {Methods[M]["result"]} Result */

/**
 * @typedef {{type: "text", text: string}} TextBlock
 * @typedef {{type: "toolCall", id: string, name: string, arguments: unknown}} ToolCall
 * @typedef {{artifactId: string, kind: string, label: string | null, mimeType: string}} HandedFile
 * @typedef {{type: "attachment", attachment: HandedFile}} FileBlock
 * @typedef {{id: string, kind: string, contentType: string, fileName: string | null}} Media
 * @typedef {{input: number, output: number, cacheRead: number, cacheWrite: number}} Usage
 *
 * @typedef {object} ErrorShape
 * @property {string} code
 * @property {string} message
 * @property {number} [retryAfterMs]
 * @property {{code?: string, reason?: string, limit?: string, signInUrl?: string}} [details]
 *
 * @typedef {object} Meta
 * @property {string} id
 * @property {number} seq
 * @property {string} [kind]
 * @property {string} [runId]
 * @property {string} [injectedBy]
 * @property {string} [senderId]
 * @property {string} [senderName]
 * @property {boolean} [truncated]
 * @property {string} [replyToId]
 * @property {{text: string, senderLabel: string}} [replyToPreview]
 * @property {Media[]} [media]
 *
 * @typedef {object} Message
 * @property {string} role
 * @property {string | (TextBlock | FileBlock | ToolCall)[]} content
 * @property {number} timestamp
 * @property {Meta} __openclaw
 * @property {string} [idempotencyKey]
 * @property {string} [model]
 * @property {string} [stopReason]
 * @property {string} [errorMessage]
 * @property {Usage} [usage]
 * @property {string} [toolCallId]
 * @property {string} [toolName]
 * @property {boolean} [isError]
 * @property {string} [html] Added by the page, from `markdown.render`.
 *
 * @typedef {Partial<SessionInfo> & {key: string}} Session Only its key is known until it is loaded.
 * @typedef {Extract<Result<"chat.history">, {hasMore: boolean}>} HistoryPage
 * @typedef {Extract<Result<"chat.history">, {sessionInfo: object}>} HistoryPageOrDelta
 * @typedef {HistoryPage["pendingInputs"]["items"][number]} PendingInput
 * @typedef {NonNullable<HistoryPage["backgroundRuns"]>[number]} BackgroundRun
 * @typedef {Result<"agents.list">["agents"][number]} Agent
 * @typedef {Result<"models.list">["models"][number]} Model
 * @typedef {Result<"commands.list">["commands"][number]} Command
 * @typedef {Result<"identity.get">} Identity
 * @typedef {"read" | "write" | "admin"} Scope
 *
 * @typedef {object} Hello
 * @property {{method: string, scopes: string[]}} auth
 * @property {{sessionDefaults: {defaultAgentId: string, mainKey: string, mainSessionKey: string}}} snapshot
 * @property {{maxPayload: number, tickIntervalMs: number, attachments: {maxBytes: number, maxImageBytes: number}}} policy
 */

const CUT_MARK = "\n...(truncated)...";
// eslint-disable-next-line no-control-regex
const TERMINAL_CODES = /\x1b(\[[0-?]*[ -/]*[@-~]?|\][^\x07\x1b\n]*(\x07|\x1b\\)?|[ -/]*[0-~]?)|[\x07\x08]/g;

/** @param {Message} message */
export function textOf({ content, __openclaw: meta }) {
  const text =
    typeof content === "string" ? content : content.map((block) => (block.type === "text" ? block.text : "")).join("");
  return meta.truncated && text.endsWith(CUT_MARK) ? text.slice(0, -CUT_MARK.length) : text;
}

/** @param {Message} message */
export function callsOf({ content }) {
  return typeof content === "string" ? [] : content.filter((block) => block.type === "toolCall");
}

/**
 * The files that a reply hands to the user.
 * @param {Message} message
 * @returns {Media[]}
 */
export function handedFilesOf({ content }) {
  const blocks = typeof content === "string" ? [] : content.filter((block) => block.type === "attachment");
  return blocks.map(({ attachment: { artifactId, kind, mimeType, label } }) => ({
    id: artifactId,
    kind,
    contentType: mimeType,
    fileName: label,
  }));
}

/** For where a reply's files cannot be shown, since it may have no text besides them. @param {Message} message */
export function textWithFileNames(message) {
  const names = handedFilesOf(message).map(({ fileName }) => `Attached: ${fileName ?? "a file"}`);
  return [textOf(message), ...names].filter(Boolean).join("\n");
}

/** A tool's result, as a terminal would leave it. @param {Message} message */
export function outputOf(message) {
  return withoutTerminalCodes(textOf(message));
}

/** Of a line that was written over, as a progress bar is, the last state stays. @param {string} text */
export function withoutTerminalCodes(text) {
  const lines = text.replace(TERMINAL_CODES, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

/** The run that a tool's result says it has started. @param {Message} result */
export function backgroundRunOf(result) {
  if (result.toolName !== "exec") return undefined;
  return /^\{"runId":"(bg-[\da-f-]+)","status":"running"\}$/.exec(textOf(result))?.[1];
}

/** Whether a tool's result says that its call was not approved. @param {Message} result */
export function wasDenied(result) {
  return result.isError === true && /^(Exec|Call) denied \(gateway id=/.test(textOf(result));
}

/** The same for one user in one tenant, and for nobody else. @param {Identity} identity */
export function userKey({ tenant, id }) {
  return JSON.stringify([tenant, id]);
}

/** `crypto.randomUUID` is missing on a plain-HTTP address other than localhost. */
export function newId() {
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Whether a client made the key up, so that it means nothing to a user. @param {string} key */
export function isMadeUp(key) {
  return /^agent:[^:]+:[\da-f-]{32,}$/.test(key);
}
