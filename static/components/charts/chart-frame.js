// A chart's legend, ticks and axis titles in HTML. Plotly forces a page layout for each label that it renders, which
// takes four times as long as the curves. An exported chart uses Plotly's labels.

import { h, replaceChildren } from "../../lib/dom.js";
import { formatNumber, getTickInterval } from "../../lib/numbers.js";
import { layOutTokens } from "../heatmaps/axis-labels.js";

/** @typedef {import("./figure.js").PlotlyAxis} PlotlyAxis */

const FONT_SIZE = 11;
const [TICK_SPACING_PX, MIN_TICK_SPACING_PX] = [55, 18];
/** @type {Record<string, string>} */
const MARKER_GLYPHS = { "circle-open": "○", "x-thin-open": "×", "triangle-up": "▲" };

export class ChartFrame {
  #parts = Object.fromEntries(
    ["legend", "y-title", "y-ticks", "x-ticks", "x-title"].map((name) => [name, h("div", { class: name })]),
  );

  /** @param {HTMLElement} plot */
  constructor(plot) {
    for (const name of ["x-ticks", "y-ticks"]) this.#parts[name].ariaHidden = "true";
    this.element = h("div", { class: "chart-frame" }, plot, Object.values(this.#parts));
  }

  /**
   * Renders the labels of `figure`, and returns its layout without labels or margins.
   * @param {import("./figure.js").Figure} figure both axes need a `range`
   * @param {{width: number, height: number}} size of the plot area, in pixels
   */
  renderLabels({ data, layout }, { width, height }) {
    const { xaxis, yaxis, showlegend } = layout;
    replaceChildren(this.#parts.legend, showlegend && data.filter((trace) => trace.showlegend).map(createLegendEntry));
    this.#renderAxis("x", xaxis, width);
    this.#renderAxis("y", yaxis, height);
    const noLabels = { title: {}, showticklabels: false, automargin: false };
    return {
      ...layout,
      margin: { l: 0, r: 0, t: 0, b: 0, autoexpand: false },
      showlegend: false,
      xaxis: { ...xaxis, ...noLabels },
      yaxis: { ...yaxis, ...noLabels },
    };
  }

  /**
   * @param {"x" | "y"} name
   * @param {PlotlyAxis} axis
   * @param {number} lengthPx
   */
  #renderAxis(name, axis, lengthPx) {
    const [low, high] = axis.range ?? [];
    const { ticks, rotatedHeight } = computeTicks(axis, lengthPx / (high - low));
    const labels = ticks.map(({ value, text }) => {
      const fraction = ((axis.type === "log" ? Math.log10(value) : value) - low) / (high - low);
      const style = { [name === "x" ? "left" : "bottom"]: `${100 * fraction}%` };
      return fraction >= 0 && fraction <= 1 && h("span", { style }, text);
    });
    const container = replaceChildren(this.#parts[`${name}-ticks`], labels);
    container.classList.toggle("rotated", rotatedHeight > 0);
    container.style.setProperty("--rotated-height", `${rotatedHeight}px`);
    replaceChildren(this.#parts[`${name}-title`], createMarkupSpan(axis.title.text));
  }
}

/**
 * The value and the plain text of each tick. `rotatedHeight` is 0 unless the names are too wide to be horizontal.
 * @param {PlotlyAxis} axis
 * @param {number} pixelsPerUnit
 */
function computeTicks({ range: [low, high] = [], tickNames, tickvals, ticktext, dtick = 0 }, pixelsPerUnit) {
  if (tickNames) {
    const { ticks, rotatedHeight } = layOutTokens(tickNames, pixelsPerUnit, FONT_SIZE);
    return { ticks: ticks.map(({ index, text }) => ({ value: index + 1, text })), rotatedHeight };
  }
  const interval =
    dtick * pixelsPerUnit >= MIN_TICK_SPACING_PX ? dtick : getTickInterval(TICK_SPACING_PX / pixelsPerUnit);
  const first = Math.ceil(low / interval);
  const values =
    tickvals ??
    Array.from({ length: Math.floor(high / interval) - first + 1 }, (_, index) => (first + index) * interval);
  const ticks = values.map((value, index) => ({ value, text: ticktext?.[index] ?? formatNumber(value) }));
  return { ticks, rotatedHeight: 0 };
}

/** @param {string} markup any user text in it must have been through `escapeHtml` */
const createMarkupSpan = (markup) => Object.assign(h("span"), { innerHTML: markup });

/** @param {import("./figure.js").PlotlyTrace} trace */
function createLegendEntry({ name = "", mode, line, marker }) {
  const lineStyle = line?.dash === "dot" ? "dotted" : line?.dash ? "dashed" : "solid";
  const style = { color: marker?.color, borderTop: mode === "markers" ? "" : `2px ${lineStyle}` };
  const glyph = mode === "markers" && MARKER_GLYPHS[marker?.symbol ?? ""];
  return h("span", {}, h("i", { style, "aria-hidden": "true" }, glyph), createMarkupSpan(name));
}
