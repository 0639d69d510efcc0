// A client with a token, as a script is.

import { once } from "node:events";

/** `answer` is the response to `connect`, and `closed` gives the code that the socket closes with. */
export async function connectScript(address, token) {
  const socket = new WebSocket(`ws://${address}/`);
  const closed = once(socket, "close").then(([event]) => event.code);
  await once(socket, "message");
  const client = { id: "cli", mode: "cli", platform: "linux", version: "1" };
  const params = { minProtocol: 4, maxProtocol: 4, client, scopes: ["operator.admin"], auth: { token } };
  socket.send(JSON.stringify({ type: "req", id: "1", method: "connect", params }));
  const [{ data }] = await once(socket, "message");
  return { answer: JSON.parse(data), closed, close: () => socket.close() };
}

/** The scopes that the token gets now, or the refusal's message. */
export async function scopesOf(address, token) {
  const { answer, close } = await connectScript(address, token);
  close();
  return answer.ok ? answer.payload.auth.scopes : answer.error.message;
}
