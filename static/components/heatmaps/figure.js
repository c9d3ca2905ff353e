// Converts row layouts to a Plotly figure: one pair of axes in pixels, with a trace for each block.

import { FONT_FAMILY, getThemeColor } from "../theme.js";
import { TICK_FONT_SIZE } from "./axis-labels.js";
import { COLOR_BAR_HEIGHT, layOutCaptions, createValueLabels } from "./captions.js";
import { isPadding } from "./cell-grid.js";
import { hasGaps, hasCssGridLines } from "./layout.js";
import { getPlotlyColorAttributes, createClipMarkerTrace, isClipped, normalizeValue } from "./color-scale.js";

/**
 * @typedef {import("./layout.js").Block} Block
 * @typedef {import("./layout.js").RowLayout} RowLayout
 */

/** Smaller cells are downsampled, keeping the value with the largest magnitude. */
const MIN_CELL_PIXELS = 2;
/** Clipped cells within a square of this side share one marker. */
const CLIP_MARKER_PIXELS = 9;
const [PADDING, OVERFLOW] = [0, 1];

/**
 * Stacks `rowLayouts` into one figure.
 * @param {RowLayout[]} rowLayouts
 * @param {boolean} includeText true for an export. On the page, label-layer.js renders the text ten times faster.
 */
export function createFigure(rowLayouts, includeText) {
  /** @type {PlotlyObject[]} */
  const data = [];
  /** @type {PlotlyObject[]} */
  const annotations = [];
  let top = 0;
  for (const rowLayout of rowLayouts) {
    const captions = includeText && layOutCaptions(rowLayout);
    const traces = rowLayout.blocks.flatMap((block) => [
      ...createHeatmapTraces(block, includeText),
      ...createClipMarkers(block),
    ]);
    const valueLabels = includeText
      ? rowLayout.blocks.flatMap(createValueLabels).filter((label) => label !== null)
      : [];
    const offset = top;
    if (captions) {
      const horizontalLabels = captions.labels.filter(({ anchor }) => anchor !== "below");
      traces.push(...captions.bars.map(createColorBarTrace), createTextTrace([...horizontalLabels, ...valueLabels]));
      const rotatedLabels = captions.labels.filter(({ anchor }) => anchor === "below");
      annotations.push(...rotatedLabels.map((label) => createRotatedAnnotation(label, offset)));
    }
    data.push(...traces.map((trace) => ({ ...trace, y: trace.y.map((/** @type {number} */ y) => y + offset) })));
    top += rowLayout.height;
  }
  const axis = { visible: false, fixedrange: true, type: "linear" };
  const layout = {
    width: rowLayouts[0].width,
    height: top,
    margin: { l: 0, r: 0, t: 0, b: 0, autoexpand: false },
    xaxis: { ...axis, range: [0, rowLayouts[0].width] },
    yaxis: { ...axis, range: [top, 0] },
    font: { family: FONT_FAMILY },
    paper_bgcolor: getThemeColor("card"),
    plot_bgcolor: getThemeColor("card"),
    showlegend: false,
    hovermode: false,
    annotations,
  };
  return { data, layout };
}

/**
 * @param {Block} block
 * @param {boolean} includeText true for an export. On the page, label-layer.js renders the text ten times faster.
 * @returns {PlotlyObject[]}
 */
function createHeatmapTraces(block, includeText) {
  const { panel, xs, ys } = block;
  const [colStride, rowStride] = [getDownsampleStride(xs), getDownsampleStride(ys)];
  const { values, maskValues } = downsampleValues(block, colStride, rowStride);
  const gap = hasGaps(block) && (includeText || !hasCssGridLines(block)) ? 1 : 0;
  const geometry = {
    type: "heatmap",
    x: downsampleEdges(xs, colStride),
    y: downsampleEdges(ys, rowStride),
    xgap: gap,
    ygap: gap,
  };
  /** @type {PlotlyObject[]} */
  const traces = [
    {
      ...geometry,
      ...getPlotlyColorAttributes(panel.scale),
      meta: panel.address,
      z: values.map((row) => row.map((value) => (value === null ? null : normalizeValue(panel.scale, value)))),
    },
  ];
  if (maskValues) {
    const colorscale = [
      [0, getThemeColor("padding")],
      [1, getThemeColor("overflow")],
    ];
    traces.push({ ...geometry, z: maskValues, zmin: 0, zmax: 1, colorscale, showscale: false });
  }
  return traces;
}

/**
 * Creates a trace with a marker in the top right corner of each clipped cell, or no trace if none is clipped.
 * @param {Block} block
 * @returns {PlotlyObject[]}
 */
