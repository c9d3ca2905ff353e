// Imported weights: the server matches them to the network, and this shows its matching.

import { callApi } from "../api/transport.js";
import { h } from "../lib/dom.js";
import { state } from "../state/store.js";
import { getShape } from "../api/trace.js";
import { resetParameters } from "../state/initial-parameters.js";
import { t } from "../lib/i18n.js";
import { formatShape } from "../lib/numbers.js";
import { formatPreviewRows, createTable } from "./form.js";
import { createMatchControls, getMatchOptions } from "./match-controls.js";
import { fetchFileError, proposeNetwork } from "./network.js";

/** @typedef {{name: string, shape: number[]}} NamedShape */

/**
 * @param {import("./types.js").ParseResult} parseResult
 * @param {import("./form.js").FormState} formState
 * @param {import("../api/trace.js").Trace} trace
 * @param {AbortSignal} signal
 * @returns {Promise<import("./types.js").Proposal>}
 */
export async function proposeWeights(parseResult, formState, trace, signal) {
  if (!isStateDict(parseResult.arrays)) return proposeForCurrentNetwork(parseResult, formState, trace, signal);
  const currentProposal =
    formState.values.get("network") === "new"
      ? null
      : await proposeForCurrentNetwork(parseResult, formState, trace, signal).catch((error) => ({
          form: [],
          notes: [error.message],
          fitsAll: false,
        }));
  if (!formState.values.has("network")) {
    const isNew = !currentProposal?.fitsAll && !(await fetchFileError(parseResult.arrays, signal));
    signal.throwIfAborted();
    formState.values.set("network", isNew ? "new" : "current");
  }
  /** @type {[string, string][]} */
  const options = [
    ["current", t("the one in the editor")],
    ["new", t("a new one, from an nn.Sequential")],
  ];
  const network = formState.createSelect("network", t("Network"), options);
  const proposal =
    currentProposal && network.value === "current"
      ? currentProposal
      : await proposeNetwork(parseResult, formState, signal);
  return { ...proposal, form: [network.createRow(), ...proposal.form] };
}

/** @param {Record<string, unknown>} arrays */
function isStateDict(arrays) {
  return Object.keys(arrays).every((key) => /(^|\.)(weight|bias|running_|num_batches)/.test(key));
}

/**
 * @param {import("./types.js").ParseResult} parseResult
 * @param {import("./form.js").FormState} formState
 * @param {import("../api/trace.js").Trace} trace
 * @param {AbortSignal} signal
 * @returns {Promise<import("./types.js").Proposal & {fitsAll?: boolean}>}
 */
async function proposeForCurrentNetwork(parseResult, formState, trace, signal) {
  const parameters = [...trace.tensors.values()].filter((tensor) => tensor.grad);
  if (!parameters.length) throw new Error(t("This network has no weights."));
  const transposed = formState.createCheckbox("transposed", t("x·W convention: matrices are (in, out)"));
  const isUnnamed = `${Object.keys(parseResult.arrays)}` === "data";
  const parameterSelect = isUnnamed && createParameterSelect(parameters, getShape(parseResult.arrays.data), formState);
  const arrays = parameterSelect ? { [parameterSelect.value]: parseResult.arrays.data } : parseResult.arrays;
  const options = { transposed: transposed.checked, ...getMatchOptions(formState) };
  const matching = await callApi("match", { body: { step: state.step, arrays, ...options }, signal });
  const { matches, unused, layers, params, required } = matching;
  const isAmbiguous = required.some(({ field }) => field === "assignments");
  const unfilled = matching.unfilled.filter(({ name }) => !parameterSelect || name === parameterSelect.value);
  const form = [
    parameterSelect && parameterSelect.createRow(),
    !isStateDict(arrays) && transposed.row,
    parameterSelect &&
      createTable(
        t("Parsed values"),
        [],
        formatPreviewRows(
          params?.[parameterSelect.value] && matches.length ? params[parameterSelect.value] : parseResult.arrays.data,
        ),
      ),
    createMatchControls(matching, formState),
    matches.length > 0 && createMatchTable(matches, Boolean(parameterSelect)),
    !isAmbiguous && unfilled.length + unused.length > 0 && createUnmatchedTables(unfilled, unused),
  ];
  const notes = [...matching.changes, ...matching.notes];
  if (!matches.length && Object.keys(arrays).some((name) => name.endsWith(".grad")))
    throw new Error(t("These are results, not weights. Drop them on the middle of “Check my backprop”."));
  const fitsAll = !unused.length && !unfilled.length;
  if (required.length) return { form, notes: [...notes, t("Make the choices above to continue.")], fitsAll };
  if (!matches.length)
    return {
      form,
      notes: notes.length ? notes : [t("No array matches a parameter's shape. Change the layers' sizes to match.")],
    };
  return { form, notes, step: { ...resetParameters(state.step), layers, params: params ?? undefined }, fitsAll };
}

/**
 * By default the selected parameter if it has the array's size, or else the first that has.
 * @param {NamedShape[]} parameters
 * @param {number[]} shape
 * @param {import("./form.js").FormState} formState
 */
function createParameterSelect(parameters, shape, formState) {
  const getSizeKey = (/** @type {number[]} */ sizes) => `${sizes.filter((size) => size > 1).sort()}`;
  const candidates = parameters.filter((parameter) => getSizeKey(parameter.shape) === getSizeKey(shape));
  const defaultParameter =
    candidates.find(({ name }) => String(state.view.cell).startsWith(`${name}.`)) ?? candidates[0];
  const options = parameters.map(
    ({ name, shape }) => /** @type {[string, string]} */ ([name, `${name} (${formatShape(shape)})`]),
  );
  return formState.createSelect("parameter", t("Parameter"), options, defaultParameter?.name);
}

/**
 * @param {ApiResponse<"match">["matches"]} matches
 * @param {boolean} isSingleParameter whether the user chose the one parameter
 */
function createMatchTable(matches, isSingleParameter) {
  const createCode = (/** @type {string} */ text) => h("code", {}, text);
  if (isSingleParameter) {
    const [{ parameter, shape, how }] = matches;
    return h("p", { class: "hint" }, createCode(parameter), ` ${formatShape(shape)}`, how && ` (${how})`);
  }
  /** @type {Record<string, string>} */
  const reasons = { name: t("by name"), order: t("by order"), shape: t("by shape"), assignment: t("your choice") };
  const rows = matches.map(({ parameter, shape, sources, by, how }) => [
    createCode(parameter),
    formatShape(shape),
    createCode(sources.join(" + ")),
    [reasons[by], how].filter(Boolean).join(" · "),
  ]);
  return createTable(t("Matching"), [[t("Parameter"), t("Shape"), t("From the file"), t("Matched")]], rows, "matching");
}

/**
 * @param {NamedShape[]} unfilled
 * @param {NamedShape[]} unused
 */
function createUnmatchedTables(unfilled, unused) {
  const createSection = (/** @type {string} */ title, /** @type {NamedShape[]} */ arrays) => {
    const rows = arrays.map(({ name, shape }) => [h("code", {}, name), formatShape(shape)]);
    return rows.length > 0 && h("section", {}, h("h3", {}, title), createTable(title, [], rows, "matching"));
  };
  return h(
    "div",
    { class: "unmatched" },
    createSection(t("In the network, unchanged"), unfilled),
    createSection(t("In the file, not loaded"), unused),
  );
}
