// The "Gradient flow" view. Its state is `view.flow`, in which every key is optional:
//
//   panel   the open panel: "sizes" (the default), "triangle", "jacobians", "eigenvalues", "paths" or "compare"
//   tensor  triangle: the tensor whose δ is shown, such as "rnn1.z"
//   row     triangle: the time step of the loss that is selected first, from 0; by default the last
//   layer   jacobians, eigenvalues, paths: the recurrent layer, such as "lstm1" or "gru1.reverse"
//   cells   compare: true adds the network's RNN, GRU and LSTM variants
//   pins    compare: [{label, change}], where the fields of `change` replace those of the request
//
// `view.sample` selects the sample, as in the other views.

import { createLatestTaskRunner } from "../../api/transport.js";
import { drawCharts } from "../../components/charts/chart.js";
import { mountFindings } from "../../components/findings/findings.js";
import { isDarkTheme } from "../../components/theme.js";
import { createButton, h, replaceChildren } from "../../lib/dom.js";
import { t } from "../../lib/i18n.js";
import { getCurrentSample } from "../../state/session.js";
import { updateView } from "../../state/store.js";
import { loadComparePanel } from "./compare.js";
import { drawDependencyHeatmaps } from "./dependency-heatmaps.js";
import { loadEigenvaluesPanel } from "./eigenvalues.js";
import { loadGradientNormsPanel } from "./gradient-norms.js";
import { listUnrolledRnns, loadJacobiansPanel } from "./jacobians.js";
import { createPicker, getFlowOptions, updateFlowOptions } from "./panel.js";
import { loadPathsPanel } from "./paths.js";
import { loadTimeDependenciesPanel } from "./time-dependencies.js";

/**
 * @typedef {import("../../api/trace.js").Trace} Trace
 * @typedef {import("./panel.js").PanelLoader} PanelLoader
 */

const DIM_DELAY_MS = 250;

/** @type {{name: string, label: string, load: PanelLoader, getDisabledReason?: (trace: Trace) => string | false}[]} */
const PANELS = [
  { name: "sizes", label: t("Gradient norm"), load: loadGradientNormsPanel },
  {
    name: "triangle",
    label: t("Time dependencies"),
    load: loadTimeDependenciesPanel,
    getDisabledReason: (trace) => !trace.timeStepCount && t("Needs sequences."),
  },
  {
    name: "jacobians",
    label: t("Jacobians"),
    load: loadJacobiansPanel,
    getDisabledReason: (trace) => !listUnrolledRnns(trace).length && t("Needs a recurrent layer."),
  },
  {
    name: "eigenvalues",
    label: t("Eigenvalues"),
    load: loadEigenvaluesPanel,
    getDisabledReason: (trace) => !listUnrolledRnns(trace, false).length && t("Needs a plain RNN."),
  },
  {
    name: "paths",
    label: t("Paths"),
    load: loadPathsPanel,
    getDisabledReason: (trace) => !listUnrolledRnns(trace, true).length && t("Needs a GRU or an LSTM."),
  },
  { name: "compare", label: t("Compare"), load: loadComparePanel },
];

/** @param {HTMLElement} root */
export function mount(root) {
  const [toolbar, findings, cards] = [h("div", { class: "flow-toolbar" }), h("div"), h("div", { class: "flow-cards" })];
  root.append(toolbar, cards, findings);
  const [runLatest, renderFindings] = [createLatestTaskRunner(), mountFindings(findings)];
  /** @type {unknown[]} */
  let renderedInputs = [];
  let dimTimer = 0;

  /**
   * Dims the cards once loading has taken DIM_DELAY_MS. A delayed CSS transition would repaint them on every edit.
   * @param {boolean} isBusy
   */
  function setBusy(isBusy) {
    cards.ariaBusy = String(isBusy);
    clearTimeout(dimTimer);
    if (isBusy) dimTimer = setTimeout(() => cards.classList.add("stale"), DIM_DELAY_MS);
    else cards.classList.remove("stale");
  }

  /** @param {HTMLElement[]} content */
  function renderCards(content) {
    replaceChildren(cards, content);
    drawCharts();
    drawDependencyHeatmaps();
    setBusy(false);
  }

  return (/** @type {Trace} */ trace) => {
    renderFindings(trace);
    const sample = getCurrentSample();
    const inputs = [trace, sample, JSON.stringify(getFlowOptions()), isDarkTheme()];
    if (inputs.every((input, index) => input === renderedInputs[index])) return;
    renderedInputs = inputs;
    const requestedPanel = PANELS.find(({ name }) => name === getFlowOptions().panel);
    const panel = requestedPanel && !requestedPanel.getDisabledReason?.(trace) ? requestedPanel : PANELS[0];
    replaceChildren(
      toolbar,
      createTabs(trace, panel.name),
      trace.timeStepCount > 0 && createSamplePicker(trace, sample),
    );
    setBusy(true);
    runLatest(
      async (signal) => {
        const createCards = await panel.load({ trace, sample, signal });
        signal.throwIfAborted();
        renderCards(createCards());
      },
      (error) => {
        renderedInputs = []; // so that the next render retries
        renderCards([h("p", { class: "card error", role: "alert" }, error.message)]);
      },
    );
  };
}

/**
 * @param {Trace} trace
 * @param {string} activeName
 */
function createTabs(trace, activeName) {
  const buttons = PANELS.map(({ name, label, getDisabledReason }) => {
    const tab = createButton(label, () => updateFlowOptions({ panel: name }), {
      "aria-pressed": String(name === activeName),
    });
    const reason = getDisabledReason?.(trace);
    return reason ? Object.assign(tab, { disabled: true, title: reason }) : tab;
  });
  return h("div", { class: "segments", role: "group", "aria-label": t("Gradient flow") }, buttons);
}

/**
 * @param {Trace} trace
 * @param {number} sample
 */
function createSamplePicker(trace, sample) {
  const numbers = Array.from({ length: trace.batchSize }, (_, index) => String(index + 1));
  return createPicker(t("Sample"), numbers, numbers[sample], (number) => updateView({ sample: Number(number) - 1 }));
}
