// Downloading given.npz, after replacing the values that would hide a bug, such as biases of 0.

import { ApiError, callApi } from "../../api/transport.js";
import { h } from "../../lib/dom.js";
import { showNotification, showUndoNotification } from "../../state/notifications.js";
import { getAtPath, setAtPath } from "../../lib/paths.js";
import { updateRequest, updateView, state } from "../../state/store.js";
import { t, translatePlural } from "../../lib/i18n.js";
import { downloadFile } from "../../components/file-transfer.js";
import { getUserArrays } from "./user-arrays.js";

/** @typedef {import("../../api/trace.js").Trace} Trace */

const MAX_NAME_COUNT = 4;

/** The options of /api/check/prepare. Both are on until the user turns them off. */
function getOptions() {
  const { parameters, initial_states } = state.view.checkReplaces ?? {};
  return { parameters: parameters !== false, initial_states: initial_states !== false };
}

/**
 * The layers whose initial state a request can set.
 * @param {Trace} trace
 */
const getRecurrentLayers = (trace) => trace.layers.filter(({ type }) => ["rnn", "gru", "lstm"].includes(type));

/** @param {unknown} array nested lists */
const getFirstElement = (array) => [array].flat(Infinity)[0];

/**
 * A checkbox for each group of values that the download may replace.
 * @param {Trace} trace
 */
export function createReplacementOptions(trace) {
  /**
   * @param {"parameters" | "initial_states"} name
   * @param {string} label
   */
  const createOption = (name, label) => {
    const onchange = () => updateView({ checkReplaces: { ...getOptions(), [name]: input.checked } });
    const input = h("input", { type: "checkbox", checked: getOptions()[name], "data-key": `check/${name}`, onchange });
    return h("label", { class: "option" }, input, label);
  };
  return [
    [...trace.tensors.values()].some((tensor) => tensor.grad) &&
      createOption("parameters", t("First randomize parameters that hide a missing term (b = 0, β = 0, γ = 1)")),
    getRecurrentLayers(trace).length > 0 &&
      createOption("initial_states", t("First randomize initial states of 0 (your code must load them)")),
  ];
}

/**
 * Downloads given.npz. Replaced values go into the request, so the whole page shows the numbers of the file.
 * @param {ReturnType<typeof getOptions>} [options]
 */
export async function downloadGiven(options = getOptions()) {
  const originalRequest = state.step;
  try {
    const { replacements } = await callApi("check/prepare", { body: { step: originalRequest, ...options } });
    const request = replacements.reduce((updated, { path, value }) => setAtPath(updated, path, value), originalRequest);
    const file = await callApi("export/npz", { body: { step: request, given: true } });
    if (state.step !== originalRequest)
      return showNotification(t("The network changed during the download. Download it again."));
    if (replacements.length) applyReplacements(request, replacements);
    downloadFile(file, "given.npz");
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    showNotification(error.message);
  }
}

/**
 * @param {StepRequest} request the request with `replacements` in it
 * @param {ApiResponse<"check/prepare">["replacements"]} replacements
 */
function applyReplacements(request, replacements) {
  const [{ path, value }] = replacements;
  const outdatedBy = { path, element: getFirstElement(value) };
  updateRequest(request, {
    view: Object.keys(getUserArrays()).length ? { check: { ...state.view.check, outdatedBy } } : {},
  });
  const names = replacements.flatMap(({ addresses }) => addresses).map((address) => address.replace(/\.value$/, ""));
  const listedNames = names.length > MAX_NAME_COUNT ? [names[0], "…", names.at(-1)] : names;
  showUndoNotification(
    translatePlural(
      "{names} now has random values, in the network and in given.npz.",
      "{names} now have random values, in the network and in given.npz.",
      names.length,
      { names: listedNames.join(", ") },
    ),
  );
}

/**
 * Whether the user's arrays were computed before a download replaced values of `request`. Undo makes this false again.
 * @param {StepRequest} request
 */
export function areArraysOutdated(request) {
  const { path, element } = state.view.check?.outdatedBy ?? {};
  return Array.isArray(path) && getFirstElement(getAtPath(request, path)) === element;
}

/**
 * Removes every initial state from the request, and keeps later downloads from adding one.
 * @param {Trace} trace
 */
export function removeInitialStates(trace) {
  const request = getRecurrentLayers(trace).reduce(
    (updated, { path }) => setAtPath(updated, [...path, "initial_state"], undefined),
    trace.request,
  );
  updateRequest(request, { view: { checkReplaces: { ...getOptions(), initial_states: false } } });
}
