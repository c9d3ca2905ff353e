// Charts of ‖δ‖ that the Gradient flow view and the remedy comparison share.

import { t } from "../../lib/i18n.js";
import { createLogChart } from "./log-chart.js";

/** @param {string[] | null} [tokens] a name for each time step */
export const createTimeStepAxis = (tokens) => ({ title: t("time step"), names: tokens });

/**
 * Plots ‖δ‖ by layer. If every network has all the layer names of one of them, it shows those layers; otherwise it
 * aligns the layers by index.
 * @param {string} label
 * @param {{name: string, norms: import("../../state/analysis-cache.js").DeltaNorms, color?: string}[]} networks
 * @param {import("./log-chart.js").ChartOptions} options
 */
export function createLayerNormChart(label, networks, options) {
  const nameLists = networks.map(({ norms }) => norms.layers.map(({ layer }) => layer));
  const names = nameLists.find((list) => list.every((name) => nameLists.every((other) => other.includes(name))));
  const curves = networks.map(({ name, norms, color }) => {
    const layers = norms.layers.filter(({ layer }) => names?.includes(layer) ?? true);
    return { name, color, y: layers.map(({ delta }) => delta) };
  });
  return createLogChart(label, curves, { title: t("layer"), names }, "‖δ‖", options);
}
