// Transient notifications, with an optional action such as Undo.

import { createButton, getById, replaceChildren, h } from "../lib/dom.js";
import { CONFLICT, revertChange } from "../lib/paths.js";
import { updateRequest, getCurrentEntry, subscribe, state, timeline, undoEdit } from "./store.js";
import { t } from "../lib/i18n.js";

const DISPLAY_DURATION_MS = 9000;

let dismissTimer = 0;

/** @type {{message: string, entry: import("./store.js").HistoryEntry} | null} The edit that the notification reports. */
let undoableEdit = null;

/**
 * @param {string} message
 * @param {{label: string, action: () => unknown}} [actionButton]
 */
export function showNotification(message, actionButton) {
  undoableEdit = null;
  renderNotification(message, actionButton);
  clearTimeout(dismissTimer);
  dismissTimer = setTimeout(dismissNotification, DISPLAY_DURATION_MS);
}

/**
 * Reports the edit that was just made. Its Undo reverts that edit alone, whatever has been edited since.
 * @param {string} message
 */
export function showUndoNotification(message) {
  showNotification(message, { label: t("Undo"), action: undoEdit });
  undoableEdit = { message, entry: getCurrentEntry() };
}

export function dismissNotification() {
  undoableEdit = null;
  getById("notifications").replaceChildren();
}

subscribe("step", (editOptions) => {
  if (!undoableEdit) return;
  const { message, entry } = undoableEdit;
  const index = timeline.entries.indexOf(entry);
  if (index < 1 || index > timeline.index || (index === timeline.index && editOptions.typing))
    return dismissNotification();
  if (index === timeline.index) return renderNotification(message, { label: t("Undo"), action: undoEdit });
  const before = timeline.entries[index - 1];
  const isSameDocument = before.documentId === getCurrentEntry().documentId;
  const request = isSameDocument ? revertChange(before.state.step, entry.state.step, state.step) : CONFLICT;
  renderNotification(
    message,
    request === CONFLICT ? undefined : { label: t("Undo"), action: () => updateRequest(request) },
  );
});

/**
 * @param {string} message
 * @param {{label: string, action: () => unknown}} [actionButton]
 */
function renderNotification(message, actionButton) {
  const runAction = () => {
    dismissNotification();
    actionButton?.action();
  };
  const closeButton = createButton("×", dismissNotification, { class: "icon", title: t("Close") });
  const content = [h("p", {}, message), actionButton && createButton(actionButton.label, runAction), closeButton];
  replaceChildren(getById("notifications"), h("div", { class: "notification" }, content));
}
