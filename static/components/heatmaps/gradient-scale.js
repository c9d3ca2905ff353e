// The color scale shared by every δ and gradient. Its range excludes outliers and rounding error.

import { getMaxAbs } from "./color-scale.js";

/**
 * @typedef {object} Magnitudes The largest absolute value in each slice of one array.
 * @property {Float64Array} slices one for each step of each sample, for each sample, or one for a whole parameter
 * @property {boolean} isParameter
 * @property {boolean} isSequence
 */

/** The scale is logarithmic once layers or steps differ by this factor. */
const LOG_SCALE_RATIO = 20;
/** Decades between the smallest magnitude and the center color, so that the smallest still has a tint. */
const LOG_PADDING_DECADES = 1.5;
/** An outlier exceeds both 1 and the next smaller magnitude by this factor. */
const OUTLIER_RATIO = 100;
/** Clipping never lowers the limit below this, so that it cannot give a vanishing gradient a strong color. */
const MIN_CLIPPED_LIMIT = 0.1;
/** Rounding noise is below this fraction of the limit… */
const NOISE_FRACTION = 1e-12;
/** …and this factor below the next larger magnitude, whereas a vanishing gradient shrinks layer by layer. */
const NOISE_GAP_RATIO = 1e4;

/**
 * Creates one scale for every δ and gradient of `trace`, so that a vanishing gradient has a low intensity.
 * @param {import("../../api/trace.js").Trace} trace
 * @param {string} [mode] "log", "linear", or else log only where the magnitudes span decades
 * @returns {import("./color-scale.js").ColorScale}
 */
export function createSharedGradientScale(trace, mode) {
  const arrays = [...trace.tensors.values()]
    .filter(({ delta, grad }) => delta || grad)
    .map((tensor) => measureSlices(trace, tensor));
  const maximum = getMaxAbs(arrays.map(({ slices }) => getMaxAbs(slices)));
  const limit = maximum > OUTLIER_RATIO ? findLimit(arrays, maximum) : maximum;
  const minimum = findMinimum(arrays, limit);
  const isLog = limit > 0 && mode !== "linear" && (mode === "log" || limit > LOG_SCALE_RATIO * minimum);
  return {
    palette: "gradient",
    limit,
    decades: isLog ? Math.log10(limit) - Math.log10(minimum) + LOG_PADDING_DECADES : undefined,
    isClipping: limit < maximum,
  };
}

/**
 * @param {import("../../api/trace.js").Trace} trace
 * @param {import("../../api/trace.js").Tensor} tensor
 * @returns {Magnitudes}
 */
function measureSlices(trace, { name, grad, lengths, shape }) {
  const values = trace.getArray(`${name}.${grad ? "grad" : "delta"}`);
  const isSequence = Boolean(lengths?.length);
  const slices = new Float64Array(grad ? 1 : shape[0] * (isSequence ? shape[1] : 1));
  const sliceSize = values.length / slices.length;
  for (let index = 0; index < slices.length; index++)
    slices[index] = getMaxAbs(values, index * sliceSize, (index + 1) * sliceSize);
  return { slices, isParameter: Boolean(grad), isSequence };
}

/**
 * Returns the nonzero magnitudes of `lists` in ascending order.
 * @param {ArrayLike<number>[]} lists
 */
function sortMagnitudes(lists) {
  const magnitudes = new Float64Array(lists.reduce((count, list) => count + list.length, 0));
  let offset = 0;
  for (const list of lists) {
    magnitudes.set(list, offset);
    offset += list.length;
  }
  magnitudes.sort();
  return magnitudes.subarray(magnitudes.lastIndexOf(0) + 1);
}

/**
 * Returns the largest magnitude that is not an outlier. At most half of the δ slices are outliers.
 * @param {Magnitudes[]} arrays
 * @param {number} maximum
 */
function findLimit(arrays, maximum) {
  const deltas = sortMagnitudes(arrays.filter(({ isParameter }) => !isParameter).map(({ slices }) => slices));
  const median = deltas[Math.floor((deltas.length - 1) / 2)];
  const lastInlier = sortMagnitudes(arrays.map(({ slices }) => slices)).find(
    (magnitude, index, sorted) => magnitude >= median && sorted[index + 1] > OUTLIER_RATIO * Math.max(magnitude, 1),
  );
  return lastInlier === undefined ? maximum : Math.max(lastInlier, MIN_CLIPPED_LIMIT);
}

/**
 * Returns the smallest magnitude of a layer or time step that is not rounding error.
 * @param {Magnitudes[]} arrays
 * @param {number} limit
 */
function findMinimum(arrays, limit) {
  const magnitudes = arrays.map(({ slices, isSequence }) =>
    isSequence ? slices : [getMaxAbs(slices.filter((magnitude) => magnitude <= limit))],
  );
  let minimum = limit;
  for (const magnitude of sortMagnitudes(magnitudes).reverse()) {
    if (magnitude < NOISE_FRACTION * limit && magnitude * NOISE_GAP_RATIO < minimum) break;
    minimum = Math.min(minimum, magnitude);
  }
  return minimum;
}
