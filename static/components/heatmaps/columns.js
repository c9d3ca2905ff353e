// Chooses the cell size of each column of panels, and packs the columns into rows.

import { estimateSymbolWidth, measureTextWidth } from "../text.js";
import { TICK_FONT_SIZE, TICK_LINE_HEIGHT, getRowNames, wrapNames } from "./axis-labels.js";
import { MAX_NAMED_ROW_COUNT, createCellGrid, isSequenceAxis } from "./cell-grid.js";

/**
 * @typedef {import("./cell-grid.js").Panel} Panel
 * @typedef {import("./cell-grid.js").CellGrid} CellGrid
 * @typedef {{panels: (Panel | null)[], grid: CellGrid, cellSize: [number, number], maxLabelLength: number, indent: number,
 *   rowNames: string[][], width: number, widthWithTitles: number}} Column The measured size of one column of panels.
 */

export const COLUMN_GAP = 12;
const TILE_GAP = 8;
const MAX_PANEL_HEIGHT = 190;
/** Row names wrap at this width, or at this fraction of the row width if that is less. */
const [MAX_NAME_WIDTH, MAX_NAME_FRACTION] = [180, 0.45];
const NAME_GAP = 7;

const VALUE_CELL_WIDTH = 60;
const SHORT_VALUE_CELL_WIDTH = 43;
const VALUE_CELL_HEIGHT = 21;
const CELL_WIDTHS = [
  VALUE_CELL_WIDTH,
  SHORT_VALUE_CELL_WIDTH,
  34,
  28,
  24,
  20,
  17,
  15,
  13,
  12,
  11,
  10,
  9,
  8,
  7,
  6,
  5,
  4,
  3,
];
/** An array of at most this many cells always shows its values; one above MAX_LABELED_CELL_COUNT never does. */
const ALWAYS_LABELED_CELL_COUNT = 12;
const MAX_LABELED_CELL_COUNT = 81;
const MAX_LABELED_GROUP_CELL_COUNT = 160;

/**
 * Whether `columns` fit in one row of `contentWidth` pixels with all values labeled.
 * @param {(Panel | null)[][]} columns
 * @param {number} contentWidth
 */
export function isSingleLabeledRow(columns, contentWidth) {
  const packedRows = packColumns(columns, columns.map(createColumnGrid), VALUE_CELL_WIDTH, contentWidth);
  return packedRows.length === 1 && packedRows[0].every((column) => column.maxLabelLength > 0);
}

/** @param {(Panel | null)[]} panels */
function createColumnGrid(panels) {
  return createCellGrid(/** @type {Panel} */ (panels.find(Boolean)));
}

/**
 * Packs the columns into rows, with the largest cells that need no more rows than the smallest readable cells.
 * @param {(Panel | null)[][]} columns
 * @param {number} contentWidth
 */
export function packLargestCells(columns, contentWidth) {
  const grids = columns.map(createColumnGrid);
  const tokens = columns.flat().flatMap((panel) => panel?.stepLabels ?? []);
  const maxSequenceLength = Math.max(0, ...columns.flat().map((panel) => panel?.stepLabels?.length ?? 0));
  const cellCount = grids.reduce((sum, grid) => sum + grid.rowCount * grid.colCount, 0);
  // A short sequence gets space for horizontal tokens, and a longer one for rotated tokens.
  const maxTokenWidth = [...new Set(tokens)].reduce(
    (width, token) => Math.max(width, measureTextWidth(token, TICK_FONT_SIZE)),
    0,
  );
  const tokenCellWidth = Math.min(
    maxTokenWidth + 2,
    maxSequenceLength <= 12 ? SHORT_VALUE_CELL_WIDTH : TICK_LINE_HEIGHT,
  );
  const minReadableWidth =
    cellCount <= 100 ? SHORT_VALUE_CELL_WIDTH : Math.max(cellCount > 4000 ? 3 : 6, tokenCellWidth);
  const minCellWidth = CELL_WIDTHS.findLast((width) => width >= minReadableWidth) ?? VALUE_CELL_WIDTH;
  const densestRows = packColumns(columns, grids, minCellWidth, contentWidth);
  const maxCellWidth = cellCount > MAX_LABELED_GROUP_CELL_COUNT ? SHORT_VALUE_CELL_WIDTH - 1 : VALUE_CELL_WIDTH;
  for (const width of CELL_WIDTHS.filter((candidate) => candidate > minCellWidth && candidate <= maxCellWidth)) {
    const packedRows = packColumns(columns, grids, width, contentWidth);
    if (packedRows.length <= densestRows.length) return packedRows;
  }
  return densestRows;
}

/**
 * @param {(Panel | null)[][]} columns
 * @param {CellGrid[]} grids
 * @param {number} cellWidth
 * @param {number} contentWidth
 */
function packColumns(columns, grids, cellWidth, contentWidth) {
  /** @type {Column[][]} */
  const packedRows = [];
  let usedWidth = Infinity;
  columns.forEach((panels, index) => {
    const column = measureColumn(panels, grids[index], cellWidth, contentWidth);
    if (usedWidth + column.width > contentWidth) {
      packedRows.push([]);
      usedWidth = 0;
    }
    packedRows[packedRows.length - 1].push(column);
    usedWidth += column.width + COLUMN_GAP;
  });
  return packedRows;
}

