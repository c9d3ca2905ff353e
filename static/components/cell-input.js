// Applies the text of an input to an editable cell, for the inspector and the heatmaps' inline editor.

import { parseNumberText } from "../api/operations.js";
import { ApiError } from "../api/transport.js";
import { setCellValue } from "../state/custom-data.js";
import { showNotification } from "../state/notifications.js";
import { session } from "../state/session.js";
import { getCurrentEntry } from "../state/store.js";

/**
 * Parses `input.value` and stores it in `cell`, or marks `input` as invalid and shows the reason.
 * @param {HTMLInputElement} input
 * @param {import("../api/trace.js").Cell} cell
 * @returns {Promise<boolean>} whether the text is a number
 */
export async function applyTypedValue(input, cell) {
  const { documentId } = getCurrentEntry();
  try {
    const value = await parseNumberText(input.value);
    input.ariaInvalid = "false";
    // A newer trace may have arrived, or another document may have been opened, since `input` was rendered.
    if (getCurrentEntry().documentId === documentId && session.trace?.hasCell(cell))
      setCellValue(session.trace, cell, value);
    return true;
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    input.ariaInvalid = "true";
    showNotification(error.message);
    return false;
  }
}
