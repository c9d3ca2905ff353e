// The "Compare" panel: up to four networks on the same data, axes and color scale.

import { ApiError } from "../../api/transport.js";
import { createLayerNormChart, createTimeStepAxis } from "../../components/charts/delta-norms.js";
import { createLogChart } from "../../components/charts/log-chart.js";
import { SERIES_COLORS } from "../../components/plotly-layout.js";
import { escapeHtml, truncateText } from "../../components/text.js";
import { createButton, h } from "../../lib/dom.js";
import { t } from "../../lib/i18n.js";
import { formatCount, formatNumber } from "../../lib/numbers.js";
import { fetchDeltaNorms } from "../../state/analysis-cache.js";
import { hasParameters } from "../../state/initial-parameters.js";
import { updateRequest } from "../../state/store.js";
import { createDependencyHeatmaps, fetchTimeDependencies } from "./dependency-heatmaps.js";
import { listUnrolledRnns } from "./jacobians.js";
import { createCard, getFlowOptions, updateFlowOptions } from "./panel.js";
import { MAX_NETWORK_COUNT, fetchComparisonEntries, getPins, pinNetwork, unpinNetwork } from "./pins.js";

/**
 * @typedef {object} Measurement
 * @property {string} name for legends, as Plotly markup
 * @property {string} color
 * @property {import("../../state/analysis-cache.js").DeltaNorms} [norms]
 * @property {import("./dependency-heatmaps.js").TimeDependencies} [matrix]
 * @property {string} [errorMessage] why there are no `norms`
 *
 * @typedef {import("./pins.js").ComparisonEntry & Measurement} MeasuredNetwork
 */

/** @type {import("./panel.js").PanelLoader} */
export async function loadComparePanel({ trace, sample, signal }) {
  const isRecurrent = listUnrolledRnns(trace).length > 0;
  const includesCellVariants = isRecurrent && getFlowOptions().cells === true;
  const entries = await fetchComparisonEntries(trace, includesCellVariants, signal);
  const networks = await Promise.all(
    entries.slice(0, MAX_NETWORK_COUNT).map((entry, index) => measureNetwork(entry, index, sample, signal)),
  );
  const isPinned = entries.some((entry) => entry.isCurrent && entry.pinIndex !== undefined);
  const controls = [
    createButton(t("Pin this network"), () => pinNetwork(trace.request), {
      class: "small picker",
      disabled: isPinned || getPins().length >= MAX_NETWORK_COUNT,
    }),
    isRecurrent &&
      createButton(t("RNN, GRU and LSTM"), () => updateFlowOptions({ cells: !includesCellVariants }), {
        class: "small",
        "aria-pressed": String(includesCellVariants),
      }),
  ];
  const hint =
    entries.length > MAX_NETWORK_COUNT
      ? t("At most four networks are shown. Unpin one to see the others.")
      : includesCellVariants && hasParameters(trace.request)
        ? t(
            "The current weights apply to only one cell type, so all three start untrained. Pin this network to add it.",
          )
        : t("Pin this network, then change anything. All of them run on the current data.");
  return () => [
    createCard(t("Compare"), hint, controls, createComparisonTable(networks), createComparisonCharts(networks)),
    ...createComparisonHeatmaps(networks),
  ];
}

/**
 * Fetches the norms of `entry`. An API error is returned as `errorMessage`, so that the other networks are still shown.
 * @param {import("./pins.js").ComparisonEntry} entry
 * @param {number} index
 * @param {number} sample
 * @param {AbortSignal} signal
 * @returns {Promise<MeasuredNetwork>}
 */
async function measureNetwork(entry, index, sample, signal) {
  const labeledEntry = {
    ...entry,
    name: escapeHtml(`${index + 1}. ${truncateText(entry.label, 130, 11)}`),
    color: SERIES_COLORS[index],
  };
  try {
    const norms = await fetchDeltaNorms(entry.batchRequest, sample, signal);
    const source = norms.steps.find(({ tensor }) => tensor === norms.source);
    return {
      ...labeledEntry,
      norms,
      matrix: source && (await fetchTimeDependencies(entry.batchRequest, source, sample, signal)),
    };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return { ...labeledEntry, errorMessage: error.message };
  }
}

/** @param {MeasuredNetwork[]} networks */
function createComparisonTable(networks) {
  const hasTimeAxis = networks.some(({ matrix }) => matrix);
  const titles = [
    t("Network"),
    t("Parameters"),
    t("Loss"),
    hasTimeAxis ? t("‖δ‖ at step 1") : t("‖δ‖ in layer 1"),
    t("Actions"),
  ];
  const rows = networks.map(({ label, color, request, isCurrent, pinIndex, norms, matrix, errorMessage }, index) => {
    const firstNorm = hasTimeAxis ? matrix?.rows[matrix.lastLossRow][0] : norms?.layers[0]?.delta;
    const values = norms && [
      formatCount(norms.parameter_count),
      formatNumber(norms.loss),
      firstNorm === undefined ? "–" : formatNumber(firstNorm),
    ];
    const createLink = (/** @type {string} */ text, /** @type {() => unknown} */ action) =>
      createButton(text, action, { class: "link", "data-key": `${text} ${index}` });
    return h(
      "tr",
      {},
      h("th", { scope: "row" }, h("i", { class: "swatch", style: { background: color } }), `${index + 1}. ${label}`),
      values?.map((value) => h("td", {}, value)) ?? h("td", { colspan: 3, class: "error" }, errorMessage),
      h(
        "td",
        {},
        isCurrent ? h("span", { class: "muted" }, t("current")) : createLink(t("Open"), () => updateRequest(request)),
        pinIndex !== undefined && createLink(t("Unpin"), () => unpinNetwork(pinIndex)),
      ),
    );
  });
  const head = titles.map((title) => h("th", { scope: "col" }, title));
  return h("table", { class: "numbers comparison" }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, rows));
}

/** @param {MeasuredNetwork[]} networks */
function createComparisonCharts(networks) {
  const evaluatedNetworks = networks.flatMap(({ name, color, norms }) => (norms ? [{ name, color, norms }] : []));
  const curves = networks.flatMap(({ name, color, matrix }) =>
    matrix ? [{ name, color, y: matrix.rows[matrix.lastLossRow] }] : [],
  );
  const options = { height: curves.length ? 250 : 340, hasLegend: true };
  const layerChart = createLayerNormChart(t("Each network's gradient norm by layer"), evaluatedNetworks, {
    ...options,
    hasLegend: !curves.length,
  });
  if (!curves.length) return layerChart;
  const xAxis = createTimeStepAxis(networks.find(({ matrix }) => matrix)?.matrix?.tokens);
  const timeStepChart = createLogChart(
    t("Each network's gradient norm by time step"),
    curves,
    xAxis,
    t("‖δ‖ of the last loss"),
    options,
  );
  return h("div", { class: "side-by-side wide-first" }, timeStepChart, layerChart);
}

/** @param {MeasuredNetwork[]} networks */
function createComparisonHeatmaps(networks) {
  const matrices = networks.flatMap(({ name, matrix }) => (matrix ? [{ ...matrix, symbol: name }] : []));
  if (!matrices.length) return [];
  const hint = t(
    "Each row is the loss at a time step t, and each column a time step k. All heatmaps share one color scale.",
  );
  return [
    createCard(
      t("Gradient of the loss at step t with respect to step k"),
      hint,
      [],
      createDependencyHeatmaps(matrices),
    ),
  ];
}
