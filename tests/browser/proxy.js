// A login proxy in front of a pod. It names `proxy.user` on each request, and turns all away without one.

import { once } from "node:events";
import { connect, createServer } from "node:net";

export async function startProxy(pod, user) {
  const sockets = new Set();
  const proxy = { user, cut: () => sockets.forEach((socket) => socket.destroy()) };
  const server = createServer((client) => {
    const upstream = connect(pod.split(":")[1], "127.0.0.1");
    for (const socket of [client, upstream]) sockets.add(socket.unref().on("error", () => client.destroy()));
    client.on("data", (bytes) => {
      const text = bytes.toString("latin1");
      const head = /^(GET|HEAD|POST|PUT) .*\r\n/;
      if (proxy.isDeaf) return;
      if (!proxy.user && head.test(text))
        return client.end("HTTP/1.1 302 Found\r\nlocation: http://127.0.0.1:9/login\r\ncontent-length: 0\r\n\r\n");
      upstream.write(text.replace(head, `$&x-user: ${proxy.user}\r\nx-forwarded-for: 192.0.2.1\r\n`), "latin1");
    });
    upstream.pipe(client);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return Object.assign(proxy, { url: `http://127.0.0.1:${server.address().port}/` });
}

export const BEHIND_PROXY = {
  trustedProxies: ["127.0.0.1"],
  auth: { mode: "trusted-proxy", trustedProxy: { userHeader: "x-user", allowLoopback: true } },
};
