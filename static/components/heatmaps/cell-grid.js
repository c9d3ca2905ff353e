// Maps an array's named axes to the rows and columns of a heatmap.

import { countElements } from "../../api/trace.js";
import { t, translatePlural } from "../../lib/i18n.js";

/**
 * @typedef {object} Panel One array to render as a heatmap.
 * @property {string} [address] its address in the trace, which makes its cells selectable
 * @property {string} symbol the caption as Plotly HTML; see `formatMathSymbol`
 * @property {string} [title]
 * @property {string[]} axes
 * @property {number[]} shape
 * @property {ArrayLike<number>} data in row-major order
 * @property {import("./color-scale.js").ColorScale} scale
 * @property {number} [sample] the index on the first axis to show; by default, all are shown
 * @property {number} [length] the sequence length; later time steps are padding
 * @property {string[]} [stepLabels] a label for each time step
 * @property {string[]} [rowNames] a name for each row
 * @property {string} [axesLabel] replaces the legend's description of the axes
 * @property {boolean} [hasOwnRange] whether the caption states its range
 * @property {{className: string, first: number[], last?: number[]}[]} [outlines] cell ranges to outline
 * @property {string} [visibleAfter] for a panel without `address`: the array that the player must reach to show it
 *
 * @typedef {object} CellGrid
 * @property {number} rowCount including the gaps between tiles
 * @property {number} colCount
 * @property {[number, number]} tileShape a tile's row count and column count
 * @property {boolean} isImage whether the cells should be square
 * @property {string | undefined} xAxis the name of the horizontal axis
 * @property {string | undefined} yAxis the name of the vertical axis
 * @property {string} description the axes and their sizes, localized
 * @property {(row: number, col: number) => number} getOffset the cell's offset in `data`, or −1 in a gap
 * @property {(index: number[]) => [number, number]} getPosition the row and column of an array index
 */

/** A longer vector wraps into several columns. */
const MAX_VECTOR_ROW_COUNT = 12;
/** Up to this many named rows, each row is as high as its name. */
export const MAX_NAMED_ROW_COUNT = 64;

/** @type {Record<string, (count: number) => string>} */
const AXIS_SIZE_FORMATTERS = {
  batch: (count) => translatePlural("{count} sample", "{count} samples", count),
  time: (count) => translatePlural("{count} step", "{count} steps", count),
  key: (count) => translatePlural("{count} key", "{count} keys", count),
  channel: (count) => translatePlural("{count} channel", "{count} channels", count),
  filter: (count) => translatePlural("{count} filter", "{count} filters", count),
  in: (count) => translatePlural("{count} input", "{count} inputs", count),
  token: (count) => translatePlural("{count} token", "{count} tokens", count),
  offset: (count) => translatePlural("{count} offset", "{count} offsets", count),
  unit: (count) => translatePlural("{count} unit", "{count} units", count),
};

/**
 * Formats the size of an axis with its noun, such as "3 channels".
 * @param {string} axis
 * @param {number} count
 */
export function formatAxisSize(axis, count) {
  if (axis === "row" || axis === "col") return String(count);
  return (AXIS_SIZE_FORMATTERS[axis] ?? AXIS_SIZE_FORMATTERS.unit)(count);
}

/**
 * Creates the grid of `panel`. Time runs left to right, row 0 is at the top, and further axes become tiles.
 * @param {Pick<Panel, "axes" | "shape" | "sample" | "rowNames">} panel
 * @param {number} [maxNamedRowCount] the longest vector with `rowNames` that stays in one column
 * @returns {CellGrid}
 */
export function createCellGrid({ axes, shape, sample, rowNames }, maxNamedRowCount = MAX_NAMED_ROW_COUNT) {
  const batchAxisCount = sample === undefined ? 0 : 1;
  const sampleOffset = (sample ?? 0) * countElements(shape.slice(batchAxisCount));
  const [sampleAxes, sizes] = [axes.slice(batchAxisCount), shape.slice(batchAxisCount)];
  const grid =
    sampleAxes.length < 2
      ? createVectorGrid(sampleAxes[0], sizes[0] ?? 1, rowNames ? maxNamedRowCount : MAX_VECTOR_ROW_COUNT)
      : createTiledGrid(sampleAxes, sizes);
  return {
    ...grid,
    getOffset(row, col) {
      const offset = grid.getOffset(row, col);
      return offset < 0 ? offset : sampleOffset + offset;
    },
    getPosition: (index) => grid.getPosition(index.slice(batchAxisCount)),
  };
}

