// Saving and opening the state as a file.

import { validateRequest } from "../api/operations.js";
import { downloadFile, openFilePicker } from "../components/file-transfer.js";
import { deserializeState, serializeState } from "../state/serialization.js";
import { showNotification, showUndoNotification } from "../state/notifications.js";
import { session } from "../state/session.js";
import { openDocument, state } from "../state/store.js";
import { t } from "../lib/i18n.js";

const MAX_FILE_BYTES = 32e6;

/** The state to export. While the request is invalid, it holds the last valid request. */
export function getExportState() {
  if (session.error?.status !== 422 || !session.trace) return state;
  showNotification(t("Your last edit is invalid, so the last valid network is exported."));
  return { step: session.trace.request, view: state.view };
}

/** @param {File} file */
export function checkFileSize(file) {
  if (file.size <= MAX_FILE_BYTES) return;
  throw new Error(
    t("“{name}” is over {size} MB. Save a smaller part.", { name: file.name, size: MAX_FILE_BYTES / 1e6 }),
  );
}

export function saveFile() {
  downloadFile(JSON.stringify(serializeState(getExportState())), "network.nablascope.json");
}

export function openFile() {
  openFilePicker(async (file) => {
    try {
      checkFileSize(file);
      await openSavedState((await parseSavedFile(file)) ?? deserializeState(null));
    } catch (error) {
      showNotification(/** @type {Error} */ (error).message);
    }
  });
}

/**
 * Unlike `Blob.text`, a FileReader follows the byte-order mark of UTF-16, which Windows PowerShell writes.
 * @param {Blob} file
 * @returns {Promise<string>}
 */
function readText(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsText(file);
  });
}

/**
 * The state in a saved file or a bare request, or null if it is neither.
 * @param {Blob} file
 */
export async function parseSavedFile(file) {
  if (file.size > MAX_FILE_BYTES || !(await readText(file.slice(0, 100))).trimStart().startsWith("{")) return null;
  const data = await readText(file)
    .then(JSON.parse)
    .catch(() => null);
  if (typeof data?.layers?.[0]?.type === "string") return { step: data, view: { name: "step" } };
  return data?.format && data.step ? deserializeState(data) : null;
}

/**
 * Opens `saved`. Throws, and changes nothing, if the server rejects its request.
 * @param {import("../state/store.js").State} saved
 */
export async function openSavedState(saved) {
  await validateRequest(saved.step);
  openDocument(saved);
  showUndoNotification(t("Opened the saved network."));
}
