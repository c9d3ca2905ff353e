// The lifecycle of every Plotly chart: it is drawn when its figure or its width changes, and freed once detached.

import { h } from "../../lib/dom.js";
import { renderPlot } from "../../lib/plotly.js";
import { CHART_CONFIG, createChartLayout, exportLayouts } from "../plotly-layout.js";
import { getThemeColor } from "../theme.js";
import { ChartFrame } from "./chart-frame.js";

/**
 * @typedef {import("./figure.js").Figure} Figure
 *
 * @typedef {HTMLElement & {on(type: string, listener: (event: {points: {x: number}[]}) => void): void}} PlotlyElement
 * @typedef {object} Chart
 * @property {HTMLElement} plot
 * @property {Figure} figure
 * @property {ChartFrame} [frame] renders the labels in HTML; without it, Plotly renders them
 * @property {(x: number) => void} [onClick] receives the x of the clicked point
 * @property {number} [drawnWidth] undefined until `figure` is drawn
 */

const LEGEND = { orientation: "h", x: 0, y: 1, yanchor: "bottom" };
/** The part of a framed chart's height that its legend, ticks and title take. */
const FRAME_HEIGHT_PX = 60;

/** @type {Map<unknown, Chart>} Updating a plot is faster than creating one, so plots are reused by key. */
const charts = new Map();

const resizeObserver = new ResizeObserver(() => requestAnimationFrame(drawCharts));

/** @param {string} label the accessible name, and the title of an export */
export const createPlotElement = (label) => h("div", { class: "chart", role: "img", "aria-label": label });

/**
 * Sets the figure that the next `drawCharts` call draws into `chart.plot`.
 * @param {Chart} chart
 * @param {unknown} [key] identifies the chart across updates
 */
export function setChart({ figure: { data, layout }, ...chart }, key = chart.plot) {
  const themedLayout = createChartLayout({ legend: LEGEND, dragmode: false, ...layout });
  charts.set(key, { ...chart, figure: { data, layout: themedLayout } });
}

/**
 * Returns the element of a chart with HTML labels. Attach it, then call `drawCharts`.
 * @param {string} label
 * @param {Figure} figure both axes need a `range`
 * @param {number} height in pixels, including the labels
 * @param {unknown} [key] identifies the chart across updates, if `label` is not unique
 */
export function createFramedChart(label, { data, layout }, height, key = label) {
  const plot = charts.get(key)?.plot ?? createPlotElement(label);
  const frame = charts.get(key)?.frame ?? new ChartFrame(plot);
  const [bgcolor, bordercolor, color] = [getThemeColor("card"), getThemeColor("line"), getThemeColor("ink")];
  const hoverlabel = { bgcolor, bordercolor, font: { color }, namelength: -1 };
  setChart({ plot, frame, figure: { data, layout: { hoverlabel, ...layout } } }, key);
  frame.element.style.setProperty("--height", `${height - FRAME_HEIGHT_PX}px`);
  frame.element.classList.toggle("square", Boolean(layout.yaxis.scaleanchor));
  return frame.element;
}

/** Draws the charts that are new, changed or resized, and frees those that are detached. */
export function drawCharts() {
  // All plots are measured before any is drawn, so that the browser computes the layout once.
  const sizes = Array.from(charts.values(), ({ plot }) => ({ width: plot.clientWidth, height: plot.clientHeight }));
  for (const [index, [key, chart]] of [...charts].entries()) {
    const { plot, frame, figure, onClick } = chart;
    if (!plot.isConnected) {
      resizeObserver.unobserve(plot);
      Plotly.purge(plot);
      charts.delete(key);
      continue;
    }
    resizeObserver.observe(plot);
    const size = sizes[index];
    if (!size.width || size.width === chart.drawnWidth) continue; // a hidden plot has width 0
    chart.drawnWidth = size.width;
    const isFirstDraw = !("data" in plot);
    const layout = { ...(frame?.renderLabels(figure, size) ?? figure.layout), ...size };
    renderPlot(plot, { data: figure.data, layout }, { ...CHART_CONFIG, responsive: false });
    exportLayouts.set(plot, figure.layout);
    if (isFirstDraw && onClick)
      /** @type {PlotlyElement} */ (plot).on("plotly_click", ({ points }) => onClick(points[0].x));
  }
}
