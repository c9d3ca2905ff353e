// Switches between a built-in dataset and custom data, and edits single cells.

import { setAtPath } from "../lib/paths.js";
import { updateRequest, state } from "./store.js";

/** @typedef {import("../api/trace.js").Trace} Trace */

export const DATA_FIELDS = ["input", "target", "lengths", "decoder_input", "labels"];

/**
 * The request with the built-in dataset `task` in place of its data.
 * @param {StepRequest} request
 * @param {string} task
 */
export function setDataset(request, task) {
  const kept = Object.entries(request).filter(([field]) => !DATA_FIELDS.includes(field));
  return /** @type {StepRequest} */ ({ ...Object.fromEntries(kept), data: { task } });
}

/**
 * The request with its built-in dataset, if it has one, replaced by the batch that `trace` holds.
 * @param {StepRequest} request
 * @param {Trace} trace
 */
export function materializeDataset(request, trace) {
  return request.data ? copyTraceData(request, trace) : request;
}

/**
 * @param {StepRequest} request
 * @param {Trace} trace
 * @returns {StepRequest}
 */
function copyTraceData(request, trace) {
  const decoderInput = [...trace.tensors.values()].find(
    (tensor) => tensor.role === "input" && tensor.layer !== "input",
  );
  const labels = Object.entries(trace.response.labels).filter(([, names]) => names);
  const changes = {
    data: undefined,
    lengths: undefined,
    input: getUnpaddedArray(trace, "input.a"),
    target: getUnpaddedArray(trace, "loss.target"),
    decoder_input: decoderInput && getUnpaddedArray(trace, decoderInput.name),
    labels: labels.length ? Object.fromEntries(labels) : undefined,
  };
  return Object.entries(changes).reduce((changed, [field, value]) => setAtPath(changed, [field], value), request);
}

/**
 * @param {Trace} trace
 * @param {string} name
 */
function getUnpaddedArray(trace, name) {
  const { lengths } = trace.getTensor(name);
  return trace
    .getNestedArray(`${name}.value`)
    .map((sample, sampleIndex) => (lengths?.length ? sample.slice(0, lengths[sampleIndex]) : sample));
}

/**
 * Whether the current request can set this cell.
 * @param {Trace} trace
 * @param {import("../api/trace.js").Cell} cell
 */
export function isEditable(trace, { address, index }) {
  const { lengths } = trace.getTensorByAddress(address);
  const isPadding = lengths?.length && index[1] >= lengths[index[0]];
  return trace.isGiven(address) && !isPadding && trace.request === state.step;
}

/**
 * @param {Trace} trace
 * @param {import("../api/trace.js").Cell} cell
 * @param {number} value
 */
export function setCellValue(trace, { address, index }, value) {
  const tensor = trace.getTensorByAddress(address);
  if (tensor.grad) {
    updateRequest(
      setAtPath(state.step, ["params", tensor.name], setAtPath(trace.getNestedArray(address), index, value)),
    );
    return;
  }
  const field = { "input.a": "input", "loss.target": "target" }[tensor.name] ?? "decoder_input";
  let request = copyTraceData(state.step, trace);
  if (tensor.activation === "softmax" && value === 1) {
    // A 1 in a row of probabilities selects that class.
    const axis = tensor.axes.includes("channel") ? 1 : index.length - 1;
    for (let classIndex = 0; classIndex < tensor.shape[axis]; classIndex++)
      request = setAtPath(request, [field, ...index.with(axis, classIndex)], 0);
  }
  updateRequest(setAtPath(request, [field, ...index], value));
}
