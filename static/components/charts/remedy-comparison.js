// The effect of an applied remedy, as a table and as charts of δ and of the trial's loss.

import { replaceChildren, h } from "../../lib/dom.js";
import { formatNumber } from "../../lib/numbers.js";
import { parseCellAddress, splitAddress } from "../../api/trace.js";
import { t, translatePlural } from "../../lib/i18n.js";
import { SERIES_COLORS } from "../plotly-layout.js";
import { fetchDeltaNorms } from "../../state/analysis-cache.js";
import { drawCharts } from "./chart.js";
import { createLayerNormChart, createTimeStepAxis } from "./delta-norms.js";
import { createLogChart } from "./log-chart.js";

/**
 * @typedef {ApiResponse<"remedies">[number]} Finding
 * @typedef {Schemas["Trial"]} Trial
 */

/**
 * Renders into `root` the networks before and after `remedy`, at the tensor and the sample of `finding`.
 * @param {HTMLElement} root
 * @param {{finding: Finding, remedy: {trial: Trial}, before: import("../../api/trace.js").Trace, after: StepRequest}} applied
 * @param {AbortSignal} signal
 */
export async function renderRemedyComparison(root, { finding, remedy, before, after }, signal) {
  const names = [t("Before the remedy"), t("After the remedy")];
  const findingTensor = before.getTensor(splitAddress(finding.at)[0]);
  const sample = findingTensor.sweep ? parseCellAddress(String(finding.cell)).index[0] : 0;
  const normsByNetwork = await Promise.all(
    [before.request, after].map((request) => fetchDeltaNorms(request, sample, signal)),
  );
  signal.throwIfAborted();
  const networks = normsByNetwork.map((norms, networkIndex) => ({
    name: names[networkIndex],
    norms,
    color: SERIES_COLORS[1 - networkIndex],
  }));
  const [label, options] = [t("δ before and after the remedy"), { height: 190, key: root }];
  // A remedy may change the cell type, and so the tensor names; states are therefore matched by index.
  const states = normsByNetwork.map(({ steps }) => steps.filter(({ tensor }) => tensor.endsWith(".h")));
  const stateIndex = states[0].findIndex(({ tensor }) => tensor === `${findingTensor.sweep}.h`);
  const curves = networks.map(({ name, color }, networkIndex) => ({
    name,
    color,
    y: states[networkIndex][stateIndex]?.deltas,
  }));
  const deltaChart = findingTensor.sweep
    ? createLogChart(label, curves, createTimeStepAxis(states[0][stateIndex].tokens), "‖∂L/∂h‖", options)
    : createLayerNormChart(label, networks, options);
  const measurements = [remedy.trial.before, remedy.trial.after];
  const lossCurves = networks.map(({ name, color }, index) => ({ name, color, y: measurements[index].losses }));
  // An upstream loss can be negative, which a log axis can't show.
  const lossChart =
    lossCurves.every(({ y }) => y.every((loss) => loss === null || loss >= 0)) &&
    createLogChart(t("Loss during the trial"), lossCurves, { title: t("training step") }, t("Loss"), {
      ...options,
      key: remedy,
    });
  const table = createEvidenceTable(remedy.trial, normsByNetwork, names);
  replaceChildren(root, table, h("div", { class: lossChart && "side-by-side" }, deltaChart, lossChart));
  drawCharts();
}

/**
 * @param {Trial} trial
 * @param {import("../../state/analysis-cache.js").DeltaNorms[]} norms before and after the remedy
 * @param {string[]} columnNames
 */
function createEvidenceTable({ before, after, update_count: count }, norms, columnNames) {
  /** @type {[string, (number | null)[]][]} */
  const rows = [
    [t("Smallest ‖δ‖"), [before.min_delta_norm, after.min_delta_norm]],
    [t("Gradient norm, after any clipping"), [before.gradient_norm, after.gradient_norm]],
    [t("Norm of the first update"), norms.map(({ update }) => update)],
    [t("Loss after the first update"), norms.map(({ loss_after }) => loss_after)],
    [
      translatePlural(
        "Mean loss in the last quarter of {count} update",
        "Mean loss in the last quarter of {count} updates",
        count,
      ),
      [before.final_loss, after.final_loss],
    ],
  ];
  const headers = columnNames.map((name) => h("th", { scope: "col" }, name));
  const body = rows.map(([name, values]) => {
    const cells = values.map((value) => h("td", {}, formatNumber(value)));
    return h("tr", {}, h("th", { scope: "row" }, name), cells);
  });
  const head = h("thead", {}, h("tr", {}, h("td"), headers));
  return h("table", { class: "numbers evidence" }, head, h("tbody", {}, body));
}
