// Axis labels of a heatmap (tokens, classes, features and targets), and their layout beside its cells.

import { measureTextWidth, wrapText } from "../text.js";
import { isSequenceAxis } from "./cell-grid.js";

/**
 * @typedef {import("./cell-grid.js").Panel} Panel
 * @typedef {import("./cell-grid.js").CellGrid} CellGrid
 *
 * @typedef {object} TickLayout
 * @property {{index: number, text: string}[]} ticks
 * @property {number} rotatedHeight the height in pixels of the ticks if they are rotated by 90°; 0 if they are horizontal
 */

export const TICK_FONT_SIZE = 10;
export const TICK_LINE_HEIGHT = 11;

/**
 * Returns `token`, with a visible symbol for a space.
 * @param {string} token
 */
export function formatToken(token) {
  return token === " " ? "␣" : token;
}

/**
 * Returns a name for each row of `grid`, or an empty list.
 * @param {Panel} panel
 * @param {CellGrid} grid
 */
export function getRowNames({ rowNames, stepLabels }, { yAxis, rowCount }) {
  return ((yAxis && rowNames) || (yAxis === "time" && stepLabels?.map(formatToken)) || []).slice(0, rowCount);
}

/**
 * Returns a token for each unpadded column of `grid`, or an empty list.
 * @param {Panel} panel
 * @param {CellGrid} grid
 */
export function getColumnNames({ stepLabels = [], length }, { xAxis, colCount }) {
  return isSequenceAxis(xAxis) ? stepLabels.slice(0, length ?? colCount).map(formatToken) : [];
}

/**
 * Returns the names of the cell's row and column as plain text, or "" if neither has a name.
 * @param {Panel} panel
 * @param {CellGrid} grid
 * @param {number} row
 * @param {number} col
 */
export function describeCell(panel, grid, row, col) {
  const { rowNames, stepLabels, length = Infinity } = panel;
  const describeStep = (/** @type {number} */ index) =>
    stepLabels?.[index] !== undefined && index < length && `“${formatToken(stepLabels[index])}”`;
  // A long vector wraps into several rows, and then has no `yAxis`.
  const rowName =
    rowNames?.[grid.yAxis ? row : row * grid.colCount + col] ?? (grid.yAxis === "time" && describeStep(row));
  const columnName = isSequenceAxis(grid.xAxis) && describeStep(col);
  return [rowName, columnName].filter(Boolean).join(grid.xAxis === "key" ? " → " : " · ");
}

/**
 * Wraps `names` to `maxWidth` pixels. Returns each name's lines, the widest line's width and the tallest name's height.
 * @param {string[]} names
 * @param {number} maxWidth
 * @param {number} [fontSize]
 */
export function wrapNames(names, maxWidth, fontSize = TICK_FONT_SIZE) {
  const lines = names.map((name) => wrapText(name, maxWidth, fontSize));
  return {
    lines,
    width: Math.max(0, ...lines.flat().map((line) => measureTextWidth(line, fontSize))),
    height: Math.max(0, ...lines.map(({ length }) => length)) * (fontSize + 1),
  };
}

/**
 * Lays out `tokens` under columns that are `pitch` pixels apart: horizontal if all fit, otherwise rotated. If rotated
 * tokens would overlap too, only every nth is kept, with its time step.
 * @param {string[]} tokens
 * @param {number} pitch
 * @param {number} [fontSize]
 * @returns {TickLayout}
 */
export function layOutTokens(tokens, pitch, fontSize = TICK_FONT_SIZE) {
  const measureMaxWidth = (/** @type {TickLayout["ticks"]} */ ticks) =>
    Math.max(0, ...ticks.map(({ text }) => measureTextWidth(text, fontSize)));
  const allTicks = tokens.map((token, index) => ({ index, text: formatToken(token) }));
  const gap = allTicks.every(({ text }) => text.length === 1) ? -1 : 2;
  if (measureMaxWidth(allTicks) + gap <= pitch) return { ticks: allTicks, rotatedHeight: 0 };
  const stride = pitch >= fontSize ? 1 : Math.ceil((fontSize + 4) / pitch);
  // Each tick is in the middle of its stride, so none extends past the axis. A short sample has one stride.
  const strideLength = Math.min(stride, tokens.length);
  const ticks = allTicks
    .slice(0, tokens.length - (tokens.length % strideLength))
    .filter(({ index }) => index % strideLength === Math.floor(strideLength / 2))
    .map(({ index, text }) => ({ index, text: stride > 1 ? `${text} · ${index + 1}` : text }));
  return { ticks, rotatedHeight: Math.ceil(measureMaxWidth(ticks)) };
}
