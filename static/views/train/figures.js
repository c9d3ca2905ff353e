// The Plotly figures of the Train view. A function returns null if its figure does not apply to the run.

import { SERIES_COLORS } from "../../components/plotly-layout.js";
import { escapeHtml } from "../../components/text.js";
import { getThemeColor } from "../../components/theme.js";
import { t } from "../../lib/i18n.js";
import { hasParameters } from "../../state/initial-parameters.js";
import { describeParameters, listDifferingSettings } from "../../state/request-labels.js";

/**
 * @typedef {import("../../components/charts/figure.js").Figure} Figure
 * @typedef {import("../../components/charts/figure.js").PlotlyTrace} PlotlyTrace
 * @typedef {(metrics: import("./run.js").StepMetrics) => number | null | undefined} MetricGetter
 *
 * @typedef {object} ChartInputs
 * @property {import("./trainer.js").Trainer} trainer
 * @property {import("./run.js").Run} run `trainer.run`
 * @property {boolean} isLogScale whether the loss axis is logarithmic
 */

const MAX_LEGEND_ENTRY_COUNT = 12;
const CLASS_SYMBOLS = "circle diamond square triangle-up cross x star pentagon hexagon bowtie".split(" ");
const CLASS_COLORS = [...SERIES_COLORS, "#8a44a8", "#8c6d31", "#7f7f7f", "#bcbd22"];

/** @param {ChartInputs} inputs */
export function createLossFigure(inputs) {
  const { checkpoints } = inputs.run;
  const checkpointTrace = {
    x: checkpoints.map(({ index }) => index),
    y: checkpoints.map(({ metrics }) => metrics.loss),
    mode: "markers",
    name: t("checkpoint"),
    marker: { size: 6, color: getThemeColor("card"), line: { color: SERIES_COLORS[0], width: 1.5 } },
    hoverinfo: "skip",
  };
  const data = [...createRunTraces(inputs, ({ loss }) => loss), checkpointTrace];
  const yaxis = { type: inputs.isLogScale ? "log" : "linear", rangemode: "tozero" };
  return createHistoryFigure(inputs, data, t("Loss"), yaxis);
}

/** @param {ChartInputs} inputs */
export function createAccuracyFigure(inputs) {
  if (inputs.run.metrics[0].accuracy === undefined) return null;
  const data = createRunTraces(inputs, ({ accuracy }) => accuracy);
  const yaxis = { range: [-0.03, 1.03], tickformat: ".0%", hoverformat: ".0%" };
  return createHistoryFigure(inputs, data, t("Accuracy"), yaxis, false);
}

/** @param {ChartInputs} inputs */
export function createGradientFigure(inputs) {
  const { run } = inputs;
  const layers = Object.keys(run.metrics[0].gradients);
  const lastDepth = layers.length - 1;
  const data = layers.map((layer, depth) => {
    // With more layers than series colors, the hue runs from blue (the first layer) to red (the last).
    const hue = Math.round(220 * (1 - depth / lastDepth));
    const color = layers.length > SERIES_COLORS.length ? `hsl(${hue},70%,45%)` : SERIES_COLORS[depth];
    // A log axis can't show 0, so the legend explains the gaps in the curve.
    const hasZero = run.metrics.some(({ gradients }) => gradients[layer] === 0);
    const name = hasZero ? t("{layer} (0 where not drawn)", { layer }) : layer;
    return {
      ...createMetricTrace(run, ({ gradients }) => gradients[layer], name, { color, width: 1.3 }),
      showlegend: layers.length <= MAX_LEGEND_ENTRY_COUNT || depth === 0 || depth === lastDepth,
    };
  });
  return layers.length ? createHistoryFigure(inputs, data, "‖∂L/∂θ‖", { type: "log" }) : null;
}

/**
 * @param {ChartInputs} inputs
 * @returns {Figure | null}
 */
export function createBoundaryFigure({ trainer, run }) {
  const { boundary, request } = trainer.getDisplayedCheckpoint(run);
  if (!boundary) return null;
  const { x, y, outputs, points, classes } = boundary;
  const line = { color: getThemeColor("ink"), width: 1 };
  const data = boundary.names.flatMap((name, classIndex) => {
    const color = CLASS_COLORS[classIndex];
    const channels = [1, 3, 5].map((start) => parseInt(color.slice(start, start + 2), 16));
    const colorscale = [0, 1].map((output) => [output, `rgba(${channels},${output * 0.45})`]);
    const grid = { x, y, z: outputs[classIndex], showscale: false, showlegend: false, hoverinfo: "skip" };
    const classPoints = points.filter((_, sample) => classes[sample] === classIndex);
    return [
      { ...grid, type: "heatmap", zmin: 0, zmax: 1, zsmooth: "best", colorscale },
      { ...grid, type: "contour", contours: { coloring: "none", start: 0.5, end: 0.5, size: 1 }, line },
      {
        x: classPoints.map((point) => point[0]),
        y: classPoints.map((point) => point[1]),
        mode: "markers",
        name: escapeHtml(name),
        marker: { color, symbol: CLASS_SYMBOLS[classIndex], size: 8, line },
      },
    ];
  });
  const [xaxis, yaxis] = [x, y].map((values, feature) => ({
    title: { text: escapeHtml(request.labels?.features?.[feature] ?? "") || `x<sub>${feature + 1}</sub>` },
    range: [values[0], values[values.length - 1]],
    fixedrange: true,
    showgrid: false,
    zeroline: false,
  }));
  return { data, layout: { xaxis, yaxis, showlegend: true } };
}

