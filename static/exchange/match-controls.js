// The controls for what a weights file does not determine about the network in the editor.

import { createButton, h, createSelect } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { createTable } from "./form.js";

/** @typedef {{targets: string[], sources: string[]}} Ambiguity */

const MAX_OPTION_COUNT = 20_000;
/** A choice's value is JSON, so that no name in a file can equal the option that keeps the current values. */
const KEEP_VALUES = "null";

/**
 * Transposing changes which arrays fit, so each orientation has its own assignments.
 * @param {import("./form.js").FormState} formState
 */
function getKeyPrefix(formState) {
  return formState.values.get("transposed") ? "transposed-assignment/" : "assignment/";
}

/**
 * Returns the fields of /api/match for the choices made so far.
 * @param {import("./form.js").FormState} formState
 */
export function getMatchOptions(formState) {
  const { values: formValues } = formState;
  const prefix = getKeyPrefix(formState);
  const assignments = formValues
    .entries()
    .filter(([key, value]) => key.startsWith(prefix) && value)
    .map(([key, value]) => [key.slice(prefix.length), JSON.parse(value)]);
  return {
    assignments: Object.fromEntries(assignments),
    training_mode: Boolean(formValues.get("training_mode")),
    flatten_order: /** @type {ApiBody<"match">["flatten_order"]} */ (formValues.get("flatten_order") || null),
    skip_unsupported: Boolean(formValues.get("skip_unsupported")),
    preview: true,
  };
}

/**
 * Returns a control for each choice that the matching requires or that the user has made.
 * @param {{ambiguous: Ambiguity[], required: {field: string}[]}} matching
 * @param {import("./form.js").FormState} formState
 */
export function createMatchControls({ ambiguous, required }, formState) {
  const isShown = (/** @type {string} */ key) =>
    formState.values.has(key) || required.some(({ field }) => field === key);
  /** @type {[string, string][]} */
  const orders = [
    ["", t("Choose…")],
    ["channels_first", t("(channel, time), as Conv1d returns it")],
    ["time_first", t("(time, channel), transposed first")],
  ];
  const trainingMode = t("Use training mode, as model.train(): ignore the running statistics and use the batch's own");
  const controls = [
    ...(ambiguous.length ? createAssignmentControls(ambiguous, formState) : []),
    isShown("flatten_order") && formState.createSelect("flatten_order", t("The model flattens"), orders).createRow(),
    isShown("training_mode") && formState.createCheckbox("training_mode", trainingMode).row,
    isShown("skip_unsupported") &&
      formState.createCheckbox("skip_unsupported", t("Load only the supported modules")).row,
  ];
  return controls.some(Boolean) && h("div", { class: "import-choices" }, controls);
}

/**
 * @param {Ambiguity[]} ambiguous
 * @param {import("./form.js").FormState} formState
 */
function createAssignmentControls(ambiguous, formState) {
  const createHint = (/** @type {string} */ text) => h("p", { class: "hint" }, text);
  if (ambiguous.reduce((sum, { targets, sources }) => sum + targets.length * sources.length, 0) > MAX_OPTION_COUNT)
    return [createHint(t("Too many arrays have equal shapes to list. Name the layers after the file's modules."))];
  const prefix = getKeyPrefix(formState);
  /** A source fills one target, so this clears its previous target. */
  const assignSource = (/** @type {string} */ target, /** @type {string} */ value) => {
    for (const [key, other] of formState.values)
      if (key.startsWith(prefix) && other === value && value !== KEEP_VALUES) formState.values.delete(key);
    formState.values.set(prefix + target, value);
  };
  const rows = ambiguous.flatMap(({ targets, sources }) => {
    /** @type {[string, string][]} */
    const options = [["", t("Choose…")]];
    for (const source of sources) options.push([JSON.stringify(source), source]);
    options.push([KEEP_VALUES, t("keep its current values")]);
    return targets.map((target) => {
      const onchange = (/** @type {string} */ value) => {
        assignSource(target, value);
        formState.onChange();
      };
      const attributes = { "data-key": prefix + target, "aria-label": t("Source of {target}", { target }) };
      return [
        h("code", {}, target),
        createSelect(options, formState.values.get(prefix + target) ?? "", onchange, attributes),
      ];
    });
  });
  const pairable = ambiguous.filter(({ targets, sources }) => targets.length > 1 && targets.length === sources.length);
  const assignInNameOrder = () => {
    for (const { targets, sources } of pairable)
      for (const [index, target] of targets.entries()) assignSource(target, JSON.stringify(sources[index]));
    formState.onChange();
  };
  return [
    createHint(t("The file's names and shapes don't determine these. Select the source of each.")),
    createTable(t("Assignments"), [[t("In the network"), t("From the file")]], rows, "matching"),
    pairable.length > 0 && createButton(t("Assign in the order of the names"), assignInNameOrder),
  ];
}
