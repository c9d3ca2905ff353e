// Helpers shared by several figures.

import { formatToken } from "../../components/heatmaps/axis-labels.js";

/** More outlines than this would hide the heatmap below them. */
export const MAX_OUTLINE_COUNT = 1500;

/**
 * Returns the token, or else the number, of each unpadded time step of `sample`.
 * @param {import("../../api/trace.js").Trace} trace
 * @param {string} name a tensor with a time axis
 * @param {number} sample
 */
export function getTimeStepLabels(trace, name, sample) {
  const tensor = trace.getTensor(name);
  const tokens = trace.getTokens(tensor, sample)?.map(formatToken);
  return tokens ?? createRange(tensor.lengths?.[sample] ?? 0).map((timeStep) => String(timeStep + 1));
}

/**
 * Returns [0, 1, …, count − 1].
 * @param {number} count
 */
export function createRange(count) {
  return [...Array(count).keys()];
}