/**
 * A figure of `data` over the training steps, with a vertical line at the selected checkpoint.
 * @param {ChartInputs} inputs
 * @param {PlotlyTrace[]} data
 * @param {string} yTitle
 * @param {PlotlyObject} yaxis Plotly attributes
 * @returns {Figure}
 */
function createHistoryFigure({ trainer, run }, data, yTitle, yaxis, showlegend = true) {
  // All charts share one x range, which covers every run in the legend.
  const runs = [run, ...trainer.earlierRuns];
  const first = Math.min(...runs.map(({ firstIndex }) => firstIndex));
  const lastIndices = runs.map(({ firstIndex, metrics }) => firstIndex + metrics.length - 1);
  const last = Math.max(first + 1, trainer.job?.endIndex ?? 0, ...lastIndices);
  const margin = (last - first) / 100;
  const cursorX = trainer.selectedCheckpoint?.index;
  const line = { color: getThemeColor("accent"), width: 1.5, dash: "dot" };
  const title = { text: yTitle, standoff: 8 };
  const ticks = yaxis.type === "log" ? getLogTicks(data) : {};
  const layout = {
    xaxis: { title: { text: t("Training step") }, range: [first - margin, last + margin], fixedrange: true },
    yaxis: { title, fixedrange: true, hoverformat: ".3~g", minorloglabels: "complete", ...ticks, ...yaxis },
    shapes:
      cursorX === undefined ? [] : [{ type: "line", x0: cursorX, x1: cursorX, yref: "paper", y0: 0, y1: 1, line }],
    hovermode: "x",
    showlegend,
  };
  return { data, layout };
}

/**
 * Ticks at 1, 2 and 5 for a range of about one decade, where Plotly would label every digit and overlap them.
 * @param {PlotlyTrace[]} data
 * @returns {PlotlyObject} axis attributes
 */
function getLogTicks(data) {
  let [minimum, maximum] = [Infinity, 0];
  for (const { y } of data)
    for (const value of /** @type {number[]} */ (y ?? []))
      if (value > 0) [minimum, maximum] = [Math.min(minimum, value), Math.max(maximum, value)];
  return maximum > 5 * minimum && maximum < 100 * minimum ? { dtick: "D2" } : {};
}

/**
 * @param {import("./run.js").Run} run
 * @param {MetricGetter} getMetric
 * @param {string} name plain text
 * @param {PlotlyTrace["line"]} line
 */
function createMetricTrace({ metrics }, getMetric, name, line) {
  const mode = metrics.length > 1 ? "lines" : "lines+markers";
  return { x: metrics.map(({ step }) => step), y: metrics.map(getMetric), mode, name: escapeHtml(name), line };
}

/**
 * One metric of the earlier runs and then of the current run, each named by the settings in which the runs differ.
 * @param {ChartInputs} inputs
 * @param {MetricGetter} getMetric
 */
function createRunTraces({ trainer, run: currentRun }, getMetric) {
  const runs = [...trainer.earlierRuns, currentRun];
  const settings = listDifferingSettings(runs.map(({ request }) => request));
  const origins = runs.map(({ request }) => describeParameters(request));
  return runs.map((run, index) => {
    const isActive = run === currentRun && (trainer.selectedCheckpoint || trainer.job?.run === run);
    const title = isActive ? t("this run") : t("run {number}", { number: trainer.runStore.getNumber(run) });
    const origin = hasParameters(run.request) && new Set(origins).size > 1 ? [origins[index]] : [];
    const details = [...settings[index].slice(0, 2), ...origin].join(", ");
    const name = details ? t("{run}: {settings}", { run: title, settings: details }) : title;
    if (run === currentRun) return createMetricTrace(run, getMetric, name, { color: SERIES_COLORS[0], width: 1.6 });
    return { ...createMetricTrace(run, getMetric, name, { color: SERIES_COLORS[index + 1], width: 1 }), opacity: 0.7 };
  });
}
