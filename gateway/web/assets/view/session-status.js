// What surrounds the transcript: the title, the model, token usage, and what is running.

import { openBranches } from "../panels/branches.js";
import { openFiles } from "../panels/files.js";
import { openMemory } from "../panels/memory.js";
import { openTools } from "../panels/tools.js";
import { app, titleOf } from "../state/app.js";
import { connection } from "../state/connection.js";
import { draftChanged, editDraft } from "../state/drafts.js";
import { button, byId, oncePerFrame, fillSelect, focusComposer, h, KeyedList, oneAtATime } from "./dom.js";
import { formatCount } from "./format.js";
import { openMenu } from "./menu.js";
import { abortAction } from "./message-actions.js";
import { openSessionActions } from "./session-actions.js";
import { showingErrors } from "./toast.js";

const model = byId("model", HTMLSelectElement);
const stop = byId("stop", HTMLButtonElement);
const background = new KeyedList(byId("background", HTMLElement));

/**
 * @param {string} id
 * @param {string} text
 */
function setText(id, text) {
  const element = byId(id, HTMLElement);
  if (element.textContent !== text) element.textContent = text;
}

function draw() {
  if (!app.key) return;
  const { info, turnId, loaded } = app.conversation;
  const title = loaded ? titleOf(info) : "";
  setText("title", title);
  document.title = [title, "Claw Gateway"].filter(Boolean).join(" · ");
  setText(
    "usage",
    info.totalTokens && info.contextTokens
      ? `${formatCount(info.totalTokens)} of ${formatCount(info.contextTokens)} tokens`
      : "",
  );

  const isShared = (/** @type {string} */ name) => app.models.filter((other) => other.name === name).length > 1;
  const options = app.models.map(({ provider, id, name }) => ({
    value: `${provider}/${id}`,
    label: isShared(name) ? `${name} (${provider})` : name,
  }));
  fillSelect(model, options, app.modelReference);
  model.disabled = stop.disabled = !connection.online || !connection.allows("write");
  stop.hidden = !app.conversation.mayStop(turnId);

  background.draw(
    app.conversation.background.map(({ runId, title }) => ({
      key: runId,
      build: () => {
        const stopper = button({ ...abortAction(runId, "Stop"), icon: "stop", style: "quiet" });
        stopper.ariaLabel = `Stop ${title}`;
        return h(
          "li",
          {},
          h("span", { class: "pulse" }),
          h("span", {}, "In the background"),
          h("code", {}, title),
          app.conversation.mayStop(runId) && stopper,
        );
      },
    })),
  );
}

async function changeModel() {
  if (!app.conversation.info.sessionId) return editDraft(app.key, { model: model.value });
  try {
    await connection.request("sessions.patch", { key: app.key, model: model.value });
  } catch (error) {
    model.value = app.modelReference;
    throw error;
  }
}

export function startSessionStatus() {
  const drawSoon = oncePerFrame(draw);
  app.changed.on(drawSoon);
  draftChanged.on(drawSoon);
  model.onchange = () => showingErrors(changeModel);
  stop.onclick = oneAtATime(() => {
    const { turnId } = app.conversation;
    focusComposer();
    return turnId && abortAction(turnId, "Stop").run();
  });
  byId("show-files", HTMLButtonElement).onclick = openFiles;
  byId("memory", HTMLButtonElement).onclick = () => openMemory();
  byId("branches", HTMLButtonElement).onclick = openBranches;
  byId("tools", HTMLButtonElement).onclick = openTools;
  const menuButton = byId("session-menu", HTMLButtonElement);
  menuButton.onclick = () => openMenu(openSessionActions(), menuButton);
}
