// Imported data: which arrays or columns are the input and the target, and what their axes mean.

import { h } from "../lib/dom.js";
import { formatCount, formatShape } from "../lib/numbers.js";
import { materializeDataset } from "../state/custom-data.js";
import { state } from "../state/store.js";
import { reshapeArray, getShape } from "../api/trace.js";
import { t } from "../lib/i18n.js";
import { listBatchLayouts, inferTargetShape, setInput, setLabels, setTarget } from "./batch.js";
import { resolveColumns } from "./columns.js";
import { formatPreviewRows, createTable } from "./form.js";
import { TARGET_NAME_PATTERN, resolveClassCoding } from "./target.js";

/**
 * @import { Trace } from "../api/trace.js"
 * @import { FormState } from "./form.js"
 * @import { DataSelection, ParseResult } from "./types.js"
 */

/** The default maximum number of a file's rows in the batch. */
const DEFAULT_ROW_COUNT = 512;
/** By default a matrix with more rows than this, and few columns, is not an image. */
const MAX_IMAGE_HEIGHT = 64;
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;
const INPUT_NAME_PATTERNS = { input: /^(x|inputs?|input\.a\.value)$/i, decoder_input: /decoder/ };
/** @type {LayerSpec[]} */
const DENSE_LAYERS = [
  { type: "dense", name: "hidden", units: 8, activation: "tanh" },
  { type: "dense", name: "out", units: 1 },
];

/**
 * @param {string} field input, decoder_input or target
 * @param {ParseResult} parseResult
 * @param {FormState} formState
 * @param {Trace} trace
 * @returns {import("./types.js").Proposal}
 */
export function proposeData(field, parseResult, formState, trace) {
  const selection = (parseResult.columns ? resolveColumns : resolveArrays)(field, parseResult, formState);
  const { form, error } = selection;
  if (error) return { form, notes: [], error };
  if (selection.input === undefined && selection.target === undefined)
    return { form, notes: [t("Choose a column to use.")] };
  const layout = selection.input === undefined ? null : resolveLayout(field, selection, parseResult, formState, trace);
  if (layout === undefined) return { form, notes: [t("The array's number of axes is not supported for this field.")] };
  const rowCount = getShape(selection.input ?? selection.target)[0];
  const areRowsSamples = layout ? layout.shape[0] === rowCount : trace.batchSize > 1;
  const indices =
    rowCount > DEFAULT_ROW_COUNT &&
    !parseResult.isImage &&
    resolveRowIndices(rowCount, areRowsSamples, formState, form);
  const selectRows = (/** @type {any} */ array) =>
    indices && array?.length === rowCount ? indices.map((index) => array[index]) : array;
  const [input, target] = [selection.input, selection.target].map(selectRows);

  /** @type {string[]} */
  const notes = [];
  let request = materializeDataset(state.step, trace);
  let replacesLayers = false;
  if (layout) {
    const layouts = listBatchLayouts(getShape(input));
    const { shape, keepsColumns } = layouts.find(({ label }) => label === layout.label) ?? layouts[0];
    const options = getLayouts(field, input).map(
      (candidate) =>
        /** @type {[string, string]} */ ([candidate.label, `${candidate.label}: ${formatShape(candidate.shape)}`]),
    );
    form.push(formState.createSelect("layout", t("Layout"), options, layout.label).createRow());
    const batch = reshapeArray([input].flat(Infinity), shape);
    const needsMoreAxes =
      trace.getTensor("input.a").shape.length > 2 && !/^(dense|flatten)$/.test(request.layers[0].type);
    replacesLayers = shape.length === 2 && needsMoreAxes;
    if (replacesLayers) {
      request = { layers: DENSE_LAYERS, input: batch, target: batch.map(() => [0]) };
      notes.push(t("The current layers need images or sequences, so a small dense network replaces them."));
      if (target === undefined) notes.push(t("The target is 0 until you choose a target column or import one."));
    } else {
      request = setInput(request, field, batch, trace, target === undefined ? notes : []);
    }
    if (field === "input") {
      request = setLabels(request, "features", keepsColumns ? selection.inputNames : undefined);
      const lengths = selectRows(parseResult.arrays.lengths)?.slice?.(0, shape[0]);
      if (lengths && !replacesLayers) request = { ...request, lengths };
    }
  }
  if (target !== undefined) {
    const shape = inferTargetShape(getShape(target), request, trace);
    const output = trace.getTensor("loss.target").shape;
    const outputCount = replacesLayers || output.length === 4 ? 0 : (output.at(-1) ?? 0);
    const { coding = null, row } =
      shape.at(-1) === 1 && shape.length < 4 ? resolveClassCoding(selection, request, outputCount, formState) : {};
    form.push(row);
    request = setTarget(request, reshapeArray([target].flat(Infinity), shape), coding, notes);
    const keepsColumns = !coding && shape.length < 4 && selection.targetNames?.length === shape.at(-1);
    request = setLabels(request, "targets", keepsColumns ? selection.targetNames : undefined);
  }
  return { form, notes, step: request, view: replacesLayers ? { name: "step" } : undefined };
}