/**
 * @param {string | undefined} axis
 * @param {number} size
 * @param {number} maxRowCount a longer vector wraps into several columns
 * @returns {CellGrid}
 */
function createVectorGrid(axis, size, maxRowCount) {
  const isHorizontal = axis === "time" || axis === "batch";
  const colCount = isHorizontal ? size : size <= maxRowCount ? 1 : 10 * Math.max(1, Math.round(Math.sqrt(size) / 8));
  const rowCount = Math.ceil(size / colCount);
  const description = axis ? formatAxisSize(axis, size) : "";
  return {
    rowCount,
    colCount,
    tileShape: [rowCount, colCount],
    isImage: false,
    xAxis: isHorizontal ? axis : undefined,
    yAxis: isHorizontal || colCount > 1 ? undefined : axis,
    description:
      isHorizontal || colCount === 1
        ? description
        : t("{size}, {count} per row", { size: description, count: colCount }),
    getOffset: (row, col) => (row * colCount + col < size ? row * colCount + col : -1),
    getPosition: ([position = 0]) => [Math.floor(position / colCount), position % colCount],
  };
}

/**
 * @param {string[]} axes
 * @param {number[]} sizes
 * @returns {CellGrid}
 */
function createTiledGrid(axes, sizes) {
  const lastAxis = axes.length - 1;
  const isTransposed = axes[lastAxis - 1] === "time" && axes[lastAxis] !== "key";
  const [rowAxis, colAxis] = isTransposed ? [lastAxis, lastAxis - 1] : [lastAxis - 1, lastAxis];
  const [height, width] = [sizes[rowAxis], sizes[colAxis]];
  const tileCount = countElements(sizes.slice(0, -2));
  // A kernel's tiles form one column per filter; other tiles are in row-major order.
  const isStacked = axes.length === 4 && sizes[1] > 1;
  const tileRows = isStacked ? sizes[1] : Math.max(1, Math.round(Math.sqrt((tileCount * width) / height / 5)));
  const tileCols = Math.ceil(tileCount / tileRows);
  const tileLabel = `${formatAxisSize(axes[rowAxis], height)} × ${formatAxisSize(axes[colAxis], width)}`;
  const outerLabels = axes.slice(0, isStacked ? 2 : 1).map((axis, axisIndex) => formatAxisSize(axis, sizes[axisIndex]));
  return {
    rowCount: (isStacked ? tileRows : Math.ceil(tileCount / tileCols)) * (height + 1) - 1,
    colCount: tileCols * (width + 1) - 1,
    tileShape: [height, width],
    isImage: axes[lastAxis] === "col",
    xAxis: axes[colAxis],
    yAxis: axes[rowAxis],
    description:
      axes.length > 2 ? t("{tiles} of {tile}", { tiles: outerLabels.join(" × "), tile: tileLabel }) : tileLabel,
    getOffset(row, col) {
      const [r, c] = [row % (height + 1), col % (width + 1)];
      const [tileRow, tileCol] = [(row - r) / (height + 1), (col - c) / (width + 1)];
      const tile = isStacked ? tileCol * tileRows + tileRow : tileRow * tileCols + tileCol;
      if (r === height || c === width || tile >= tileCount) return -1;
      return tile * height * width + (isTransposed ? c * height + r : r * width + c);
    },
    getPosition(index) {
      const tile = index.slice(0, -2).reduce((offset, position, axis) => offset * sizes[axis] + position, 0);
      const tileRow = isStacked ? tile % tileRows : Math.floor(tile / tileCols);
      const tileCol = isStacked ? Math.floor(tile / tileRows) : tile % tileCols;
      return [tileRow * (height + 1) + index[rowAxis], tileCol * (width + 1) + index[colAxis]];
    },
  };
}

/**
 * Whether `axis` indexes time steps: as queries ("time") or as attention keys.
 * @param {string | undefined} axis
 */
export function isSequenceAxis(axis) {
  return axis === "time" || axis === "key";
}

/**
 * Whether the cell lies beyond the panel's sequence length.
 * @param {Panel} panel
 * @param {CellGrid} grid
 * @param {number} row
 * @param {number} col
 */
export function isPadding({ length }, { xAxis, yAxis }, row, col) {
  if (length === undefined) return false;
  return (isSequenceAxis(xAxis) && col >= length) || (yAxis === "time" && row >= length);
}
