// Line charts with a logarithmic y axis. Zeros and overflowed values are marked on its edges.

import { t } from "../../lib/i18n.js";
import { formatNumber, getTickInterval } from "../../lib/numbers.js";
import { formatToken } from "../heatmaps/axis-labels.js";
import { SERIES_COLORS } from "../plotly-layout.js";
import { escapeHtml } from "../text.js";
import { createFramedChart } from "./chart.js";

/**
 * @typedef {object} Curve
 * @property {string} name Plotly markup
 * @property {ArrayLike<number | null>} y null is a value that overflowed
 * @property {number[]} [x] by default 1, 2, 3, …
 * @property {string} [color]
 * @property {"dash" | "dot"} [dash] makes it a reference line, which has no markers
 * @property {boolean} [isMarkersOnly] open circles without a line, to overlay another curve
 *
 * @typedef {{height: number, hasLegend?: boolean, key?: unknown}} ChartOptions See `createFramedChart`.
 * @typedef {{title: string, names?: string[] | null}} IndexAxis An x axis whose `names` label 1, 2, 3, …
 */

const MAX_MARKER_COUNT = 60;
const MAX_TICK_NAME_COUNT = 32;

/**
 * Returns the chart's element. Attach it, then call `drawCharts`.
 * @param {string} label
 * @param {Curve[]} curves
 * @param {IndexAxis} xAxis
 * @param {string} yTitle Plotly markup
 * @param {ChartOptions} options
 */
export function createLogChart(label, curves, xAxis, yTitle, { height, hasLegend = curves.length > 1, key }) {
  const range = computeLogRange(curves);
  const lines = curves.map((curve, index) => ({
    ...createLineTrace(curve, curve.color ?? SERIES_COLORS[index % SERIES_COLORS.length]),
    showlegend: hasLegend || curves.length > 1,
  }));
  const markers = curves
    .flatMap(({ y, dash }, index) => (dash ? [] : createOffScaleMarkers(y, lines[index], range)))
    .map((trace, index, all) => ({ ...trace, showlegend: all.findIndex(({ name }) => name === trace.name) === index }));
  const title = { text: t("{size}, log scale", { size: yTitle }), standoff: 6 };
  const layout = {
    showlegend: hasLegend || markers.length > 0,
    hovermode: "x unified",
    xaxis: createIndexAxis(xAxis, Math.max(1, ...lines.flatMap(({ x }) => x))),
    yaxis: { type: "log", range, title, ...computeLogTicks(range) },
  };
  return createFramedChart(label, { data: [...lines, ...markers], layout }, height, key);
}

/** @param {number | null} value */
const isOnLogScale = (value) => value !== null && value > 0 && value < Infinity;

/**
 * @param {Curve} curve
 * @param {string} color
 */
function createLineTrace({ name, x, y, dash, isMarkersOnly }, color) {
  const values = Array.from(y);
  const hasMarkers = !dash && values.filter(isOnLogScale).length <= MAX_MARKER_COUNT;
  return {
    type: "scatter",
    name,
    mode: isMarkersOnly ? "markers" : hasMarkers ? "lines+markers" : "lines",
    x: x ?? values.map((_, index) => index + 1),
    y: values.map((value) => (isOnLogScale(value) ? value : null)),
    text: values.map((value) => formatNumber(value)),
    hovertemplate: "%{text}",
    line: { color, dash, width: dash ? 1.5 : 2 },
    marker: { color, size: isMarkersOnly ? 9 : 5, symbol: isMarkersOnly ? "circle-open" : "circle" },
  };
}

/**
 * Markers on the bottom edge for the zeros of `y`, and on the top edge for its overflowed values.
 * @param {Curve["y"]} y
 * @param {ReturnType<typeof createLineTrace>} lineTrace
 * @param {number[]} range the y axis's limits, as powers of ten
 */
function createOffScaleMarkers(y, lineTrace, [low, high]) {
  const inset = (high - low) / 100;
  return [
    { name: t("exactly 0"), isZero: true, exponent: low + inset, symbol: "x-thin-open" },
    { name: t("overflowed"), isZero: false, exponent: high - inset, symbol: "triangle-up" },
  ].flatMap(({ name, isZero, exponent, symbol }) => {
    const x = lineTrace.x.filter((_, index) => !isOnLogScale(y[index]) && (y[index] === 0) === isZero);
    const marker = { symbol, size: 6, color: lineTrace.line.color };
    const points = { x, y: x.map(() => 10 ** exponent), marker, cliponaxis: false, hoverinfo: "skip" };
    return x.length ? [{ type: "scatter", mode: "markers", name, ...points }] : [];
  });
}

/**
 * The y axis's limits, as powers of ten. They span at least one decade, so that a nearly constant curve looks flat.
 * @param {Curve[]} curves
 */
function computeLogRange(curves) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of curves.flatMap(({ y }) => Array.from(y)).filter(isOnLogScale))
    [low, high] = [Math.min(low, Math.log10(Number(value))), Math.max(high, Math.log10(Number(value)))];
  if (low > high) return [-1, 1];
  const margin = Math.max(0.06 * (high - low), (1.2 - (high - low)) / 2);
  return [Math.max(low - margin, -323), Math.min(high + margin, 304)];
}

/** @param {number[]} range the y axis's limits, as powers of ten */
function computeLogTicks([low, high]) {
  const stride = getTickInterval((high - low) / 7);
  const values = [];
  for (let exponent = Math.floor(low / stride) * stride; exponent <= high; exponent += stride)
    for (const digit of high - low < 2.5 ? [1, 2, 5] : [1]) values.push(Number(`${digit}e${exponent}`));
  const tickvals = values.filter(isOnLogScale);
  return { tickvals, ticktext: tickvals.map((value) => formatNumber(value, 1)) };
}

/**
 * @param {IndexAxis} xAxis
 * @param {number} maxX
 */
function createIndexAxis({ title, names }, maxX) {
  const margin = Math.max(0.4, maxX / 80);
  const range = [1 - Math.min(margin, 0.9), maxX + margin];
  const axis = { title: { text: title, standoff: 6 }, range, showgrid: false };
  if (!names || names.length > MAX_TICK_NAME_COUNT)
    return { ...axis, zeroline: false, dtick: maxX <= 12 ? 1 : undefined };
  const ticktext = names.map((name) => escapeHtml(formatToken(name)));
  return { ...axis, tickvals: names.map((_, index) => index + 1), ticktext, tickNames: names };
}