/**
 * @param {(Panel | null)[]} panels
 * @param {CellGrid} grid
 * @param {number} preferredWidth
 * @param {number} contentWidth
 * @returns {Column}
 */
function measureColumn(panels, grid, preferredWidth, contentWidth) {
  const visiblePanels = panels.filter((panel) => panel !== null);
  const names = wrapNames(
    getRowNames(visiblePanels[0], grid),
    Math.min(MAX_NAME_WIDTH, MAX_NAME_FRACTION * contentWidth),
  );
  const indent = names.lines.length ? names.width + NAME_GAP : 0;
  const [rows, cols] = [
    countDataCells(grid.rowCount, grid.tileShape[0]),
    countDataCells(grid.colCount, grid.tileShape[1]),
  ];
  const maxCellWidth = getMaxCellSize(grid.colCount, grid.tileShape[1], contentWidth - indent);
  const maxCellHeight = getMaxCellSize(grid.rowCount, grid.tileShape[0], MAX_PANEL_HEIGHT);
  const isAlwaysLabeled = rows * cols <= ALWAYS_LABELED_CELL_COUNT && grid.xAxis !== "time";
  let width = Math.min(
    isAlwaysLabeled ? Math.max(preferredWidth, cols === 1 ? VALUE_CELL_WIDTH : SHORT_VALUE_CELL_WIDTH) : preferredWidth,
    maxCellWidth,
  );
  const isLabeled =
    width >= SHORT_VALUE_CELL_WIDTH && rows * cols <= MAX_LABELED_CELL_COUNT && rows <= ALWAYS_LABELED_CELL_COUNT;
  let height = isLabeled
    ? VALUE_CELL_HEIGHT
    : Math.min(rows === 1 ? VALUE_CELL_HEIGHT : Math.max(width, 5), 18, maxCellHeight);
  if (!isLabeled && grid.isImage) width = height = Math.min(width, 24, maxCellHeight);
  if (!isLabeled && !isSequenceAxis(grid.xAxis)) width = Math.min(width, 24);
  if (!isLabeled && cols === 1) width = Math.max(width, 16);
  if (isLabeled && grid.isImage) height = Math.min(26, Math.max(VALUE_CELL_HEIGHT, maxCellHeight));
  // Row names that only number a time axis are subsampled instead.
  if (grid.rowCount <= MAX_NAMED_ROW_COUNT && !(grid.yAxis === "time" && visiblePanels[0].rowNames))
    height = Math.max(height, names.height > TICK_LINE_HEIGHT ? names.height + 4 : names.height);
  const noteWidth = isSequenceAxis(grid.xAxis) ? 0 : measureTextWidth(grid.description, TICK_FONT_SIZE);
  const captionWidths = visiblePanels.map(
    (panel) => estimateSymbolWidth(panel.symbol) + (panel.scale.shared ? 62 : panel.hasOwnRange ? 50 : 0),
  );
  const heatmapWidth = indent + getEdgeOffset(grid.colCount, grid.tileShape[1], width);
  return {
    panels,
    grid,
    cellSize: [width, height],
    maxLabelLength: isLabeled ? Math.floor(width / 7.1) : 0,
    indent,
    rowNames: names.lines,
    width: Math.min(contentWidth, Math.max(heatmapWidth, indent + Math.max(noteWidth, ...captionWidths))),
    widthWithTitles:
      indent +
      Math.max(...visiblePanels.map((panel, row) => captionWidths[row] + measureTextWidth(panel.title ?? "", 10.5))),
  };
}

/**
 * @param {number} count rows or columns, gaps included
 * @param {number} tileSize
 */
function countDataCells(count, tileSize) {
  return ((count + 1) / (tileSize + 1)) * tileSize;
}

/**
 * Returns the pixel offset of cell edge `edge`. A gap is TILE_GAP or one smaller cell: Plotly renders uniform cells
 * faster.
 * @param {number} edge
 * @param {number} tileSize
 * @param {number} size
 */
function getEdgeOffset(edge, tileSize, size) {
  const gapCount = Math.floor(edge / (tileSize + 1));
  return (edge - gapCount) * size + gapCount * Math.min(size, TILE_GAP);
}

/**
 * Returns the `count + 1` pixel edges of cells of `size` pixels, beginning at `start`.
 * @param {number} start
 * @param {number} count
 * @param {number} tileSize
 * @param {number} size
 */
export function computeEdges(start, count, tileSize, size) {
  return Array.from({ length: count + 1 }, (_, edge) => start + getEdgeOffset(edge, tileSize, size));
}

/**
 * Returns the largest cell size at which `count` cells fit in `availableLength` pixels.
 * @param {number} count
 * @param {number} tileSize
 * @param {number} availableLength
 */
function getMaxCellSize(count, tileSize, availableLength) {
  const cellCount = countDataCells(count, tileSize);
  return Math.max(availableLength / count, (availableLength - (count - cellCount) * TILE_GAP) / cellCount);
}
