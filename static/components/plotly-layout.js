// The configuration, colors and layout shared by the Plotly charts.

import { FONT_FAMILY, getThemeColor } from "./theme.js";

/** No toolbar: its "Share chart" button would upload the figure to Plotly's cloud. */
export const CHART_CONFIG = { displayModeBar: false, showSendToCloud: false, responsive: true, showTips: false };

/** Colorblind-safe line colors (Okabe and Ito), for both themes. */
export const SERIES_COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"];

/** @type {WeakMap<Element, PlotlyObject>} The export layout of each chart whose text the page renders as HTML. */
export const exportLayouts = new WeakMap();

/**
 * Creates a layout with the page's font and theme. Give each axis a `title: {text}`.
 * @param {PlotlyObject} layout
 */
export function createChartLayout({ xaxis, yaxis, ...rest }) {
  const axis = {
    gridcolor: getThemeColor("line"),
    linecolor: getThemeColor("line"),
    zerolinecolor: getThemeColor("line"),
    automargin: true,
  };
  return {
    font: { family: FONT_FAMILY, size: 11, color: getThemeColor("ink") },
    paper_bgcolor: getThemeColor("card"),
    plot_bgcolor: getThemeColor("card"),
    margin: { l: 52, r: 12, t: 8, b: 42 },
    colorway: SERIES_COLORS,
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, exponentformat: "e", ...yaxis },
    ...rest,
  };
}
