// ‖δₜ,ₖ‖ as heatmaps: row t is the loss at time step t, and column k is the time step that it is differentiated by.

import { getMaxAbs } from "../../components/heatmaps/color-scale.js";
import { HeatmapGrid } from "../../components/heatmaps/heatmap-grid.js";
import { t } from "../../lib/i18n.js";
import { fetchCachedAnalysis } from "../../state/analysis-cache.js";

/**
 * @typedef {object} TimeDependencies
 * @property {Float64Array} norms (row, time step), in row-major order
 * @property {Float64Array[]} rows views of `norms`
 * @property {number[]} lossSteps the time step of each row; empty if the loss has no time axis
 * @property {number} lastLossRow the index of the last row that is not all 0
 * @property {string[] | null} tokens
 */

/** The rows of a longer sequence are subsampled. */
const MAX_CELL_COUNT = 40_000;

/** @type {HeatmapGrid | null} */
let heatmapGrid = null;
/** @type {import("../../components/heatmaps/layout.js").PanelGroup[]} */
let groups = [];

/**
 * Fetches /api/flow for one tensor of one sample.
 * @param {StepRequest} request
 * @param {import("../../state/analysis-cache.js").DeltaNorms["steps"][number]} sequence the tensor's entry in /api/sizes
 * @param {number} sample
 * @param {AbortSignal} signal
 * @returns {Promise<TimeDependencies>}
 */
export async function fetchTimeDependencies(request, { tensor, deltas: { length }, tokens }, sample, signal) {
  const query = { tensor, sample, max_rows: Math.ceil(MAX_CELL_COUNT / length) };
  const { norms, loss_steps: lossSteps } = await fetchCachedAnalysis("flow", request, query, signal);
  const rows = Array.from({ length: norms.length / length }, (_, row) =>
    norms.subarray(row * length, (row + 1) * length),
  );
  const lastLossRow = rows.findLastIndex((row) => row.some((norm) => norm !== 0));
  return { norms, rows, lossSteps, tokens, lastLossRow: lastLossRow < 0 ? rows.length - 1 : lastLossRow };
}

/**
 * One logarithmic color scale for all `matrices`.
 * @param {TimeDependencies[]} matrices
 * @returns {import("../../components/heatmaps/color-scale.js").ColorScale}
 */
export function createDependencyScale(matrices) {
  const limit = getMaxAbs(matrices.map(({ norms }) => getMaxAbs(norms)));
  let minNorm = limit;
  for (const { norms } of matrices) for (const norm of norms) if (norm > 0 && norm < minNorm) minNorm = norm;
  return { palette: "magnitude", limit, decades: limit ? Math.log10(limit) - Math.log10(minNorm) + 0.5 : undefined };
}

/**
 * Returns the element for a heatmap of each of `matrices`. Attach it, then call `drawDependencyHeatmaps`.
 * @param {(TimeDependencies & {symbol: string})[]} matrices `symbol` is the caption, as Plotly markup
 */
export function createDependencyHeatmaps(matrices) {
  const scale = createDependencyScale(matrices);
  const panels = matrices.map(({ norms, rows, lossSteps, tokens, symbol }) => ({
    symbol,
    axes: ["time", "key"],
    shape: [rows.length, rows[0].length],
    data: norms,
    scale,
    stepLabels: tokens ?? undefined,
    rowNames: lossSteps.length ? lossSteps.map((timeStep) => String(timeStep + 1)) : ["L"],
    axesLabel: t("loss t ↓ step k →"),
  }));
  groups = [{ bands: [t("Gradient norm")], columns: panels.map((panel) => [panel]) }];
  heatmapGrid ??= new HeatmapGrid();
  return heatmapGrid.element;
}

/** Draws the heatmaps, or frees them if their element is detached. */
export function drawDependencyHeatmaps() {
  if (heatmapGrid?.element.isConnected) heatmapGrid.render(t("Time dependencies"), groups);
  else {
    heatmapGrid?.dispose();
    heatmapGrid = null;
  }
}

/** The layout of the first row of heatmaps; undefined until they are drawn. */
export const getFirstRowLayout = () => heatmapGrid?.rows[0]?.layout;
