// Asks the gateway to render Markdown. The page has no parser of its own.

/** @import {Message} from "./protocol.js" */
import { connection, RequestError } from "./connection.js";
import { textOf } from "./protocol.js";

/** A batch stays within the limits of `markdown.render`, even at three bytes a character. */
const BATCH_TEXTS = 200;
const BATCH_CHARS = 340_000;

/**
 * Gives each reply its `html`. One that the gateway finds too long stays plain text.
 * @param {Message[]} messages
 */
export async function addHtml(messages) {
  /** @type {Message[][]} */
  const batches = [];
  let chars = Infinity;
  for (const message of messages.filter(({ role }) => role === "assistant")) {
    const { length } = textOf(message);
    if (chars + length > BATCH_CHARS || batches.at(-1)?.length === BATCH_TEXTS) {
      batches.push([]);
      chars = 0;
    }
    batches.at(-1)?.push(message);
    chars += length;
  }
  await Promise.all(batches.map(renderBatch));
}

/** @param {Message[]} batch */
async function renderBatch(batch) {
  try {
    const { rendered } = await connection.request("markdown.render", { texts: batch.map(textOf) });
    batch.forEach((message, index) => (message.html = rendered[index]?.html));
  } catch (error) {
    if (!(error instanceof RequestError) || error.isRetryable) throw error;
  }
}

/** The `tail` of the result may yet change. @param {string} text */
export async function renderStreaming(text) {
  const { rendered } = await connection.request("markdown.render", { texts: [text], streaming: true });
  return rendered[0];
}
