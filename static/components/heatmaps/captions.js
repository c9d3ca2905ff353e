// The text in and around a row of heatmaps: values, captions, ticks and legends.

import { formatToWidth, getTickInterval } from "../../lib/numbers.js";
import { getThemeColor } from "../theme.js";
import { t } from "../../lib/i18n.js";
import { TICK_FONT_SIZE, TICK_LINE_HEIGHT } from "./axis-labels.js";
import { isPadding, isSequenceAxis } from "./cell-grid.js";
import { CAPTION_HEIGHT, hasFooter, getLegendScales } from "./layout.js";
import { CLIP_MARKER, DARK_TEXT_COLOR, getCellColors, formatScaleRange } from "./color-scale.js";
import { escapeHtml, estimateSymbolWidth, measureTextWidth } from "../text.js";

/**
 * @typedef {import("./layout.js").Block} Block
 * @typedef {import("./layout.js").RowLayout} RowLayout
 * @typedef {{x: number, y: number, text: string, fontSize?: number, anchor?: "left" | "center" | "below", isStrong?: boolean,
 *   color?: string}} Label `text` is HTML, so user text must pass through `escapeHtml`.
 *   With the anchor "below", it is rotated by 90° and ends at (x, y).
 * @typedef {{x: number, y: number, width: number, scale: import("./color-scale.js").ColorScale}} ColorBar
 */

export const COLOR_BAR_HEIGHT = 6;

/**
 * Returns the color bars of `rowLayout`, and all its labels except the cell values.
 * @param {RowLayout} rowLayout
 */
export function layOutCaptions(rowLayout) {
  const legends = rowLayout.bands.map((band) => layOutLegend(band, rowLayout));
  return {
    labels: [...legends.flatMap((legendLayout) => legendLayout.labels), ...rowLayout.blocks.flatMap(createBlockLabels)],
    bars: legends.flatMap((legendLayout) => legendLayout.bars),
  };
}

/**
 * @param {Block} block
 * @returns {Label[]}
 */
function createBlockLabels(block) {
  const { panel, grid, xs, ys, left, columnWidth } = block;
  const availableWidth = columnWidth + left - xs[0] - estimateSymbolWidth(panel.symbol);
  const [ownRange] = formatScaleRange(panel.scale);
  const range = panel.scale.shared ? `${CLIP_MARKER} ${ownRange}` : panel.hasOwnRange ? ownRange : "";
  const suffix = [[panel.title, range].filter(Boolean).join(", "), range].find(
    (text) => measureTextWidth(text, 10.5) <= availableWidth,
  );
  const caption = `${panel.symbol} <span style="color:${getThemeColor("muted")}">${escapeHtml(suffix ?? range)}</span>`;
  /** @type {Label[]} */
  const labels = [{ x: xs[0], y: ys[0] - CAPTION_HEIGHT / 2 - 1, text: caption, fontSize: 11, isStrong: true }];
  labels.push(...createRowLabels(block));
  if (!hasFooter(block)) return labels;
  const y = ys[grid.rowCount] + 9;
  if (isSequenceAxis(grid.xAxis)) return [...labels, ...createTimeLabels(block, y)];
  return [...labels, { x: xs[0], y, text: escapeHtml(grid.description) }];
}

/**
 * Creates a label for each line of each row's name; only for every nth row if the names would overlap.
 * @param {Block} block
 * @returns {Label[]}
 */
function createRowLabels({ rowNames, xs, ys }) {
  const nameHeight = Math.max(0, ...rowNames.map(({ length }) => length)) * TICK_LINE_HEIGHT;
  const rowHeight = ys[1] - ys[0];
  const stride =
    rowHeight >= nameHeight - 2 ? 1 : Math.min(rowNames.length, getTickInterval((nameHeight + 2) / rowHeight));
  return rowNames.flatMap((lines, row) =>
    ((row + 1) % stride ? [] : lines).map((line, index) => ({
      x: xs[0] - 4,
      y: (ys[row] + ys[row + 1]) / 2 + (index - (lines.length - 1) / 2) * TICK_LINE_HEIGHT,
      text: escapeHtml(line),
      anchor: "left",
    })),
  );
}

/**
 * Creates a label for each cell's value in row-major order, with null in the gaps between tiles.
 * @param {Block} block
 */
