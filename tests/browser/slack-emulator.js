// Vercel's emulator of Slack's Web API, for tests/tests/slack. Each member's token is their name.

import { createEmulator } from "emulate";

const [port, baseUrl, ...names] = process.argv.slice(2);
const slack = {
  users: names.map((name) => ({ name, email: `${name}@Example.com` })),
  channels: [{ name: "team" }, { name: "other" }, { name: "unlisted" }],
  tokens: names.map((name) => ({ token: name, user: name })),
};
await createEmulator({ service: "slack", port: Number(port), baseUrl, seed: { slack } });
console.log("ready");
