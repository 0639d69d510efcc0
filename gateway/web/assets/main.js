// Starts each part of the page, and adds the listeners that concern several parts.

import { startAdmin } from "./admin/admin.js";
import { closePanel } from "./panels/panel.js";
import { startSlack } from "./panels/slack.js";
import { app } from "./state/app.js";
import { connection } from "./state/connection.js";
import { isLeaving } from "./state/credential.js";
import { hasUnfinishedUploads } from "./state/drafts.js";
import { wouldLoseEdits } from "./state/file-edits.js";
import { outbox } from "./state/outbox.js";
import { textWithFileNames } from "./state/protocol.js";
import { startMarkingRead } from "./state/unread.js";
import { isUploadingToWorkspace } from "./state/workspace-uploads.js";
import { startAccounts } from "./view/accounts.js";
import { startApprovals } from "./view/approvals.js";
import { startBanner } from "./view/banner.js";
import { startComposer } from "./view/composer.js";
import { applyAccess, byId, focusComposer } from "./view/dom.js";
import { keepFocus } from "./view/focus.js";
import { shorten } from "./view/format.js";
import { ignoreRepeatedInput } from "./view/gestures.js";
import { drawNamedIcons } from "./view/icons.js";
import { startSessionStatus } from "./view/session-status.js";
import { startSettings } from "./view/settings.js";
import { focusSearch, showSidebar, startSidebar } from "./view/sidebar.js";
import { signInFromLink, startSignIn } from "./view/sign-in.js";
import { showingErrors } from "./view/toast.js";
import { startTranscript } from "./view/transcript.js";

const ANNOUNCED_CHARS = 1000;

drawNamedIcons();
ignoreRepeatedInput();
keepFocus();
startAccounts();
startBanner();
startSettings();
startSlack();
startSignIn();
startSidebar();
startMarkingRead();
startTranscript();
startComposer();
startSessionStatus();
startAdmin();
startApprovals();

connection.changed.on(() => {
  document.querySelectorAll("button").forEach(applyAccess);
  if (connection.online) showingErrors(() => app.resume());
});

// A reply is announced to screen readers once, when it is complete.
connection.events.on(({ event, payload }) => {
  if (event !== "chat" || payload.state !== "final" || !payload.message) return;
  byId("announcer", HTMLElement).textContent = shorten(textWithFileNames(payload.message), ANNOUNCED_CHARS);
});

app.opened.on(closePanel);
byId("close-panel", HTMLButtonElement).onclick = closePanel;
byId("skip", HTMLButtonElement).onclick = focusComposer;

addEventListener("hashchange", () => signInFromLink() || app.openFromAddress());
addEventListener("online", () => connection.check());
addEventListener("offline", () => connection.check());
document.addEventListener("visibilitychange", () => document.hidden || connection.check());
addEventListener("beforeunload", (event) => {
  const isUploading = hasUnfinishedUploads() || isUploadingToWorkspace();
  if (!isLeaving && (isUploading || outbox.wouldLoseData || wouldLoseEdits())) event.preventDefault();
});

addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.isComposing || document.querySelector("dialog[open]")) return;
  if (event.key === "Escape") {
    closePanel();
    showSidebar(false);
  } else if ((event.ctrlKey || event.metaKey) && event.key === "k") {
    event.preventDefault();
    focusSearch();
  }
});