/**
 * @param {string} field
 * @param {any} input
 */
function getLayouts(field, input) {
  return listBatchLayouts(getShape(input)).filter(({ shape }) => field === "input" || shape.length === 3);
}

/**
 * Returns the chosen layout of the input, or else the one that suits the network; undefined if it has none.
 * @param {string} field
 * @param {DataSelection} selection
 * @param {ParseResult} parseResult
 * @param {FormState} formState
 * @param {Trace} trace
 */
function resolveLayout(field, { input, hasRecords }, parseResult, formState, trace) {
  const layouts = getLayouts(field, input);
  const [rowCount, columnCount] = getShape(input);
  const rank = parseResult.isImage ? 4 : trace.getTensor("input.a").shape.length;
  const isTable = hasRecords || (parseResult.columns && rowCount > Math.max(MAX_IMAGE_HEIGHT, 4 * columnCount));
  const candidates = layouts.filter(({ shape }) => shape.length === rank);
  // A 16 × 16 matrix is one image, unless its rows are records.
  const isOneImage = !isTable && rowCount === columnCount;
  const defaultLayout =
    rank === 4 && (isTable || isOneImage)
      ? candidates.find(({ shape }) => (isOneImage ? shape[0] === 1 : shape[0] === rowCount && shape[2] > 1))
      : candidates[0];
  return layouts.find(({ label }) => label === formState.values.get("layout")) ?? defaultLayout ?? layouts.at(0);
}

/**
 * Appends the controls for a subset of rows to `form`, and returns the subset's indices in ascending order.
 * They depend only on the counts, so an input and a target from separate files stay paired.
 * @param {number} rowCount
 * @param {boolean} areRowsSamples false if they are time steps, which must be consecutive
 * @param {FormState} formState
 * @param {import("../lib/dom.js").Child[]} form
 */
function resolveRowIndices(rowCount, areRowsSamples, formState, form) {
  const label = t("Rows to use, of {count}", { count: formatCount(rowCount) });
  const count = formState.createCountInput("rows", label, DEFAULT_ROW_COUNT, rowCount);
  /** @type {[string, string][]} */
  const methods = [
    ["spread", t("from the whole file")],
    ["first", t("first rows")],
  ];
  const method = formState.createSelect(
    "row-selection",
    t("Row selection"),
    methods,
    areRowsSamples ? "spread" : "first",
  );
  form.push(count.row, count.value < rowCount && method.createRow());
  const getStart = (/** @type {number} */ interval) => Math.floor((interval * rowCount) / count.value);
  // One row from each interval. The offset varies, because a fixed stride would alias with alternating classes.
  return Array.from({ length: count.value }, (_, index) => {
    const offset = Math.floor(((index * GOLDEN_RATIO) % 1) * (getStart(index + 1) - getStart(index)));
    return method.value === "first" ? index : getStart(index) + offset;
  });
}

/**
 * @param {string} field
 * @param {ParseResult} parseResult
 * @param {FormState} formState
 * @returns {DataSelection}
 */
function resolveArrays(field, { arrays, isImage }, formState) {
  const names = Object.keys(arrays);
  const options = names.map(
    (name) => /** @type {[string, string]} */ ([name, `${name} (${formatShape(getShape(arrays[name]))})`]),
  );
  const findName = (/** @type {RegExp} */ pattern) => names.find((name) => pattern.test(name));
  const arraySelect = formState.createSelect(
    `array-${field}`,
    t("Array"),
    options,
    findName({ ...INPUT_NAME_PATTERNS }[field] ?? TARGET_NAME_PATTERN),
  );
  const array = arrays[arraySelect.value];
  const shape = h(
    "p",
    { class: "hint" },
    t("Parsed an array of shape {shape}.", { shape: formatShape(getShape(array)) }),
  );
  const form = isImage
    ? []
    : [arraySelect.createRow() || shape, createTable(t("Parsed values"), [], formatPreviewRows(array))];
  if (field === "target") return { form, target: array };
  if (names.length === 1) return { form, input: array };
  const targetSelect = formState.createSelect(
    "target",
    t("Target"),
    [["", t("not in this file")], ...options],
    findName(TARGET_NAME_PATTERN),
  );
  return {
    form: [...form, targetSelect.createRow()],
    input: array,
    target: targetSelect.value ? arrays[targetSelect.value] : undefined,
  };
}
