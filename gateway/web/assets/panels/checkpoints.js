import { app } from "../state/app.js";
import { connection } from "../state/connection.js";
import { moveDraft } from "../state/drafts.js";
import { ask } from "../view/dialog.js";
import { button, h } from "../view/dom.js";
import { formatCount, formatTime } from "../view/format.js";
import { StreamingMarkdown } from "../view/markdown.js";
import { closePanel, openSessionPanel } from "./panel.js";

/** @typedef {import("../state/protocol.js").Result<"sessions.compaction.list">["checkpoints"][number]} Checkpoint */

/** @param {string} [chosenId] The checkpoint whose divider was clicked. */
export function openCheckpoints(chosenId) {
  const read = async () => (await connection.request("sessions.compaction.list", { key: app.key })).checkpoints;
  return openSessionPanel("Checkpoints", read, (checkpoints) => {
    const about = "A checkpoint is the conversation just before its older messages were summarised.";
    return [
      h("p", { class: "hint" }, about, checkpoints.length === 0 && " This session has none."),
      h(
        "ul",
        { class: "cards" },
        ...checkpoints.map((checkpoint) => card(checkpoint, checkpoint.checkpointId === chosenId)),
      ),
    ];
  });
}

/**
 * @param {Checkpoint} checkpoint
 * @param {boolean} isChosen
 */
function card({ checkpointId, createdAt, reason, summary, tokensBefore, tokensAfter }, isChosen) {
  const params = { key: app.key, checkpointId };
  const branch = async () => {
    const { key } = await connection.request("sessions.compaction.branch", params);
    moveDraft(params.key, key);
    app.open(key);
  };
  const restore = () =>
    ask({
      title: "Restore this checkpoint?",
      body: [
        h("p", {}, "The session goes back to just before this compaction. What came after is kept under Branches."),
      ],
      confirm: "Restore",
      run: () => connection.request("sessions.compaction.restore", params).then(closePanel),
    });
  const text = new StreamingMarkdown();
  const details = h("details", { open: isChosen ? "" : undefined }, h("summary", {}, "Summary"), text.element);
  details.ontoggle = () => text.show(summary);
  return h(
    "li",
    { "aria-current": String(isChosen) },
    h("strong", {}, formatTime(createdAt)),
    h(
      "p",
      { class: "hint" },
      `${reason === "manual" ? "On request" : "Automatic"} · from ${formatCount(tokensBefore)} to ${formatCount(tokensAfter)} tokens`,
    ),
    h(
      "div",
      { class: "buttons" },
      button({ label: "Branch into a new session", needs: "write", run: branch }),
      connection.mayManage(app.conversation.info) && button({ label: "Restore", needs: "write", run: restore }),
    ),
    details,
  );
}
