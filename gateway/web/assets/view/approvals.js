// The open session's requests for approval, above the message box.

/** @import {Approval} from "../state/approvals.js" */
import { app } from "../state/app.js";
import { approvalsOf, decide } from "../state/approvals.js";
import { connection } from "../state/connection.js";
import { button, byId, focusComposer, h, isTouchScreen, KeyedList, oncePerFrame } from "./dom.js";
import { formatTime, shorten } from "./format.js";

const ANNOUNCED_CHARS = 300;
const list = new KeyedList(byId("approvals", HTMLElement));

/** @param {Approval["request"]} request */
function question({ tool, host, background }) {
  if (tool !== "exec") return "Call this tool?";
  const place = host.startsWith("ssh:") ? ` on ${host.slice("ssh:".length)}` : "";
  return `Run this command${place}${background ? " in the background" : ""}?`;
}

/** @param {Approval} approval */
function card({ id, request, expiresAtMs }) {
  /** @type {(label: string, decision: Parameters<typeof decide>[1], style?: string) => HTMLElement} */
  const answer = (label, decision, style) => {
    const run = () => {
      // Otherwise the focus could move to the next request's button, and a second key press would answer that.
      if (!isTouchScreen()) focusComposer();
      return decide(id, decision);
    };
    return button({ label, style, needs: "write", run });
  };
  const lines = request.command.split("\n").length;
  const size = lines > 1 ? `${lines} lines` : request.command.length > 200 && `${request.command.length} characters`;
  const facts = [size, `Denied if not answered by ${formatTime(expiresAtMs)}`].filter(Boolean).join(" · ");
  const always = answer("Always allow", "allow-always");
  always.title = "You are not asked about exactly this call again. Settings lets you take that back.";
  return h(
    "li",
    {},
    h("strong", {}, question(request)),
    h("pre", { tabindex: "0", dir: "ltr" }, request.command),
    h(
      "div",
      { class: "answers" },
      h("span", { class: "hint" }, facts),
      answer("Deny", "deny"),
      always,
      answer("Allow once", "allow-once", "primary"),
    ),
  );
}

export function startApprovals() {
  const draw = () => list.draw(approvalsOf(app.key).map((it) => ({ key: it.id, build: () => card(it) })));
  app.changed.on(oncePerFrame(draw));
  connection.events.on(({ event, payload }) => {
    if (event !== "exec.approval.requested" || payload.request.sessionKey !== app.key) return;
    const { request } = payload;
    byId("announcer", HTMLElement).textContent = `${question(request)} ${shorten(request.command, ANNOUNCED_CHARS)}`;
  });
}
