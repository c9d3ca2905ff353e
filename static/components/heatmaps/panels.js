// Converts a trace's arrays to heatmap panels.

import { splitAddress } from "../../api/trace.js";
import { FRACTION_SCALE, adaptClippedScale, createLinearScale } from "./color-scale.js";
import { formatMathSymbol } from "../text.js";

/**
 * @typedef {import("../../api/trace.js").Trace} Trace
 * @typedef {import("../../api/trace.js").Tensor} Tensor
 */

/**
 * Whether the values of `tensor` lie in [0, 1].
 * @param {Tensor} tensor
 */
export function isFraction({ role, activation }) {
  return role === "gate" || activation === "softmax" || activation === "sigmoid";
}

/**
 * Returns the values of `sample` in the array at `address`, or all values if it has no batch axis.
 * @param {Trace} trace
 * @param {string} address
 * @param {number} sample
 */
export function getSampleValues(trace, address, sample) {
  const { axes, shape } = trace.getTensorByAddress(address);
  const values = trace.getArray(address);
  const sampleSize = values.length / shape[0];
  return axes[0] === "batch" ? values.subarray(sample * sampleSize, (sample + 1) * sampleSize) : values;
}

/**
 * Creates the panel of the array at `address`, showing `sample` if it has a batch axis.
 * @param {Trace} trace
 * @param {string} address
 * @param {number} sample
 * @param {import("./color-scale.js").ColorScale} [scale] by default, a linear scale of this array
 * @returns {import("./cell-grid.js").Panel}
 */
export function createPanel(trace, address, sample, scale) {
  const [name, kind] = splitAddress(address);
  const tensor = trace.getTensor(name);
  const isGradient = kind === "delta" || kind === "grad";
  const values = getSampleValues(trace, address, sample);
  const createScale = () =>
    scale ? adaptClippedScale(scale, values) : createLinearScale(isGradient ? "gradient" : "value", [values]);
  return {
    address,
    symbol: formatMathSymbol(isGradient ? `∂L/∂${tensor.symbol}` : tensor.symbol),
    title: isGradient ? undefined : tensor.title,
    axes: tensor.axes,
    shape: tensor.shape,
    data: trace.getArray(address),
    scale: !isGradient && isFraction(tensor) ? FRACTION_SCALE : createScale(),
    sample: tensor.axes[0] === "batch" ? sample : undefined,
    length: tensor.lengths?.[sample],
    stepLabels: trace.getTokens(tensor, sample),
    rowNames: trace.getUnitNames(name),
  };
}
