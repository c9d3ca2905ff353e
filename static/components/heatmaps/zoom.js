// The zoom dialog: one array as a heatmap that can be zoomed and panned, and as a table.

import { replaceChildren, h, openModal } from "../../lib/dom.js";
import { formatExact, formatNumber, getTickInterval } from "../../lib/numbers.js";
import { selectCell } from "../../state/selection.js";
import { formatCellAddress, unravelIndex } from "../../api/trace.js";
import { t } from "../../lib/i18n.js";
import { describeCell, getColumnNames, getRowNames, layOutTokens, wrapNames } from "./axis-labels.js";
import { CHART_CONFIG, createChartLayout } from "../plotly-layout.js";
import { createCellGrid } from "./cell-grid.js";
import {
  CLIP_MARKER,
  getPlotlyColorAttributes,
  createClipMarkerTrace,
  isClipped,
  normalizeValue,
  formatScaleRange,
} from "./color-scale.js";
import { escapeHtml } from "../text.js";

const MAX_TABLE_SIZE = { rows: 40, cols: 30 };
/** The number of cells initially shown on each side of the clicked cell. */
const INITIAL_RADIUS = { rows: 14, cols: 24 };
const FONT_SIZE = 11;
/** With more clipped cells than this, only the tooltip and the table mark them: each marker is an SVG element. */
const MAX_CLIP_MARKER_COUNT = 2000;
/** The heatmap's maximum height in pixels, without and with row names. */
const [MAX_HEIGHT, MAX_NAMED_HEIGHT] = [370, 620];

/**
 * Opens the zoom dialog for `panel`.
 * @param {import("./cell-grid.js").Panel} panel
 * @param {[number, number]} [centerCell] the row and column, in the panel's inline grid, to center on
 */
export function openZoomDialog(panel, centerCell) {
  const grid = createCellGrid(panel, Infinity);
  const start =
    centerCell && grid.getPosition(unravelIndex(createCellGrid(panel).getOffset(...centerCell), panel.shape));
  const [rowNames, columnNames] = [getRowNames(panel, grid), getColumnNames(panel, grid)];
  const offsets = Array.from({ length: grid.rowCount }, (_, row) =>
    Array.from({ length: grid.colCount }, (_, col) => grid.getOffset(row, col)),
  );
  const plot = h("div", { class: "zoom-plot" });
  const table = h("div", { class: "table-scroll", tabindex: 0, role: "region", "aria-label": t("Values") });
  const summary = [panel.title, grid.description, formatScaleRange(panel.scale).join(", ")].filter(Boolean).join(" · ");
  const help = t("Drag to zoom, and double-click to reset. The table shows the visible range.");
  const dialog = openModal(
    panel.address ?? panel.title ?? "",
    h("p", { class: "muted" }, `${summary}. ${help}`),
    plot,
    table,
  );
  dialog.classList.add("wide");
  dialog.addEventListener("close", () => Plotly.purge(plot));

  const heatmap = {
    type: "heatmap",
    ...getPlotlyColorAttributes(panel.scale),
    x0: 1,
    y0: 1,
    z: offsets.map((row) => row.map((offset) => (offset < 0 ? null : normalizeValue(panel.scale, panel.data[offset])))),
    text: offsets.map((cells, row) =>
      cells.map((offset, col) => {
        if (offset < 0) return "";
        const names = describeCell(panel, grid, row, col);
        return formatClippedValue(panel, offset, formatExact) + (names && `<br>${escapeHtml(names)}`);
      }),
    ),
    hovertemplate: "%{text}<extra></extra>",
    hoverongaps: false,
  };
  const clippedPoints = offsets.flatMap((cells, row) =>
    cells.flatMap((offset, col) => (isClipped(panel.scale, panel.data[offset]) ? [[col + 1, row + 1]] : [])),
  );
  const hasMarkers = clippedPoints.length > 0 && clippedPoints.length <= MAX_CLIP_MARKER_COUNT;
  const traces = hasMarkers ? [heatmap, createClipMarkerTrace(clippedPoints)] : [heatmap];
  const [rowRange, colRange] = [
    getInitialRange(start?.[0], INITIAL_RADIUS.rows, grid.rowCount),
    getInitialRange(start?.[1], INITIAL_RADIUS.cols, grid.colCount),
  ];
  const ticks = { showgrid: false, zeroline: false, tickformat: "d" };
  const wrappedNames = wrapNames(rowNames, Math.min(240, 0.35 * plot.clientWidth), FONT_SIZE);
  const namesHeight = Math.min(MAX_NAMED_HEIGHT, grid.rowCount * (wrappedNames.height + 3));
  const height = Math.max(Math.min(MAX_HEIGHT, 60 + 40 * grid.rowCount), rowNames.length && namesHeight);
  const leftMargin = Math.max(52, wrappedNames.width + 34);
  /** Returns the layout changes that name the rows and columns in the visible ranges. */
  const layOutNames = (/** @type {number[]} */ xRange, /** @type {number[]} */ yRange) => {
    const columns = layOutColumnTicks(columnNames, xRange, plot.clientWidth - leftMargin - 12);
    const rowStride = getTickInterval(wrappedNames.height / (height / Math.abs(yRange[1] - yRange[0])));
    const rowTicks = wrappedNames.lines
      .map((lines, index) => ({ index, text: lines.map(escapeHtml).join("<br>") }))
      .filter(({ index }) => (index + 1) % rowStride === 0);
    return {
      height: height + 50 + columns.rotatedHeight,
      "margin.l": leftMargin,
      "margin.b": 42 + columns.rotatedHeight,
      "xaxis.tickangle": columns.rotatedHeight ? -90 : 0,
      ...createTickUpdate("xaxis", columns.ticks),
      ...createTickUpdate("yaxis", rowTicks),
    };
  };
  const layout = createChartLayout({
    height: height + 50,
    xaxis: {
      ...ticks,
      title: { text: grid.xAxis === "time" ? t("step") : t("column"), standoff: 6 },
      range: colRange,
      dtick: grid.colCount < 12 ? 1 : undefined,
    },
    yaxis: {
      ...ticks,
      title: { text: grid.yAxis === "unit" ? t("unit") : t("row"), standoff: 6 },
      range: rowRange.toReversed(),
      dtick: grid.rowCount < 12 ? 1 : undefined,
    },
  });
  Plotly.newPlot(plot, traces, layout, { ...CHART_CONFIG, doubleClick: "autosize" }).then(
    (/** @type {PlotlyObject} */ graph) => {
      const renderTable = () => {
        const [top, left] = [graph.layout.yaxis, graph.layout.xaxis].map(({ range }) =>
          Math.max(0, Math.round(Math.min(...range)) - 1),
        );
        replaceChildren(table, createValueTable(panel, offsets, top, left, { rowNames, columnNames }));
      };
      const handleRangeChange = () => {
        if (rowNames.length || columnNames.length)
          Plotly.relayout(plot, layOutNames(graph.layout.xaxis.range, graph.layout.yaxis.range));
        renderTable();
      };
      // `layOutNames` causes this event too, and only its update has "margin.l".
      graph.on("plotly_relayout", (/** @type {PlotlyObject} */ update) => "margin.l" in update || handleRangeChange());
      graph.on("plotly_click", (/** @type {PlotlyObject} */ { points: [{ x, y }] }) => {
        if (!panel.address) return;
        selectCell(
          formatCellAddress({ address: panel.address, index: unravelIndex(offsets[y - 1][x - 1], panel.shape) }),
        );
        dialog.close();
      });
      handleRangeChange();
    },
  );
}

