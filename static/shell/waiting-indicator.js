// Tells the user that a call to the server is overdue. As a popover, it is also visible above a modal dialog.

import { setOverdueListener } from "../api/transport.js";
import { t } from "../lib/i18n.js";

/** @param {HTMLElement} root a manual popover */
export function mountWaitingIndicator(root) {
  setOverdueListener((isOverdue) => {
    root.togglePopover(isOverdue);
    root.textContent = isOverdue ? t("Waiting for the server…") : "";
  });
}
