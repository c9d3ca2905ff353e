// The cards that hold the Train view's charts.

import { createPlotElement, drawCharts, setChart } from "../../components/charts/chart.js";
import { h } from "../../lib/dom.js";
import { t } from "../../lib/i18n.js";
import { createAccuracyFigure, createBoundaryFigure, createGradientFigure, createLossFigure } from "./figures.js";

/** Each chart's name, title, hint and figure factory. */
const CHARTS = /** @type {const} */ ([
  ["loss", t("Loss"), t("Click the curve to restore a checkpoint."), createLossFigure],
  ["boundary", t("Decision boundary"), t("The line is where an output is 0.5."), createBoundaryFigure],
  ["accuracy", t("Accuracy"), t("On each batch, before its update."), createAccuracyFigure],
  ["gradients", t("Gradient norm by layer"), t("Before any clipping."), createGradientFigure],
]);

/**
 * @param {HTMLElement} root
 * @param {HTMLElement} lossControl appended to the header of the loss card
 * @param {(stepIndex: number) => void} onSelectStep called on a click in a chart over the training steps
 * @returns {(inputs?: import("./figures.js").ChartInputs) => void} renders the charts; without inputs, hides them
 */
export function mountCharts(root, lossControl, onSelectStep) {
  const cards = CHARTS.map(([name, title, hint, createFigure]) => {
    const plot = createPlotElement(title);
    plot.dataset.chart = name;
    const header = h("header", {}, h("h2", {}, title), h("span", { class: "hint" }, hint));
    if (name === "loss") header.append(lossControl);
    const card = root.appendChild(h("section", { class: `card ${name}`, hidden: true }, header, plot));
    return { card, plot, createFigure, onClick: name === "boundary" ? undefined : onSelectStep };
  });

  return (inputs) => {
    for (const { card, plot, createFigure, onClick } of cards) {
      const figure = inputs && createFigure(inputs);
      card.hidden = !figure;
      if (figure) setChart({ plot, figure, onClick });
    }
    drawCharts();
  };
}