/**
 * Lays out the ticks of `tokens`, as Plotly HTML, for `range` on an axis of `width` pixels.
 * @param {string[]} tokens
 * @param {number[]} range in columns, counted from 1
 * @param {number} width
 */
function layOutColumnTicks(tokens, [low, high], width) {
  const { ticks, rotatedHeight } = layOutTokens(tokens, width / (high - low), FONT_SIZE);
  return { ticks: ticks.map(({ index, text }) => ({ index, text: escapeHtml(text) })), rotatedHeight };
}

/**
 * Returns the `Plotly.relayout` update that sets the ticks of `axis`. Without `ticks`, the numeric ticks stay.
 * @param {string} axis
 * @param {{index: number, text: string}[]} ticks
 */
function createTickUpdate(axis, ticks) {
  if (!ticks.length) return {};
  return {
    [`${axis}.tickmode`]: "array",
    [`${axis}.tickvals`]: ticks.map(({ index }) => index + 1),
    [`${axis}.ticktext`]: ticks.map(({ text }) => text),
  };
}

/**
 * Formats the value at `offset`, with a marker if the shared scale clips it.
 * @param {import("./cell-grid.js").Panel} panel
 * @param {number} offset
 * @param {(value: number) => string} formatValue
 */
function formatClippedValue({ data, scale }, offset, formatValue) {
  return (isClipped(scale, data[offset]) ? `${CLIP_MARKER} ` : "") + formatValue(data[offset]);
}

/**
 * @param {number | undefined} center
 * @param {number} radius
 * @param {number} size
 */
function getInitialRange(center, radius, size) {
  return center === undefined
    ? [0.5, size + 0.5]
    : [Math.max(0, center - radius) + 0.5, Math.min(size, center + radius + 1) + 0.5];
}

/**
 * @param {import("./cell-grid.js").Panel} panel
 * @param {number[][]} offsets
 * @param {number} top
 * @param {number} left
 * @param {{rowNames: string[], columnNames: string[]}} names
 */
function createValueTable(panel, offsets, top, left, { rowNames, columnNames }) {
  const rows = offsets.slice(top, top + MAX_TABLE_SIZE.rows).map((row) => row.slice(left, left + MAX_TABLE_SIZE.cols));
  const headerCells = (rows[0] ?? []).map((_, col) =>
    h("th", { scope: "col" }, left + col + 1, columnNames[left + col] && h("div", {}, columnNames[left + col])),
  );
  const body = rows.map((row, rowIndex) =>
    h(
      "tr",
      {},
      h("th", { scope: "row" }, rowNames[top + rowIndex] ?? top + rowIndex + 1),
      row.map((offset) =>
        h("td", {}, offset < 0 ? "" : formatClippedValue(panel, offset, (value) => formatNumber(value, 6))),
      ),
    ),
  );
  return h("table", { class: "numbers" }, h("thead", {}, h("tr", {}, h("td"), headerCells)), h("tbody", {}, body));
}
