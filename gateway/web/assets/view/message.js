// One message of the transcript: stored, streaming, queued or being sent.

/** @import {Message, PendingInput, Session} from "../state/protocol.js" */
/** @import {Outgoing} from "../state/outbox.js" */
/** @import {Action, Child} from "./dom.js" */
/** @import {StreamingMarkdown} from "./markdown.js" */
import { openCheckpoints } from "../panels/checkpoints.js";
import { openReader, readFullButton } from "../panels/reader.js";
import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { outbox } from "../state/outbox.js";
import { handedFilesOf, textOf, textWithFileNames } from "../state/protocol.js";
import { explainFailure } from "../state/refusals.js";
import { storedAttachment, uploadPreview, uploadProblem } from "./attachments.js";
import { abortAction, copyAction, replyAction, returnToDraftAction } from "./message-actions.js";
import { button, h, iconButton } from "./dom.js";
import { formatCount, formatTime } from "./format.js";
import { messageBody, plainBody } from "./markdown.js";
import { openMenu } from "./menu.js";
import { editAction, regenerateAction, retryAction } from "./resend.js";
import { errorText } from "./toast.js";

/** @type {Record<string, string | undefined>} */
const ENDINGS = {
  aborted: "Stopped",
  error: "Failed",
  length: "Reached the length limit",
  refusal: "Declined by the model",
};

/**
 * @param {string} role
 * @param {{body: Child[], marks?: Child[], actions: Action[], details?: string, colleague?: string}} parts
 */
function article(role, { body, marks = [], actions, details, colleague }) {
  const speaker = colleague ?? { user: "You", assistant: app.agentName }[role] ?? "System";
  const footer = h(
    "footer",
    {},
    ...marks,
    h("span", { class: "actions" }, ...actions.map(iconButton)),
    details && h("span", { class: "details" }, details),
  );
  const element = h(
    "article",
    { class: `message ${role}${colleague ? " colleague" : ""}`, "aria-label": speaker },
    colleague && h("p", { class: "author", dir: "auto" }, colleague),
    h("div", { class: "body" }, ...body),
    footer,
  );
  element.oncontextmenu = (event) => {
    // The browser's own menu is the one wanted for a link, an image or selected text.
    const isNative =
      event.shiftKey ||
      !getSelection()?.isCollapsed ||
      (event.target instanceof Element && event.target.closest("a, img"));
    if (isNative) return;
    event.preventDefault();
    openMenu(actions, event);
  };
  return element;
}

/**
 * @param {string} text
 * @param {boolean} isProblem
 */
function mark(text, isProblem = false) {
  return h("span", { class: isProblem ? "mark mark-problem" : "mark" }, text);
}

/** @param {Message} message */
function colleagueOf(message) {
  return message.role === "user" && !connection.isOwnMessage(message) ? message.__openclaw.senderName : undefined;
}

/**
 * @param {Message} message
 * @param {Message} [question] The user's message that it answers, if that can be sent again.
 */
export function storedMessage(message, question) {
  const hasFailed = message.stopReason === "error";
  const { role, usage, errorMessage, stopReason = "", __openclaw: meta } = message;
  const text = textOf(message);
  const files = handedFilesOf(message);
  const ending = ENDINGS[stopReason];
  const tokens =
    usage && `${formatCount(usage.input + usage.cacheRead + usage.cacheWrite)} in, ${formatCount(usage.output)} out`;
  const element = article(role, {
    body: [
      ...context(message),
      text && text !== errorMessage && messageBody(message),
      files.length > 0 && h("div", { class: "attachments" }, ...files.map(storedAttachment)),
      errorMessage && h("p", { class: "problem" }, errorText(explainFailure(errorMessage, message.timestamp))),
      meta.truncated && readFullButton(message),
    ],
    marks: [
      ending && mark(ending, hasFailed),
      hasFailed && question && button(retryAction(question)),
      meta.injectedBy && mark(`Injected by ${meta.injectedBy}`),
    ],
    actions: [
      copyAction(message),
      replyAction(() => ({ id: meta.id, text: text || textWithFileNames(message) })),
      ...(role === "user" ? [editAction(message)] : []),
      ...(question && !hasFailed ? [regenerateAction(question)] : []),
    ],
    colleague: colleagueOf(message),
    details: [formatTime(message.timestamp), usage && message.model, tokens].filter(Boolean).join(" · "),
  });
  element.classList.toggle("before-tools", stopReason === "toolUse");
  element.dataset.id = meta.id;
  return element;
}

/**
 * The row for a turn that ended without a reply.
 * @param {Session} session
 * @param {Message} [question] The user's message, if it can be sent again.
 */
export function missingReply({ status, lastRunError, updatedAt = Date.now() }, question) {
  const why =
    status === "killed"
      ? mark("Stopped")
      : lastRunError
        ? mark(errorText(explainFailure(lastRunError, updatedAt)), true)
        : mark("The model gave no answer");
  return h("p", { class: "ending" }, why, question && button(retryAction(question)));
}

/** What a message replies to, and its files. @param {Message} message */
function context({ __openclaw: { replyToId, replyToPreview, media } }) {
  return [
    replyToId &&
      replyToPreview &&
      button({ label: replyToPreview.text, icon: "reply", style: "quote", run: () => openReader(replyToId) }),
    media && h("div", { class: "attachments" }, ...media.map(storedAttachment)),
  ];
}

/** @param {StreamingMarkdown} markdown */
export function liveMessage(markdown) {
  const element = article("assistant", {
    body: [markdown.element],
    actions: [replyAction(() => ({ text: markdown.text }))],
  });
  element.ariaBusy = "true";
  return element;
}

/** @param {PendingInput} input */
export function queuedMessage({ runId, message }) {
  const text = textOf(message);
  const element = article("user", {
    body: [...context(message), plainBody(text)],
    marks: [
      mark("Queued"),
      app.conversation.mayStop(runId) && button({ ...abortAction(runId, "Cancel"), style: "quiet" }),
    ],
    colleague: colleagueOf(message),
    actions: [replyAction(() => ({ text }))],
  });
  element.classList.add("waiting");
  return element;
}

/** @param {Outgoing} item */
export function outgoingMessage(item) {
  const { send, uploads, problem, refused } = item;
  const { message } = send;
  const discard = () => {
    outbox.remove(item);
    for (const upload of uploads) upload.discard();
  };
  const state = problem
    ? `${refused ? "Not sent" : "Waiting"}: ${errorText(problem)}`
    : uploads.some(({ id }) => !id) && "Waiting for its files";
  const marks = state
    ? [
        mark(state, refused),
        button(returnToDraftAction(item)),
        button({ label: "Discard", style: "quiet", run: discard }),
      ]
    : [h("span", { class: "sending" }, "Sending…")];
  return article("user", {
    body: [
      uploads.length > 0 && h("div", { class: "attachments" }, ...uploads.map(uploadPreview)),
      ...uploads.map(uploadProblem),
      message && plainBody(message),
    ],
    marks,
    actions: [replyAction(() => ({ text: message }))],
  });
}

/** @param {Message} message */
export function divider({ timestamp, __openclaw: meta }) {
  if (meta.kind !== "compaction")
    return h("div", { class: "divider" }, h("strong", {}, `Session reset · ${formatTime(timestamp)}`));
  return h(
    "div",
    { class: "divider" },
    h("strong", {}, "Compacted history"),
    h(
      "p",
      {},
      "To make room, the model now sees a summary in place of the older messages. You can still read them all.",
    ),
    button({ label: "Open checkpoints", icon: "layers", needs: "read", run: () => openCheckpoints(meta.id) }),
  );
}
