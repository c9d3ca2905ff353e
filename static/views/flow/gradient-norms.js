// The "Gradient norm" panel: ‖δ‖ by time step and by layer.

import { createLayerNormChart, createTimeStepAxis } from "../../components/charts/delta-norms.js";
import { createLogChart } from "../../components/charts/log-chart.js";
import { escapeHtml } from "../../components/text.js";
import { t } from "../../lib/i18n.js";
import { isEqual } from "../../lib/paths.js";
import { fetchDeltaNorms } from "../../state/analysis-cache.js";
import { createCard } from "./panel.js";

/** @type {import("./panel.js").PanelLoader} */
export async function loadGradientNormsPanel({ trace, sample, signal }) {
  const norms = await fetchDeltaNorms(trace.request, sample, signal);
  const sequences = norms.steps.filter(({ main }) => main);
  return () => {
    const height = sequences.length ? 220 : 380;
    const layerCard = createCard(
      t("By layer"),
      t(
        "δ propagates from right to left. Each point is ‖∂L/∂z‖ over the batch, or that of h or a where there is no z.",
      ),
      [],
      createLayerNormChart(t("Gradient norm by layer"), [{ name: "‖δ‖", norms }], { height }),
    );
    if (!sequences.length) return [layerCard];
    const curves = sequences.map(({ tensor, deltas }) => ({ name: escapeHtml(`∂L/∂${tensor}`), y: deltas }));
    const [{ tokens }] = sequences;
    const xAxis = createTimeStepAxis(sequences.every((other) => isEqual(other.tokens, tokens)) ? tokens : null);
    const hint = trace.getTensor("loss.terms").lengths?.length
      ? t(
          "Every time step has its own loss, so the total δ need not decay. “Time dependencies” shows each loss separately.",
        )
      : t(
          "There is one loss for the whole sequence. A straight line means that each step scales δ by the same factor.",
        );
    const chart = createLogChart(t("Gradient norm by time step"), curves, xAxis, "‖δ‖", {
      height: 300,
      hasLegend: true,
    });
    return [createCard(t("By time step"), hint, [], chart), layerCard];
  };
}