export function createValueLabels({ panel, grid, xs, ys, maxLabelLength }) {
  /** @type {(Label | null)[]} */
  const labels = [];
  for (let row = 0; maxLabelLength && row < grid.rowCount; row++) {
    for (let col = 0; col < grid.colCount; col++) {
      const value = panel.data[grid.getOffset(row, col)];
      if (value === undefined) {
        labels.push(null);
        continue;
      }
      const [text, color] = isPadding(panel, grid, row, col)
        ? ["·", getThemeColor("ink")]
        : Number.isFinite(value)
          ? [formatToWidth(value, maxLabelLength), getCellColors(panel.scale, value).text]
          : ["∞", DARK_TEXT_COLOR];
      const [x, y] = [(xs[col] + xs[col + 1]) / 2, (ys[row] + ys[row + 1]) / 2];
      labels.push({ x, y, text, color, fontSize: maxLabelLength > 7 ? 11.5 : 10.5, anchor: "center" });
    }
  }
  return labels;
}

/**
 * Creates the time axis ticks that fit: tokens, or else time step numbers.
 * @param {Block} block
 * @param {number} y
 * @returns {Label[]}
 */
function createTimeLabels({ panel, grid, xs, tokenTicks: { ticks, rotatedHeight } }, y) {
  const width = xs[1] - xs[0];
  if (ticks.length) {
    return ticks.map(({ index, text }) => ({
      x: xs[index] + width / 2,
      y: rotatedHeight ? y - 5 : y,
      text: escapeHtml(text),
      anchor: rotatedHeight ? "below" : "center",
    }));
  }
  const labelWidth = measureTextWidth(String(grid.colCount), TICK_FONT_SIZE) + 5;
  const stride =
    [1, 2, 5, 10, 20, 50, 100, 200, 500].find((count) => count * width >= labelWidth * (count > 2 ? 1.5 : 1)) ?? 1000;
  /** @type {Label[]} */
  const labels = [];
  for (let col = stride - 1; col < (panel.length ?? grid.colCount); col += stride) {
    labels.push({
      x: Math.min(xs[col] + width / 2, xs[grid.colCount] - Math.min(width, labelWidth) / 2 - (stride > 1 ? 6 : 0)),
      y,
      text: String(col + 1),
      anchor: "center",
    });
  }
  return labels;
}

/**
 * Lays out a band's name, color bars and ranges: left of the band, or above it on a narrow screen.
 * @param {import("./layout.js").Band} band
 * @param {RowLayout} rowLayout
 */
function layOutLegend({ name, y: top, blocks }, { isNarrow }) {
  /** @type {Label[]} */
  const labels = [{ x: 0, y: top + 11, text: `<b>${escapeHtml(name)}</b>`, fontSize: 11.5, isStrong: true }];
  /** @type {ColorBar[]} */
  const bars = [];
  let [x, y] = isNarrow ? [measureTextWidth(name, 12.5) + 8, top + 8] : [0, top + 23];
  const hasOwnRange = blocks.some(({ panel }) => panel.hasOwnRange);
  for (const scale of getLegendScales(blocks)) {
    const width = isNarrow ? 30 : 78;
    bars.push({ x, y, width, scale });
    const ranges = hasOwnRange && scale.palette !== "fraction" ? [t("own range")] : formatScaleRange(scale);
    for (const text of isNarrow ? [ranges.join(", ")] : ranges) {
      labels.push(isNarrow ? { x: x + width + 4, y: y + 3, text } : { x, y: y + 14, text });
      [x, y] = isNarrow ? [x + width + measureTextWidth(text, TICK_FONT_SIZE) + 10, y] : [x, y + 12];
    }
    y += isNarrow ? 0 : 13;
  }
  const sequenceBlock = blocks.find(({ grid, isLastInColumn }) => isLastInColumn && isSequenceAxis(grid.xAxis));
  if (sequenceBlock && !isNarrow)
    labels.push({ x, y: y + 4, text: sequenceBlock.panel.axesLabel ?? describeAxes(sequenceBlock.grid) });
  return { labels, bars };
}

/** @param {import("./cell-grid.js").CellGrid} grid */
function describeAxes({ xAxis, yAxis }) {
  if (xAxis === "key") return t("query ↓ key →");
  return yAxis ? t("unit ↓ step →") : t("step →");
}
