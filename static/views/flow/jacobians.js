// The "Jacobians" panel: the spectral norms of each time step's Jacobian and of their product, and the bound γ^(T−k).

import { createTimeStepAxis } from "../../components/charts/delta-norms.js";
import { createLogChart } from "../../components/charts/log-chart.js";
import { getThemeColor } from "../../components/theme.js";
import { h } from "../../lib/dom.js";
import { t, translatePlural } from "../../lib/i18n.js";
import { formatNumber } from "../../lib/numbers.js";
import { fetchCachedAnalysis } from "../../state/analysis-cache.js";
import { createCard, createPicker, getFlowOptions, updateFlowOptions } from "./panel.js";

/** @typedef {import("../../components/charts/log-chart.js").Curve} Curve */

/**
 * The names of the unrolled RNNs: one for each direction, encoder and decoder of a recurrent layer.
 * @param {import("../../api/trace.js").Trace} trace
 * @param {boolean} [isGated] if given, selects only those with gates, or only those without
 */
export function listUnrolledRnns(trace, isGated) {
  const tensors = [...trace.tensors.values()];
  const names = [...new Set(tensors.flatMap(({ sweep }) => sweep ?? []))];
  const hasGates = (/** @type {string} */ name) => tensors.some(({ sweep, role }) => sweep === name && role === "gate");
  return names.filter((name) => isGated === undefined || hasGates(name) === isGated);
}

/**
 * Fetches /api/jacobian for the selected layer. Also returns its charts' x values and axis, and the layer's select.
 * @param {import("./panel.js").PanelContext} context
 * @param {boolean} [isGated] see `listUnrolledRnns`
 */
export async function fetchJacobians({ trace, sample, signal }, isGated) {
  const names = listUnrolledRnns(trace, isGated);
  const layer = names.find((name) => name === getFlowOptions().layer) ?? names[0];
  const jacobians = await fetchCachedAnalysis("jacobian", trace.request, { layer, sample, matrices: false }, signal);
  return {
    jacobians,
    x: jacobians.times.map((timeStep) => timeStep + 1),
    xAxis: createTimeStepAxis(trace.getTokens(trace.getTensor(`${layer}.h`), sample)),
    layerPicker: createPicker(t("Layer"), names, layer, (name) => updateFlowOptions({ layer: name })),
  };
}

/** @type {import("./panel.js").PanelLoader} */
export async function loadJacobiansPanel(context) {
  const { jacobians, x, xAxis, layerPicker } = await fetchJacobians(context);
  const { gamma, product_norms, bound, step_norms } = jacobians;
  const [count, values] = [x.length - 1, { gamma: formatNumber(gamma), product: formatNumber(product_norms[0]) }];
  const summary =
    gamma !== null && gamma < 1
      ? translatePlural(
          "γ = {gamma} is below 1, so δ must vanish. Over {count} step the true factor is {product}.",
          "γ = {gamma} is below 1, so δ must vanish. Over {count} steps the true factor is {product}.",
          count,
          values,
        )
      : translatePlural(
          "γ = {gamma} permits growth but does not force it. Over {count} step the true factor is {product}.",
          "γ = {gamma} permits growth but does not force it. Over {count} steps the true factor is {product}.",
          count,
          values,
        );
  /** @type {Curve[]} */
  const productCurves = [
    { name: t("true product"), x, y: product_norms },
    { name: t("bound γ<sup>T−k</sup>"), x, y: bound, dash: "dash" },
  ];
  /** @type {Curve[]} */
  const stepCurves = [
    { name: t("each step"), x: x.slice(1), y: step_norms },
    { name: t("1: no change"), x, y: x.map(() => 1), dash: "dot", color: getThemeColor("muted") },
  ];
  const [productTitle, stepTitle] = ["‖∂s<sub>T</sub>/∂s<sub>k</sub>‖", "‖∂s<sub>t</sub>/∂s<sub>t−1</sub>‖"];
  return () => [
    createCard(
      t("From the last step back to step k"),
      t(
        "The spectral norm of the Jacobians' product bounds the factor on δ. s is the whole state: h, and an LSTM's c.",
      ),
      [layerPicker],
      count > 0 && h("p", { class: "summary" }, summary),
      createLogChart(t("The product of the Jacobians"), productCurves, xAxis, productTitle, { height: 280 }),
    ),
    createCard(
      t("Each step's Jacobian"),
      t("The spectral norm is the largest factor by which a step can scale δ. γ is its maximum over all steps."),
      [],
      createLogChart(t("Each step's Jacobian"), stepCurves, xAxis, stepTitle, { height: 210 }),
    ),
  ];
}
