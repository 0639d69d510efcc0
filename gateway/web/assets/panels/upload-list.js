// The uploads into a workspace that are under way, or that need the user's answer.

/** @import {WorkspaceUpload} from "../state/workspace-uploads.js" */
/** @import {Row} from "../view/dom.js" */
import {
  cancelUpload,
  sendAgain,
  workspaceUploadEnded,
  workspaceUploads,
  workspaceUploadsChanged,
} from "../state/workspace-uploads.js";
import { button, h, iconButton, KeyedList } from "../view/dom.js";
import { toast } from "../view/toast.js";

export const uploadList = h("ul", { class: "transfers", "aria-label": "Uploads" });
const rows = new KeyedList(uploadList);
const bar = h("progress");

workspaceUploadsChanged.on(() => {
  const uploads = [...workspaceUploads];
  const waiting = uploads.filter(({ state }) => state === "waiting");
  const existing = uploads.filter(({ state }) => state === "exists");
  bar.value = uploads.find(({ state }) => state === "sending")?.progress ?? 0;
  /** @type {Row[]} */
  const drawn = uploads
    .filter(({ state }) => state !== "waiting")
    .map((upload) => ({ key: String(upload.id), version: upload.state, build: () => row(upload) }));
  if (existing.length > 1)
    drawn.unshift({
      key: "existing",
      version: existing.map(({ id }) => id).join(),
      build: () => allExisting(existing),
    });
  if (waiting.length > 0)
    drawn.push({ key: "waiting", version: String(waiting.length), build: () => allWaiting(waiting.length) });
  rows.draw(drawn);
});

workspaceUploadEnded.on(({ upload: { file }, isStored }) => {
  if (!isStored && !uploadList.isConnected) toast(`${file.name} is not uploaded. Open Files to see why.`, "problem");
  else if (isStored && workspaceUploads.size === 0) toast("Upload finished");
});

/** @param {WorkspaceUpload} upload */
function row(upload) {
  const { file, place, state, problem } = upload;
  const [again, cancel] = [() => sendAgain(upload), () => cancelUpload(upload)];
  if (state === "sending") {
    bar.ariaLabel = `Uploading ${file.name}`;
    return h(
      "li",
      {},
      h("span", {}, file.name),
      bar,
      iconButton({ label: `Cancel ${file.name}`, icon: "close", run: cancel }),
    );
  }
  if (state === "exists")
    return h(
      "li",
      { class: "notice" },
      h("span", { role: "alert" }, `${place.path} exists already. Replace it?`),
      button({ label: "Replace", needs: "write", run: again }),
      button({ label: "Skip", run: cancel }),
    );
  return h(
    "li",
    { class: "problem" },
    h("span", { role: "alert" }, problem),
    state === "failed" && button({ label: "Upload again", style: "quiet", needs: "write", run: again }),
    iconButton({ label: `Dismiss ${file.name}`, icon: "close", run: cancel }),
  );
}

/** @param {WorkspaceUpload[]} uploads */
function allExisting(uploads) {
  return h(
    "li",
    { class: "notice" },
    h("span", {}, `${uploads.length} files exist already.`),
    button({ label: "Replace all", needs: "write", run: () => uploads.forEach(sendAgain) }),
    button({ label: "Skip all", run: () => uploads.forEach(cancelUpload) }),
  );
}

/** @param {number} count */
function allWaiting(count) {
  const run = () => [...workspaceUploads].filter(({ state }) => state === "waiting").forEach(cancelUpload);
  return h(
    "li",
    {},
    h("span", { class: "hint" }, `${count} more waiting`),
    button({ label: "Cancel the rest", style: "quiet", run }),
  );
}
