// Heatmap layout, as a pure function of panels and a width. Figures, overlays and hit testing all use its result.

import { getColumnNames, layOutTokens } from "./axis-labels.js";
import { isSequenceAxis } from "./cell-grid.js";
import { formatScaleRange } from "./color-scale.js";
import { COLUMN_GAP, computeEdges, isSingleLabeledRow, packLargestCells } from "./columns.js";

/**
 * @typedef {import("./cell-grid.js").Panel} Panel
 * @typedef {import("./cell-grid.js").CellGrid} CellGrid
 *
 * @typedef {object} PanelGroup Columns of related panels, such as a value above its δ.
 * @property {string[]} bands a name for each row of panels
 * @property {(Panel | null)[][]} columns the panels of a column have one shape
 *
 * @typedef {object} Block A positioned panel. Coordinates are pixels from the top left corner of its row.
 * @property {Panel} panel
 * @property {CellGrid} grid
 * @property {number[]} xs the edges of its cell columns
 * @property {number[]} ys the edges of its cell rows
 * @property {number} left the left edge of its panel column
 * @property {number} columnWidth the width of its panel column
 * @property {number} maxLabelLength the number of characters that fit in a cell; 0 if values are not labeled
 * @property {string[][]} rowNames the lines of each row's name
 * @property {import("./axis-labels.js").TickLayout} tokenTicks the ticks of a time axis that has tokens
 * @property {boolean} isLastInColumn whether it is the lowest block of its column
 *
 * @typedef {{name: string, y: number, height: number, blocks: Block[]}} Band
 * @typedef {{width: number, height: number, isNarrow: boolean, bands: Band[], blocks: Block[]}} RowLayout
 */

export const CAPTION_HEIGHT = 21;
const FOOTER_HEIGHT = 17;
const LEGEND_WIDTH = 96;
const NARROW_LEGEND_HEIGHT = 22;
const NARROW_BREAKPOINT = 520;

/**
 * Lays out `groups` in rows of `width` pixels. Each group starts a new row.
 * @param {PanelGroup[]} groups
 * @param {number} width
 * @returns {RowLayout[]}
 */
export function layOutGroups(groups, width) {
  const contentWidth = getContentWidth(width);
  return groups.flatMap((group) =>
    packLargestCells(group.columns, contentWidth).map((columns) => layOutRow(group.bands, columns, width)),
  );
}

/**
 * Whether the columns of `group` fit in one row of `width` pixels with all values labeled.
 * @param {PanelGroup} group
 * @param {number} width
 */
export function isSingleRow(group, width) {
  return isSingleLabeledRow(group.columns, getContentWidth(width));
}

/** @param {number} width */
function getContentWidth(width) {
  return width - (width < NARROW_BREAKPOINT ? 0 : LEGEND_WIDTH) - 4;
}

/**
 * @param {string[]} names
 * @param {import("./columns.js").Column[]} columns
 * @param {number} width
 * @returns {RowLayout}
 */
function layOutRow(names, columns, width) {
  const isNarrow = width < NARROW_BREAKPOINT;
  let freeWidth = columns.reduce(
    (rest, column) => rest - column.width - COLUMN_GAP,
    getContentWidth(width) + COLUMN_GAP,
  );
  for (const column of columns) {
    const extraWidth = column.widthWithTitles - column.width;
    if (extraWidth > 0 && extraWidth <= Math.min(freeWidth, 60))
      [column.width, freeWidth] = [column.widthWithTitles, freeWidth - extraWidth];
  }
  /** @type {Band[]} */
  const bands = [];
  let y = 0;
  names.forEach((name, row) => {
    const top = y + (isNarrow ? NARROW_LEGEND_HEIGHT : 0) + CAPTION_HEIGHT;
    let left = isNarrow ? 2 : LEGEND_WIDTH;
    /** @type {Block[]} */
    const blocks = [];
    for (const { panels, grid, cellSize, maxLabelLength, indent, rowNames, width: columnWidth } of columns) {
      const panel = panels[row];
      const xs = computeEdges(Math.round(left + indent), grid.colCount, grid.tileShape[1], cellSize[0]);
      const ys = computeEdges(Math.round(top), grid.rowCount, grid.tileShape[0], cellSize[1]);
      if (panel) {
        const tokenTicks = layOutTokens(getColumnNames(panel, grid), cellSize[0]);
        const isLastInColumn = !panels.slice(row + 1).some(Boolean);
        blocks.push({
          panel,
          grid,
          xs,
          ys,
          left,
          columnWidth,
          maxLabelLength,
          rowNames,
          tokenTicks,
          isLastInColumn,
        });
      }
      left += columnWidth + COLUMN_GAP;
    }
    if (!blocks.length) return;
    const bottom = Math.max(...blocks.map((block) => block.ys[block.grid.rowCount] + getFooterHeight(block)));
    const height = Math.max(bottom - y, isNarrow ? 0 : getLegendHeight(blocks));
    bands.push({ name, y, height, blocks });
    y += height + 3;
  });
  return { width, height: Math.ceil(y), isNarrow, bands, blocks: bands.flatMap((band) => band.blocks) };
}

/** @param {Block} block */
export function hasFooter({ grid, isLastInColumn }) {
  return isLastInColumn || isSequenceAxis(grid.xAxis);
}

/** @param {Block} block */
function getFooterHeight(block) {
  return hasFooter(block) ? Math.max(FOOTER_HEIGHT, block.tokenTicks.rotatedHeight + 8) : 4;
}

/** @param {Block} block */
export function hasGaps({ xs, ys }) {
  return Math.min(xs[1] - xs[0], ys[1] - ys[0]) >= 9;
}

/**
 * Whether CSS draws the lines between the cells. Plotly then paints one pixel per cell, which is faster.
 * @param {Block} block
 */
export function hasCssGridLines(block) {
  const isUniform = (/** @type {number[]} */ edges) =>
    edges.every((edge, index) => Number.isInteger(edge) && edge === edges[0] + index * (edges[1] - edges[0]));
  return hasGaps(block) && isUniform(block.xs) && isUniform(block.ys);
}

/**
 * Returns one scale for each palette that `blocks` use.
 * @param {Block[]} blocks
 */
export function getLegendScales(blocks) {
  const scales = blocks.map(({ panel }) => panel.scale.shared ?? panel.scale).filter(({ limit }) => limit < Infinity);
  return [...new Map(scales.map((scale) => [scale.palette, scale])).values()];
}

/** @param {Block[]} blocks */
function getLegendHeight(blocks) {
  const axesNoteHeight = blocks.some(({ grid, isLastInColumn }) => isLastInColumn && isSequenceAxis(grid.xAxis))
    ? 14
    : 0;
  return getLegendScales(blocks).reduce(
    (height, scale) => height + 13 + 12 * formatScaleRange(scale).length,
    24 + axesNoteHeight,
  );
}

/**
 * Returns the block, row and column at the point (x, y), or null.
 * @param {RowLayout} rowLayout
 * @param {number} x
 * @param {number} y
 */
export function hitTest(rowLayout, x, y) {
  for (const block of rowLayout.blocks) {
    const [row, col] = [block.ys.findIndex((edge) => edge > y) - 1, block.xs.findIndex((edge) => edge > x) - 1];
    if (row >= 0 && col >= 0 && block.grid.getOffset(row, col) >= 0) return { block, row, col };
  }
  return null;
}
