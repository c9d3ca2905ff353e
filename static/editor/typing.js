// Typed edits. A half-typed number must not drop a weight or resize a layer permanently, so each keystroke starts
// again from the state before the first one.

import { rebaseDrafts } from "../state/drafts.js";
import { getPathKey } from "../lib/paths.js";
import { session } from "../state/session.js";
import { updateRequest, endTyping, isTyping, state } from "../state/store.js";

/**
 * @typedef {import("../state/drafts.js").Draft} Draft
 * @typedef {import("../state/drafts.js").DraftedRequest} DraftedRequest
 */

/** The state before the first keystroke in the field `key`. */
let baseState = { key: "", step: state.step, drafts: state.drafts, trace: session.trace };

/**
 * Records a keystroke.
 * @param {Draft} draft
 * @param {(step: StepRequest, trace: typeof session.trace) => StepRequest} [transformRequest] for a draft that is applied at once
 */
export function recordKeystroke(draft, transformRequest = (request) => request) {
  const key = getPathKey(draft.path);
  if (!isTyping(key)) baseState = { key, step: state.step, drafts: state.drafts, trace: session.trace };
  const request = transformRequest(baseState.step, baseState.trace);
  updateRequest(request, {
    drafts: addDraft(baseState, request, draft),
    typing: key,
    trace: baseState.trace,
    keep: "layers",
    accepts: (repaired) => hasSameOutputLayer(request, repaired),
  });
}

/**
 * The drafts after `draft` has changed the request from `before.step` to `request`.
 * @param {DraftedRequest} before
 * @param {StepRequest} request
 * @param {Draft} draft
 */
export function addDraft(before, request, draft) {
  return { ...rebaseDrafts(before, request), [getPathKey(draft.path)]: draft };
}

/**
 * Calls `listener` with the text after each keystroke, and after each composition of an input method.
 * @param {HTMLInputElement | HTMLTextAreaElement} control
 * @param {(text: string) => void} listener
 */
export function addTextInputListener(control, listener) {
  control.addEventListener(
    "input",
    (event) => /** @type {InputEvent} */ (event).isComposing || listener(control.value),
  );
  control.addEventListener("compositionend", () => listener(control.value));
}

/**
 * Makes each visit to a field its own history entry. A rebuilt field regains the focus before the timer fires.
 * @param {HTMLElement} root
 */
export function endTypingOnBlur(root) {
  const endIfBlurred = () => {
    if (isTyping(baseState.key) && document.activeElement?.getAttribute("data-key") !== baseState.key) endTyping();
  };
  root.addEventListener("focusout", () => setTimeout(endIfBlurred));
  root.addEventListener("focusin", endIfBlurred);
}

/**
 * With custom data the user is building a specific network, so a repair must not append an output layer.
 * @param {StepRequest} request
 * @param {StepRequest} repaired
 */
export function hasSameOutputLayer(request, repaired) {
  return Boolean(request.data) || request.layers.at(-1)?.type === repaired.layers.at(-1)?.type;
}