function createClipMarkers(block) {
  const { panel, grid, xs, ys } = block;
  // An array with its own range is marked in its caption; markers would cover its cells if they are small.
  if (!(panel.scale.isClipping || (panel.scale.shared && hasGaps(block)))) return [];
  /** @type {Map<string, number[]>} */
  const points = new Map();
  for (let row = 0; row < grid.rowCount; row++) {
    for (let col = 0; col < grid.colCount; col++) {
      if (!isClipped(panel.scale, panel.data[grid.getOffset(row, col)]) || isPadding(panel, grid, row, col)) continue;
      const [centerX, centerY] = [(xs[col] + xs[col + 1]) / 2, (ys[row] + ys[row + 1]) / 2];
      const point = [Math.max(xs[col + 1] - 5, centerX), Math.min(ys[row] + 4, centerY)];
      points.set(point.map((pixel) => Math.floor(pixel / CLIP_MARKER_PIXELS)).join(), point);
    }
  }
  return points.size ? [createClipMarkerTrace([...points.values()])] : [];
}

/** @param {number[]} edges */
function getDownsampleStride(edges) {
  return Math.max(1, Math.round(MIN_CELL_PIXELS / (edges[1] - edges[0])));
}

/**
 * @param {number[]} edges
 * @param {number} stride
 */
function downsampleEdges(edges, stride) {
  if (stride === 1) return edges;
  const [start, end, count] = [edges[0], edges[edges.length - 1], Math.ceil((edges.length - 1) / stride)];
  return Array.from({ length: count + 1 }, (_, edge) => start + ((end - start) * edge) / count);
}

/**
 * Returns `values`, with null in gaps, and `maskValues`, which marks padding and overflow (null if there is none).
 * @param {Block} block
 * @param {number} colStride
 * @param {number} rowStride
 */
function downsampleValues({ panel, grid }, colStride, rowStride) {
  /** @returns {(number | null)[][]} */
  const createEmptyMatrix = () =>
    Array.from({ length: Math.ceil(grid.rowCount / rowStride) }, () =>
      Array(Math.ceil(grid.colCount / colStride)).fill(null),
    );
  const values = createEmptyMatrix();
  /** @type {(number | null)[][] | null} */
  let maskValues = null;
  for (let row = 0; row < grid.rowCount; row++) {
    const r = Math.floor(row / rowStride);
    for (let col = 0; col < grid.colCount; col++) {
      const offset = grid.getOffset(row, col);
      if (offset < 0) continue;
      const value = panel.data[offset];
      const c = Math.floor(col / colStride);
      if (isPadding(panel, grid, row, col)) (maskValues ??= createEmptyMatrix())[r][c] ??= PADDING;
      else if (!Number.isFinite(value)) (maskValues ??= createEmptyMatrix())[r][c] = OVERFLOW;
      else if (Math.abs(value) >= Math.abs(values[r][c] ?? 0)) values[r][c] = value;
    }
  }
  return { values, maskValues };
}

/** @param {import("./captions.js").ColorBar} bar */
function createColorBarTrace({ x, y, width, scale }) {
  const colorAttributes = getPlotlyColorAttributes(scale);
  const ramp = Array.from({ length: 25 }, (_, stop) => colorAttributes.zmin + ((1 - colorAttributes.zmin) * stop) / 24);
  const edges = Array.from({ length: 26 }, (_, edge) => x + (width * edge) / 25);
  return { type: "heatmap", ...colorAttributes, z: [ramp], x: edges, y: [y, y + COLOR_BAR_HEIGHT] };
}

/**
 * A text trace cannot rotate its labels, so a rotated one becomes an annotation.
 * @param {import("./captions.js").Label} label
 * @param {number} rowTop the row's offset in the figure, in pixels
 */
function createRotatedAnnotation({ x, y, text }, rowTop) {
  const font = { size: TICK_FONT_SIZE, color: getThemeColor("muted") };
  return { x, y: y + rowTop, text, font, textangle: -90, yanchor: "top", showarrow: false, borderpad: 0 };
}

/** @param {import("./captions.js").Label[]} labels */
function createTextTrace(labels) {
  const [textColor, mutedColor] = [getThemeColor("ink"), getThemeColor("muted")];
  return {
    type: "scatter",
    mode: "text",
    x: labels.map((label) => label.x),
    y: labels.map((label) => label.y),
    text: labels.map((label) => label.text),
    textposition: labels.map((label) => `middle ${label.anchor ?? "right"}`),
    textfont: {
      size: labels.map((label) => label.fontSize ?? TICK_FONT_SIZE),
      color: labels.map((label) => label.color ?? (label.isStrong ? textColor : mutedColor)),
    },
  };
}
