// Shows the error that keeps the views from matching the editor, and dims them.

import { createButton, replaceChildren, h } from "../lib/dom.js";
import { DraftError } from "../state/draft-values.js";
import { setDataset } from "../state/custom-data.js";
import { getPathKey, setAtPath } from "../lib/paths.js";
import { session } from "../state/session.js";
import { canUndo, updateRequest, subscribe, state, undoEdit } from "../state/store.js";
import { t } from "../lib/i18n.js";

/** @type {(import("../api/transport.js").ErrorCode | undefined)[]} Errors that random data of the right shape can resolve. */
const DATA_ERROR_CODES = [
  "shape_mismatch",
  "index_out_of_range",
  "incompatible_layer",
  "incompatible_loss",
  "class_count_mismatch",
  "label_count_mismatch",
  "missing_field",
];

/** @param {HTMLElement} root */
export function mountErrorBanner(root) {
  subscribe("evaluated", () => {
    const { error } = session;
    document.body.classList.toggle("has-error", error !== null);
    if (!error) replaceChildren(root);
    else if (error.status === 0)
      replaceChildren(
        root,
        h("p", {}, t("The server can't be reached. Your edits are kept, and the page reconnects automatically.")),
      );
    else if (error instanceof DraftError) {
      const discardDraft = () =>
        updateRequest(state.step, { drafts: setAtPath(state.drafts, [getPathKey(error.path)], undefined) });
      const values = { field: getFieldLabel(error.path), reason: error.message };
      replaceChildren(
        root,
        h("p", {}, t("The text typed for {field} is not applied. {reason}", values)),
        createButton(t("Discard the typed text"), discardDraft),
      );
    } else {
      const isCustomDataError = !state.step.data && DATA_ERROR_CODES.includes(error.code);
      replaceChildren(
        root,
        h("p", {}, error.message),
        isCustomDataError && createButton(t("Use generated data"), useGeneratedData),
        canUndo() && createButton(t("Undo"), undoEdit),
      );
    }
  });
}

function useGeneratedData() {
  updateRequest(setDataset(state.step, "random"), { keep: "layers" });
}

/** @param {Path} path of a draft that can be pending */
function getFieldLabel(path) {
  const field = String(path.at(-1));
  return { input: t("Input"), target: t("Target"), decoder_input: t("Decoder input"), name: t("Name") }[field] ?? field;
}
