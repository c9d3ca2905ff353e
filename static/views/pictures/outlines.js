// Converts the kernel position in a sliding-window response to outlines and cells.

import { getCurrentSample } from "../../state/session.js";
import { MAX_OUTLINE_COUNT } from "./time-steps.js";

/**
 * Creates outlines around the unpadded cells (if there is padding) and around the cells in the window.
 * @param {ApiResponse<"pictures/sliding">} response
 */
export function createWindowOutlines({ features, origins, covered }) {
  const unpaddedPositions = origins.map((axis) => [...axis.keys()].filter((position) => axis[position] >= 0));
  const isImage = origins.length === 2;
  /** @type {number[][]} An image has one tile per channel; a sequence's units are the rows of a single tile. */
  const tiles = isImage ? [...features.keys()].map((tile) => [tile, tile]) : [[0, features.length - 1]];
  const createBoxes = (/** @type {string} */ className, /** @type {number[][]} */ positions) => {
    const ranges = computeCartesianProduct([tiles, ...positions.map(findContiguousRanges)]);
    return ranges.map((bounds) => ({
      className,
      first: bounds.map(([first]) => first),
      last: bounds.map(([, last]) => last),
    }));
  };
  const isPadded = unpaddedPositions.some((axis, axisIndex) => axis.length < origins[axisIndex].length);
  return [...(isPadded ? createBoxes("unpadded", unpaddedPositions) : []), ...createBoxes("window", covered)];
}

/**
 * Returns the trace's cells that are in the window.
 * @param {string} sourceAddress the array that the kernel slides over
 * @param {ApiResponse<"pictures/sliding">} response
 * @returns {import("../../api/trace.js").Cell[]}
 */
export function getWindowCells(sourceAddress, { features, origins, covered }) {
  const positions = covered.map((axis, axisIndex) =>
    axis.map((position) => origins[axisIndex][position]).filter((origin) => origin >= 0),
  );
  const axes = positions.length === 2 ? [features, ...positions] : [...positions, features];
  return computeCartesianProduct([[getCurrentSample()], ...axes]).map((index) => ({ address: sourceAddress, index }));
}

/**
 * Returns [first, last] for each run of consecutive `positions`.
 * @param {number[]} positions
 */
function findContiguousRanges(positions) {
  const lasts = positions.filter((position, index) => positions[index + 1] !== position + 1);
  const firsts = positions.filter((position, index) => positions[index - 1] !== position - 1);
  return firsts.map((first, rangeIndex) => [first, lasts[rangeIndex]]);
}

/**
 * Returns the Cartesian product of `lists`, or an empty list if its size exceeds MAX_OUTLINE_COUNT.
 * @template Item
 * @param {Item[][]} lists
 */
function computeCartesianProduct(lists) {
  if (lists.reduce((count, list) => count * list.length, 1) > MAX_OUTLINE_COUNT) return [];
  /** @type {Item[][]} */
  const emptyProduct = [[]];
  return lists.reduce(
    (prefixes, list) => prefixes.flatMap((prefix) => list.map((item) => [...prefix, item])),
    emptyProduct,
  );
}
