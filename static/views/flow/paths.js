// The "Paths" panel: a gated cell's direct gradient path between consecutive states, and the paths through its gates.

import { createLogChart } from "../../components/charts/log-chart.js";
import { SERIES_COLORS } from "../../components/plotly-layout.js";
import { getThemeColor } from "../../components/theme.js";
import { h } from "../../lib/dom.js";
import { t } from "../../lib/i18n.js";
import { formatNumber } from "../../lib/numbers.js";
import { fetchJacobians } from "./jacobians.js";
import { createCard } from "./panel.js";

/** @typedef {import("../../components/charts/log-chart.js").Curve} Curve */

/** @type {import("./panel.js").PanelLoader} */
export async function loadPathsPanel(context) {
  const { jacobians, x, xAxis, layerPicker } = await fetchJacobians(context, true);
  if (!jacobians.paths) throw new TypeError("/api/jacobian returned no `paths` for a gated cell.");
  const { state, parts, total_norms, direct_product_norms, cell_norms, chained_norms } = jacobians.paths;
  const [isLstm, color] = [Boolean(cell_norms), getThemeColor("ink")];
  /** @type {Curve[]} */
  const stepCurves = [
    ...parts.map(({ title, norms }) => ({ name: title, x: x.slice(1), y: norms })),
    { name: t("sum of all paths"), x: x.slice(1), y: total_norms, dash: "dash", color },
  ];
  /** @type {Curve[]} */
  const productCurves = [
    { name: t("true product"), x, y: cell_norms ?? jacobians.product_norms, color },
    { name: t("direct path alone"), x, y: direct_product_norms, color: SERIES_COLORS[0] },
  ];
  if (isLstm && chained_norms) {
    const name = t("product of one-step Jacobians");
    productCurves.push({ name, x, y: chained_norms, dash: "dash", color: SERIES_COLORS[4] });
  }
  const products = productCurves.map(({ name, y }) => t("{path}: {size}", { path: name, size: formatNumber(y[0]) }));
  const stepTitle = `‖∂${state}<sub>t</sub>/∂${state}<sub>t−1</sub>‖`;
  const productTitle = `‖∂${state}<sub>T</sub>/∂${state}<sub>k</sub>‖`;
  return () => [
    createCard(
      t("The four paths of each step"),
      isLstm
        ? t("The direct path is the forget gate's value, with no weight matrix in it. The others run through h.")
        : t("The direct path is the update gate's value, with no weight matrix in it. The others run through weights."),
      [layerPicker],
      createLogChart(t("The four paths of each step"), stepCurves, xAxis, stepTitle, { height: 270 }),
    ),
    createCard(
      t("From the last step back to step k"),
      isLstm
        ? t(
            "δ is preserved while the forget gate stays near 1. The product of one-step Jacobians omits the output gates.",
          )
        : t("δ is preserved while the update gate stays near 1."),
      [],
      h("p", { class: "summary" }, t("Over all steps, {sizes}", { sizes: products.join(" · ") })),
      createLogChart(t("The paths over many steps"), productCurves, xAxis, productTitle, { height: 230 }),
    ),
  ];
}
