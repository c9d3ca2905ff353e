// Whether an imported target column holds classes or a quantity.

import { t, translatePlural } from "../lib/i18n.js";

/**
 * @typedef {object} ClassCoding
 * @property {number} count of outputs
 * @property {string[]} [names] one for each output
 * @property {(value: number) => number} getIndex maps a target value to its output
 */

export const TARGET_NAME_PATTERN =
  /^(y|y_true|labels?|targets?|class(es)?|outcome|species|loss\.target\.value|标签|类别|目标)$/i;
export const MAX_CLASS_COUNT = 1000;
/** By default, a column with more distinct integers than this is a quantity. */
const MAX_DEFAULT_CLASS_COUNT = 20;

/** @param {number[]} values */
function getDistinctValues(values) {
  return [...new Set(values)].sort((left, right) => left - right);
}

/**
 * Returns whether `values` are a few consecutive integers from 0 or 1.
 * @param {number[]} values
 * @param {boolean} requireRepeats whether each must occur twice on average, unlike a counter's
 */
export function isClassIndexColumn(values, requireRepeats = true) {
  const distinct = getDistinctValues(values);
  const maxCount = Math.min(MAX_DEFAULT_CLASS_COUNT, requireRepeats ? values.length / 2 : Infinity);
  const isConsecutive = [0, 1].some((start) => distinct.every((value, index) => value === start + index));
  return isConsecutive && distinct.length > 1 && distinct.length <= maxCount;
}

/**
 * Returns the coding of a target with one value for each sample or step (null for regression), and its control.
 * @param {import("./types.js").DataSelection} selection with the target of all rows, so that a subset loses no class
 * @param {StepRequest} request
 * @param {number} outputCount of the network, or 0 if its layers are being replaced
 * @param {import("./form.js").FormState} formState
 * @returns {{coding: ClassCoding | null, row?: import("../lib/dom.js").Child}}
 */
export function resolveClassCoding({ input, target, classes, targetNames }, request, outputCount, formState) {
  if (classes) return { coding: { count: classes.length, names: classes, getIndex: (value) => value } };
  /** @type {number[]} */
  const values = [target].flat(Infinity);
  if (!values.every(Number.isInteger)) return { coding: null };
  const distinct = getDistinctValues(values);
  const indices = new Map(distinct.map((value, index) => [value, index]));
  const isClassifier = request.loss?.type === "cross_entropy";
  const canBeIndices = outputCount > 1 && distinct.every((value) => value >= 0 && value < outputCount);
  const canBeClasses = distinct.length > 1 && distinct.length <= MAX_CLASS_COUNT;
  /** @type {[string, string][]} */
  const options = [["numbers", t("numbers (regression)")]];
  if (canBeClasses)
    options.push([
      "classes",
      translatePlural("{count} class, one for each value", "{count} classes, one for each value", distinct.length),
    ]);
  if (canBeIndices) options.push(["indices", t("output indices, 0 to {last}", { last: outputCount - 1 })]);

  const hasClassName = targetNames?.some((name) => TARGET_NAME_PATTERN.test(name) && name.toLowerCase() !== "y");
  const isNumbered = isClassIndexColumn(values, !isClassifier && !hasClassName);
  const hasFewValues = distinct.length <= Math.min(MAX_DEFAULT_CLASS_COUNT, values.length / 2);
  const fitsOneOutput = outputCount === 1 && distinct.every((value) => Math.abs(value) <= 1);
  let defaultKind = "numbers";
  // The outputs keep their meaning if the input or given weights stay.
  if (isClassifier && canBeIndices && (input === undefined || request.params || !isNumbered)) defaultKind = "indices";
  else if (!fitsOneOutput && (isNumbered || (hasFewValues && (isClassifier || hasClassName)))) defaultKind = "classes";
  const kind = formState.createSelect("target-kind", t("Target values"), options, defaultKind);
  /** @type {Record<string, ClassCoding>} */
  const codings = {
    classes: { count: distinct.length, names: distinct.map(String), getIndex: (value) => indices.get(value) ?? 0 },
    indices: { count: outputCount, getIndex: (value) => value },
  };
  return { coding: codings[kind.value] ?? null, row: kind.createRow() };
}
