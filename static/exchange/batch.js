// Puts an imported input or target into a request, with the axes that the request needs.

import { setAtPath } from "../lib/paths.js";
import { countElements, reshapeArray, getShape } from "../api/trace.js";
import { t, translatePlural } from "../lib/i18n.js";
import { MAX_CLASS_COUNT } from "./target.js";

/** @typedef {import("../api/trace.js").Trace} Trace */

const MAX_LABEL_LENGTH = 60;

/**
 * The batch layouts that an array of `shape` can have.
 * @param {number[]} shape
 * @returns {{label: string, shape: number[], keepsColumns?: boolean}[]} with `keepsColumns`, each column is a unit
 */
export function listBatchLayouts(shape) {
  const [rowCount = 1, columnCount] = shape;
  const imageSize = Math.sqrt(columnCount);
  /** @type {[string, number[] | false, boolean?][][]} */
  const byRank = [
    [
      [t("one sample"), [1, rowCount]],
      [t("one sample per element"), rowCount > 1 && [rowCount, 1]],
      [t("one sequence"), [1, rowCount, 1]],
    ],
    [
      [t("rows are samples"), shape, true],
      [t("rows are time steps"), [1, ...shape], true],
      [t("rows are sequences"), [...shape, 1]],
      [
        t("rows are square images"),
        columnCount >= 16 && Number.isInteger(imageSize) && [rowCount, 1, imageSize, imageSize],
      ],
      [t("one image"), [1, 1, ...shape]],
    ],
    [
      [t("sequences"), shape],
      [t("one image"), rowCount <= 4 && [1, ...shape]],
      [t("grayscale images"), rowCount > 1 && [rowCount, 1, ...shape.slice(1)]],
    ],
    [[t("images"), shape]],
  ];
  return (byRank[Math.max(0, shape.length - 1)] ?? []).flatMap(([label, shape, keepsColumns]) =>
    shape ? [{ label, shape, keepsColumns }] : [],
  );
}

/**
 * @param {StepRequest} request
 * @param {string} field input or decoder_input
 * @param {NestedArray} array
 * @param {Trace} trace of the request before the import
 * @param {string[]} notes
 */
export function setInput(request, field, array, trace, notes) {
  const isInput = field === "input";
  /** @type {StepRequest} */
  let updated = { ...setLabels(request, isInput ? "tokens" : "decoder_tokens"), [field]: array };
  const [input, output] = [trace.getTensor("input.a"), trace.getTensor("loss.target")];
  const batchSize = isInput ? array.length : trace.batchSize;
  if (isInput) updated = setAtPath(updated, ["lengths"], undefined);
  if (batchSize !== trace.batchSize && request.decoder_input) {
    const samples = getShape(request.decoder_input).length === 2 ? [request.decoder_input] : request.decoder_input;
    updated = { ...setLabels(updated, "decoder_tokens"), decoder_input: repeatToLength(samples, batchSize) };
    notes.push(t("The previous decoder input is repeated or truncated to the new batch size. Import yours next."));
  }
  const oldLengths = output.lengths?.length ? output.lengths : [];
  const isTargetAligned = oldLengths.length > 0 && isInput !== (output.timeline === "decoder");
  const lengthReduction = isInput && isTargetAligned ? Math.max(...(input.lengths ?? [])) - Math.max(...oldLengths) : 0;
  const newLengths = isTargetAligned
    ? Array(batchSize).fill(Math.max(1, array[0].length - lengthReduction))
    : repeatToLength(oldLengths, batchSize);
  if (batchSize === trace.batchSize && oldLengths.every((length, sample) => length === newLengths[sample])) {
    notes.push(t("The target is unchanged."));
    return updated;
  }
  // A request needs a target of the output's shape.
  const samples = trace.getNestedArray("loss.target.value").map((sample, row) => sample.slice(0, oldLengths[row]));
  const target = repeatToLength(samples, batchSize).map((sample, row) =>
    isTargetAligned ? repeatToLength(sample, newLengths[row]) : sample,
  );
  notes.push(t("The previous target is repeated or truncated to the new shape. Import yours next."));
  return { ...updated, target };
}

