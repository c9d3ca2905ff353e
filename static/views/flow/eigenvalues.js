// The "Eigenvalues" panel of a vanilla RNN: the spectrum of W_h, the decay due to the weights and to saturation, and
// the closed form of δ if the RNN is linear.

import { reshapeArray } from "../../api/trace.js";
import { createFramedChart } from "../../components/charts/chart.js";
import { createLogChart } from "../../components/charts/log-chart.js";
import { SERIES_COLORS } from "../../components/plotly-layout.js";
import { getThemeColor } from "../../components/theme.js";
import { h } from "../../lib/dom.js";
import { t } from "../../lib/i18n.js";
import { formatNumber } from "../../lib/numbers.js";
import { fetchJacobians } from "./jacobians.js";
import { createCard } from "./panel.js";

const CLOSED_FORM = "Σ<sub>i≥t</sub> (W<sub>h</sub><sup>⊤</sup>)<sup>i−t</sup> ∂L/∂a<sub>i</sub>";

/** @type {import("./panel.js").PanelLoader} */
export async function loadEigenvaluesPanel(context) {
  const { jacobians, x, xAxis, layerPicker } = await fetchJacobians(context, false);
  const { weights, closed_form: closedForm } = jacobians;
  if (!weights) throw new TypeError("/api/jacobian returned no `weights` for a vanilla RNN.");
  /** @type {number[][]} */
  const eigenvalues = reshapeArray(weights.eigenvalues, [weights.eigenvalues.length / 3, 3]);
  const factors = {
    weights: formatNumber(weights.weights_factor),
    saturation: formatNumber(weights.saturation_factor),
  };
  const productCurves = [
    { name: t("weights and saturation"), x, y: jacobians.product_norms },
    { name: t("weights alone"), x, y: weights.power_norms, dash: /** @type {const} */ ("dash") },
  ];
  const productTitle = "‖∂h<sub>T</sub>/∂h<sub>k</sub>‖";
  return () => {
    const eigenvalueCard = createCard(
      t("Eigenvalues of the recurrent weights"),
      t("δ decays along an eigenvector whose eigenvalue is inside the unit circle, and grows if it is outside."),
      [layerPicker],
      h("p", { class: "summary" }, t("The spectral radius is {radius}.", { radius: formatNumber(eigenvalues[0][2]) })),
      createUnitCircleChart(eigenvalues),
    );
    const attributionCard = createCard(
      t("Weights or saturation?"),
      t("The dashed line is the product if every activation derivative were 1. The difference is due to saturation."),
      [],
      weights.weights_factor !== null &&
        h(
          "p",
          { class: "summary" },
          t("Mean factor per step: × {weights} by weights, × {saturation} by saturation.", factors),
        ),
      createLogChart(t("Weights or saturation?"), productCurves, xAxis, productTitle, { height: 270 }),
    );
    const cardRow = h("div", { class: "side-by-side" }, eigenvalueCard, attributionCard);
    if (!closedForm) return [cardRow];
    const curves = [
      { name: t("backpropagation"), x, y: closedForm.measured },
      { name: CLOSED_FORM, x, y: closedForm.formula, isMarkersOnly: true },
    ];
    const hint = t(
      "With no activation, δ has a closed form (circles), which equals the result of backpropagation (curve).",
    );
    const chart = createLogChart(t("The closed form"), curves, xAxis, "‖∂L/∂h<sub>t</sub>‖", { height: 230 });
    return [createCard(t("The closed form"), hint, [], chart), cardRow];
  };
}

/** @param {number[][]} eigenvalues [real part, imaginary part, modulus] of each, by decreasing modulus */
function createUnitCircleChart(eigenvalues) {
  const axisLimit = 1.15 * Math.max(1, eigenvalues[0][2] || 0);
  const createAxis = (/** @type {string} */ text) => ({
    title: { text, standoff: 4 },
    range: [-axisLimit, axisLimit],
    constrain: "domain",
    showgrid: false,
    nticks: 6,
    dtick: axisLimit < 1.5 ? 0.5 : undefined,
  });
  const moduli = eigenvalues.map(([, , modulus]) => modulus);
  const points = {
    type: "scatter",
    mode: "markers",
    x: eigenvalues.map(([real]) => real),
    y: eigenvalues.map(([, imaginary]) => imaginary),
    text: moduli.map((modulus) => `|λ| = ${formatNumber(modulus)}`),
    hovertemplate: "%{text}<extra></extra>",
    marker: { size: 8, opacity: 0.85, color: moduli.map((modulus) => SERIES_COLORS[modulus > 1 + 1e-9 ? 1 : 0]) },
  };
  const line = { color: getThemeColor("muted"), width: 1 };
  const layout = {
    xaxis: createAxis(t("real part")),
    yaxis: { ...createAxis(t("imaginary part")), scaleanchor: "x" },
    shapes: [{ type: "circle", x0: -1, y0: -1, x1: 1, y1: 1, line, layer: "below" }],
  };
  return createFramedChart(t("Eigenvalues of the recurrent weights"), { data: [points], layout }, 270);
}
