// Outlines, the time cursor and masks. They are elements above the figures, so moving them re-renders no heatmap.

import { h } from "../../lib/dom.js";
import { getCurrentTimeStep } from "../../state/session.js";
import { publish, state } from "../../state/store.js";
import { formatCellAddress, unravelIndex, parseCellAddress } from "../../api/trace.js";

/**
 * @typedef {import("../../api/trace.js").Cell} Cell
 * @typedef {import("./layout.js").Block} Block
 *
 * @typedef {object} PlaybackProgress The player's position in the pass.
 * @property {string} address the array being computed
 * @property {number | null} timeStep
 * @property {(address: string, timeStep?: number) => boolean} isComputed
 */

export const overlayState = {
  /** @type {Cell[]} The cells from which the selected cell was computed. */
  operands: [],
  /** @type {Cell[]} The cells that the hovered factor or output refers to. */
  hovered: [],
  /** @type {PlaybackProgress | null} */
  progress: null,
  /** @type {{isGiven: (address: string) => boolean, revealed: Set<string>} | null} Set in quiz mode. */
  quiz: null,
};

/**
 * Merges `changes` into `overlayState`, and publishes "overlays".
 * @param {Partial<typeof overlayState>} changes
 */
export function updateOverlays(changes) {
  Object.assign(overlayState, changes);
  publish("overlays");
}

/**
 * Whether neither the player nor quiz mode hides the value of `cell`.
 * @param {Cell} cell
 * @param {number} [timeStep]
 */
export function isValueVisible(cell, timeStep) {
  return (overlayState.progress?.isComputed(cell.address, timeStep) ?? true) && !isHiddenByQuiz(cell);
}

/** @param {Cell} cell */
export function isHiddenByQuiz(cell) {
  return (
    overlayState.quiz !== null &&
    !overlayState.quiz.isGiven(cell.address) &&
    !overlayState.quiz.revealed.has(formatCellAddress(cell))
  );
}

/**
 * Whether `block` displays `cell`.
 * @param {Block} block
 * @param {Cell} cell
 */
export function hasCell({ panel }, { address, index }) {
  const isInBounds =
    index.length === panel.shape.length && index.every((position, axis) => position < panel.shape[axis]);
  return panel.address === address && isInBounds && (panel.sample === undefined || panel.sample === index[0]);
}

/**
 * Returns the CSS position and size of a cell range, at least `minSize` pixels wide and high so that it stays visible.
 * @param {Block} block
 * @param {[number, number]} first row and column
 * @param {[number, number]} [last]
 */
export function getCellRangeStyle({ xs, ys }, [row, col], [lastRow, lastCol] = [row, col], minSize = 0) {
  const [width, height] = [xs[lastCol + 1] - xs[col], ys[lastRow + 1] - ys[row]];
  const [growX, growY] = [Math.max(0, minSize - width), Math.max(0, minSize - height)];
  const toPixels = (/** @type {number} */ length) => `${length}px`;
  return {
    left: toPixels(xs[col] - growX / 2),
    top: toPixels(ys[row] - growY / 2),
    width: toPixels(width + growX),
    height: toPixels(height + growY),
  };
}

/**
 * Creates the overlay elements of `block`, in painting order.
 * @param {Block} block
 */
export function createOverlays(block) {
  const { panel, grid } = block;
  const timeStep = getCurrentTimeStep();
  const hasCursor =
    grid.xAxis === "time" && grid.colCount > 1 && timeStep < grid.colCount && !overlayState.progress && !panel.outlines;
  const createOutlines = (/** @type {string} */ className, /** @type {Cell[]} */ cells) =>
    cells
      .filter((cell) => hasCell(block, cell))
      .map((cell) =>
        h("i", { class: className, style: getCellRangeStyle(block, grid.getPosition(cell.index), undefined, 6) }),
      );
  return [
    ...(hasCursor
      ? [h("i", { class: "cursor", style: getCellRangeStyle(block, [0, timeStep], [grid.rowCount - 1, timeStep]) })]
      : []),
    ...(panel.address ? createQuizMasks(block, panel.address) : []),
    ...(panel.outlines ?? []).map(({ className, first, last = first }) =>
      h("i", { class: className, style: getCellRangeStyle(block, grid.getPosition(first), grid.getPosition(last)) }),
    ),
    ...createPlaybackOverlays(block),
    ...createOutlines("operand", overlayState.operands),
    ...createOutlines("hovered", overlayState.hovered),
    ...createOutlines("selected", state.view.cell ? [parseCellAddress(state.view.cell)] : []),
  ];
}

/** @param {Block} block */
function createPlaybackOverlays(block) {
  const { progress } = overlayState;
  const { panel, grid } = block;
  const address = panel.address ?? panel.visibleAfter;
  if (!progress || !address) return [];
  const [bottom, right] = [grid.rowCount - 1, grid.colCount - 1];
  const validLength = grid.xAxis === "time" ? (panel.length ?? grid.colCount) : grid.colCount;
  const pendingColumns = Array.from({ length: validLength }, (_, col) => col).filter(
    (col) => !progress.isComputed(address, col),
  );
  const masks = pendingColumns.length
    ? [
        h("i", {
          class: "pending-mask",
          style: getCellRangeStyle(block, [0, pendingColumns[0]], [bottom, Math.max(...pendingColumns)]),
        }),
      ]
    : [];
  if (progress.address !== panel.address) return masks;
  const [from, to] = progress.timeStep === null ? [0, right] : [progress.timeStep, progress.timeStep];
  return [...masks, h("i", { class: "active", style: getCellRangeStyle(block, [0, from], [bottom, to]) })];
}

/**
 * @param {Block} block
 * @param {string} address
 */
function createQuizMasks(block, address) {
  const { panel, grid } = block;
  if (!overlayState.quiz || !block.maxLabelLength) return [];
  const masks = [];
  for (let row = 0; row < grid.rowCount; row++) {
    for (let col = 0; col < grid.colCount; col++) {
      const offset = grid.getOffset(row, col);
      if (offset >= 0 && isHiddenByQuiz({ address, index: unravelIndex(offset, panel.shape) })) {
        masks.push(h("i", { class: "quiz-mask", style: getCellRangeStyle(block, [row, col]) }, "?"));
      }
    }
  }
  return masks;
}