/**
 * @param {StepRequest} request
 * @param {NestedArray} target with the shape from `inferTargetShape`
 * @param {import("./target.js").ClassCoding | null} coding null for regression
 * @param {string[]} notes
 * @returns {StepRequest}
 */
export function setTarget(request, target, coding, notes) {
  /** @type {number[]} */
  const elements = [target].flat(Infinity);
  const shape = getShape(target);
  const [loss, hasOneUnit] = [request.loss?.type, shape.at(-1) === 1];
  const updated = { ...setLabels(request, "classes", coding?.names), target };
  if (coding) {
    const { count, getIndex } = coding;
    if (count > MAX_CLASS_COUNT)
      throw new Error(t("The target has over {count} classes. Choose another column.", { count: MAX_CLASS_COUNT }));
    const oneHot = elements.flatMap((value) => Array(count).fill(0).with(getIndex(value), 1));
    updated.target = reshapeArray(oneHot, shape.with(-1, count));
    notes.push(
      translatePlural(
        "The target is read as {count} class, with the loss cross_entropy.",
        "The target is read as {count} classes, with the loss cross_entropy.",
        count,
      ),
    );
    return setAtPath(updated, ["loss", "type"], "cross_entropy");
  }
  const areProbabilities =
    elements.every((element) => element >= 0 && element <= 1) && !(hasOneUnit && loss === "cross_entropy");
  if (!loss?.endsWith("entropy") || areProbabilities || shape.length === 4) return updated;
  notes.push(t("The target is not classes or probabilities, so the loss becomes mse, on a linear output."));
  const last = request.layers.length - 1;
  return setAtPath(setAtPath(updated, ["loss", "type"], "mse"), ["layers", last, "activation"], "linear");
}

/**
 * (batch, unit) or (batch, time, unit), if the array has a row or a number for each sample or step.
 * @param {number[]} shape
 * @param {StepRequest} request
 * @param {Trace} trace
 */
export function inferTargetShape(shape, request, trace) {
  const output = trace.getTensor("loss.target");
  const input = getShape(request.input);
  const isNew = request.input !== trace.request.input && !request.decoder_input;
  const batchSize = request.input === trace.request.input ? trace.batchSize : input[0];
  const hasRowPerSample = isNew && shape[0] === batchSize && (batchSize > 1 || input.length === 2);
  const isImage = output.shape.length === 4 && !hasRowPerSample;
  if (shape.length > 2 || isImage) return shape.length < output.shape.length ? [1, ...shape] : shape;
  const targetTimeStepCount = output.lengths?.length ? output.shape[1] : 0;
  const hasTime = input.length === 3 || trace.getTensor("input.a").lengths?.length;
  const candidateLengths = [isNew ? 0 : targetTimeStepCount, hasTime ? input[1] : 0, targetTimeStepCount].filter(
    (count) => count > 1,
  );
  const [elementCount, rowCount] = [countElements(shape), shape.length === 2 ? shape[0] : 0];
  const timeStepCount = candidateLengths.find(
    (count) =>
      rowCount === batchSize * count ||
      (elementCount === batchSize * count && (targetTimeStepCount || (batchSize === 1 && rowCount > 1))),
  );
  if (timeStepCount) return [batchSize, timeStepCount, elementCount / batchSize / timeStepCount];
  return rowCount === batchSize || elementCount === batchSize || batchSize === 1
    ? [batchSize, elementCount / batchSize]
    : shape.length
      ? shape
      : [1];
}

/**
 * @param {any[]} items
 * @param {number} length
 */
function repeatToLength(items, length) {
  return Array.from({ length }, (_, index) => items[index % items.length]);
}

/**
 * Returns `request` with `names` as one field of its labels. Without `names`, the field is removed.
 * @param {StepRequest} request
 * @param {string} field
 * @param {string[]} [names]
 * @returns {StepRequest}
 */
export function setLabels(request, field, names) {
  const labels = names?.map((name) => [...name].slice(0, MAX_LABEL_LENGTH).join(""));
  return labels || request.labels ? setAtPath(request, ["labels", field], labels) : request;
}
