// Uses the gateway through OpenAI's JavaScript SDK. tests/tests/openai_api/sdks.rs gives the pods and the model's cues.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import process from "node:process";

import OpenAI from "openai";

const given = JSON.parse(process.argv[2]);
let turn = 0;

/** A client of each pod in turn. */
const client = (apiKey = given.key) => new OpenAI({ baseURL: given.urls[turn++ % given.urls.length], apiKey });
/** @param {string | object[]} content */
const user = (content) => ({ role: "user", content });
/** @param {object[]} messages */
const create = (messages, body = {}, options = {}) =>
  client().chat.completions.create({ model: "openclaw", messages, ...body }, options);
/** @param {object[]} messages */
const streamed = (messages, body = {}) =>
  client()
    .chat.completions.stream({ model: "openclaw", messages, ...body })
    .finalChatCompletion();

assert.equal((await client().models.list()).data[0].id, "openclaw");
assert.equal((await client().models.retrieve("openclaw/main")).id, "openclaw/main");

const first = await create([user(given.chat)]);
assert.deepEqual([first.choices[0].message.content, first.usage.total_tokens], ["a0", 14]);
const history = [user(given.chat), first.choices[0].message, user("more")];
const second = await streamed(history, { stream_options: { include_usage: true } });
assert.deepEqual([second.choices[0].message.content, second.usage.completion_tokens], ["a1", 3]);
const image = { type: "image_url", image_url: { url: given.image } };
await create([user([{ type: "text", text: given.chat }, image])]);
const keyed = { headers: { "Idempotency-Key": randomUUID() } };
const [one, other] = await Promise.all([1, 2].map(() => create([user(given.chat)], {}, keyed)));
assert.deepEqual(one, other);

for (const stream of [false, true]) {
  /** @param {string} text */
  const forecast = (text) => (JSON.parse(text).city === "Oslo" ? "-3 C" : "unknown");
  const tools = [{ type: "function", function: { ...given.weather[0].function, function: forecast } }];
  const runner = client().chat.completions.runTools({
    model: "openclaw",
    messages: [user(given.tools)],
    tools,
    stream,
  });
  assert.equal(await runner.finalContent(), "cold");
}

const format = { type: "json_schema", json_schema: { name: "place", schema: { type: "object" } } };
const place = await streamed([user(given.json)], { response_format: format });
assert.deepEqual(JSON.parse(place.choices[0].message.content), { city: "Oslo" });

await assert.rejects(client("wrong").models.list(), OpenAI.AuthenticationError);
await assert.rejects(create([user("hi")], { n: 2 }), { status: 400, code: "unsupported_parameter" });
await assert.rejects(create([user(given.failing)]), OpenAI.InternalServerError);
await assert.rejects(streamed([user(given.failing)]), { type: "api_error" });

for await (const chunk of await create([user(given.hanging)], { stream: true })) {
  if (chunk.choices[0].delta.content === "partial") break;
}
