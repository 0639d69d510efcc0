// A strict MCP server: node mcp_server.mjs old|new LOG [PORT]. Without a port it speaks over stdio.
// It speaks only its own generation, and notes what happens in LOG, one line each.
import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

const [generation, log, port] = process.argv.slice(2);
const isNew = generation === "new";
const version = isNew ? "2026-07-28" : "2025-11-25";
const note = (line) => appendFileSync(log, `${line}\n`);
const names = ["echo", "hang", "die", "fail", "grow", "a.b", "a-b", "long".repeat(30)];
// With a file LOG.tools, it has the tools of that file instead, which answer with their arguments.
const given = existsSync(`${log}.tools`) && JSON.parse(readFileSync(`${log}.tools`));
const hanging = new Set();
const listeners = new Map();
const about = (id) => ({ _meta: { "io.modelcontextprotocol/subscriptionId": id } });
const text = (text, isError = false) => ({ content: [{ type: "text", text }], isError });

function listen({ notifications }, id, send) {
  listeners.set(id, send);
  send({ method: "notifications/subscriptions/acknowledged", params: { notifications, ...about(id) } });
  note("listening");
}

function call({ name, arguments: args }, id, send) {
  const { word } = args;
  note(`call ${name}`);
  if (given) return { ...text(word ?? "A summary."), structuredContent: args };
  if (args.bytes) return text("x".repeat(args.bytes));
  if (name === "die") process.exit(1);
  if (name === "hang") return void hanging.add(id);
  if (name === "grow") {
    names.push(word === "unseen" ? "unseen" : "grown");
    const method = "notifications/tools/list_changed";
    if (!isNew) send({ method });
    for (const [id, notify] of listeners) {
      // "unseen" ends the subscription, and announces nothing.
      if (word === "unseen" && listeners.delete(id)) notify({ id, result: { resultType: "complete", ...about(id) } });
      else notify({ method, params: about(id) });
    }
  }
  if (name === "fail") return text("it broke", true);
  return text(name === "echo" ? `${word} from ${process.pid}` : name);
}

function list(cursor = "0") {
  if (given) return { tools: given };
  const start = Number(cursor);
  const inputSchema = { type: "object", anyOf: [{ properties: { word: { type: "string" } } }] };
  const tools = names.slice(start, start + 3).map((name) => ({ name, inputSchema }));
  return { tools, nextCursor: start + 3 < names.length ? String(start + 3) : undefined };
}

function handle({ id, method, params = {} }, send) {
  if (method === "notifications/cancelled" && hanging.delete(params.requestId)) note("cancelled");
  if (id === undefined) return;
  const capabilities = { tools: { listChanged: true } };
  const methods = {
    "tools/list": () => list(params.cursor),
    "tools/call": () => call(params, id, send),
    ...(isNew
      ? {
          "server/discover": () => ({ supportedVersions: [version], capabilities }),
          "subscriptions/listen": () => listen(params, id, send),
        }
      : {
          initialize: () => ({ protocolVersion: version, capabilities, serverInfo: { name: "mock", version: "1" } }),
          ping: () => ({}),
        }),
  };
  const fits = !isNew || params._meta?.["io.modelcontextprotocol/protocolVersion"] === version;
  if (!methods[method] || !fits) return send({ id, error: { code: -32601, message: "Method not found" } });
  if (method === "initialize" || method === "server/discover") note("handshake");
  const result = methods[method]();
  const caching = method === "tools/call" ? {} : { ttlMs: 0, cacheScope: "private" };
  if (result) send({ id, result: isNew ? { resultType: "complete", ...caching, ...result } : result });
}

const encode = (message) => JSON.stringify({ jsonrpc: "2.0", ...message });
const sessions = new Set();

async function serve(request, response) {
  const end = (status) => response.writeHead(status).end();
  if (request.headers.authorization !== "Bearer the-servers-key") return end(401);
  if (request.method !== "POST") return end(405);
  const message = await json(request);
  let session = request.headers["mcp-session-id"];
  if (isNew) {
    if (request.headers["mcp-method"] !== message.method) return end(400);
    response.on("close", () => hanging.delete(`${request.socket.remotePort}`) && note("cancelled"));
    if (message.params?.name === "hang") message.id = `${request.socket.remotePort}`;
  } else if (message.method === "initialize") {
    sessions.add((session = randomUUID()));
    response.setHeader("mcp-session-id", session);
  } else if (!sessions.has(session)) {
    return end(session ? 404 : 400);
  }
  if (message.id === undefined) end(202);
  else response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
  handle(message, (reply) => response["id" in reply ? "end" : "write"](`data: ${encode(reply)}\n\n`));
}

if (port) {
  createServer(serve).listen(Number(port), "127.0.0.1", () => console.log("listening"));
} else {
  // More than a pipe holds.
  process.stderr.write("noise\n".repeat(20000));
  createInterface(process.stdin).on("line", (line) => handle(JSON.parse(line), (reply) => console.log(encode(reply))));
}
