// The figure tabs below a card's header. Only this directory has code for specific layer types.
//
// The open figure is `view.picture = {layer, name}`, with these names and further optional keys (counted from 0):
//   cell      rnn, gru, lstm, encoder_decoder: the cell at the time cursor. `unit`; `part`, such as "reverse" or "decoder"
//   shares    those, and dense on sequences: a gradient per time step. `parameter`, such as "W_h" or "decoder.b"; `first`
//   window    conv2d, conv1d, max_pool, avg_pool: an output's window and products
//   rotated   conv2d, conv1d: ∂L/∂x as the padded δ under the kernel rotated by 180°
//   kernel    conv2d, conv1d: ∂L/∂W as input ∗ δ
//   upsample  every pooling: the argmax positions and the upsampled δ
//   size      conv2d, conv1d, max_pool, avg_pool: the output-size formula
//   ngrams    conv1d: each filter's max-activating n-gram
//   field     conv1d, and max_pool or avg_pool on sequences: a time step's receptive field
// window, rotated, kernel and field show the selected cell, `view.cell`, if it belongs to their arrays.

import { createButton, replaceChildren, h } from "../../lib/dom.js";
import { updateView, subscribe, state } from "../../state/store.js";
import { t } from "../../lib/i18n.js";

/**
 * @typedef {import("../../api/trace.js").Trace} Trace
 * @typedef {import("../../api/trace.js").Layer} Layer
 * @typedef {import("./layer-figure.js").LayerFigure} LayerFigure
 * @typedef {{name: string, label: string, isApplicable: (layer: Layer) => boolean,
 *   load: () => Promise<{renderFigure: (figure: LayerFigure) => void}>}} FigureDefinition
 */

const createTypePredicate = (/** @type {RegExp} */ types) => (/** @type {Layer} */ layer) => types.test(layer.type);
const isRecurrent = createTypePredicate(/^(rnn|gru|lstm|encoder_decoder)$/);
const hasSlidingWindow = createTypePredicate(/^(conv\dd|max_pool|avg_pool)$/);
const isConvolution = createTypePredicate(/^conv\dd$/);
const hasTimeAxis = (/** @type {Layer} */ layer) => layer.axes.includes("time");
const loadSlidingWindow = () => import("./sliding-window.js");

/** @type {FigureDefinition[]} */
const FIGURES = [
  { name: "cell", label: t("Cell diagram"), isApplicable: isRecurrent, load: () => import("./recurrent-cell.js") },
  {
    name: "shares",
    label: t("Gradient per time step"),
    isApplicable: (layer) => isRecurrent(layer) || (layer.type === "dense" && hasTimeAxis(layer)),
    load: () => import("./gradient-contributions.js"),
  },
  { name: "window", label: t("Sliding window"), isApplicable: hasSlidingWindow, load: loadSlidingWindow },
  { name: "rotated", label: t("Rotated kernel"), isApplicable: isConvolution, load: loadSlidingWindow },
  { name: "kernel", label: t("Kernel gradient"), isApplicable: isConvolution, load: loadSlidingWindow },
  {
    name: "upsample",
    label: t("Upsampled δ"),
    isApplicable: createTypePredicate(/_pool$/),
    load: () => import("./upsample.js"),
  },
  { name: "size", label: t("Output size"), isApplicable: hasSlidingWindow, load: () => import("./output-size.js") },
  {
    name: "ngrams",
    label: t("Max-activating n-grams"),
    isApplicable: createTypePredicate(/^conv1d$/),
    load: () => import("./ngrams.js"),
  },
  {
    name: "field",
    label: t("Receptive field"),
    isApplicable: (layer) => hasSlidingWindow(layer) && hasTimeAxis(layer),
    load: () => import("./receptive-field.js"),
  },
];

/** @type {Set<FigureTabs>} */
const tabBars = new Set();

subscribe("view", () => tabBars.forEach((tabBar) => tabBar.render()));
subscribe("overlays", () => tabBars.forEach((tabBar) => tabBar.figure?.render()));
subscribe("hover", (cell) => tabBars.forEach((tabBar) => tabBar.figure?.setHoveredCell(cell)));

/**
 * Returns the viewport extents of the open cell diagram and of the player's active value in it, or null if there is
 * none.
 */
export function getActiveDiagramExtents() {
  // Of a diagram's two orientations, one has `display: none`.
  const activeNode = [...document.querySelectorAll(".circuit .active")].find(
    (element) => element.getClientRects().length,
  );
  return activeNode
    ? [activeNode.closest(".figure-body")?.getBoundingClientRect(), activeNode.getBoundingClientRect()]
    : null;
}

export class FigureTabs {
  #buttons = h("div", { class: "figure-tabs", role: "group" });
  element = h("div", { class: "figures", hidden: true }, this.#buttons);
  /** @type {LayerFigure | undefined} */
  figure;
  /** @type {{trace: Trace, layer: Layer} | undefined} */
  #source;
  /** @type {FigureDefinition | undefined} */
  #activeDefinition;
  #renderKey = "";

  /**
   * @param {Trace} trace
   * @param {Layer} layer
   */
  setLayer(trace, layer) {
    this.#source = { trace, layer };
    tabBars.add(this);
    this.render();
  }

  render() {
    if (!this.#source || state.view.name !== "step") return;
    const { trace, layer } = this.#source;
    const definitions = FIGURES.filter((definition) => definition.isApplicable(layer));
    const requested = state.view.picture;
    const activeDefinition = definitions.find(({ name }) => requested?.layer === layer.name && requested.name === name);
    const renderKey = JSON.stringify([layer.name, definitions.map(({ name }) => name), activeDefinition?.name]);
    if (renderKey !== this.#renderKey) this.#rebuildTabs(layer, definitions, activeDefinition);
    this.#renderKey = renderKey;
    this.figure?.setLayer(trace, layer);
  }

  /**
   * @param {Layer} layer
   * @param {FigureDefinition[]} definitions
   * @param {FigureDefinition | undefined} activeDefinition
   */
  async #rebuildTabs(layer, definitions, activeDefinition) {
    const createTab = (/** @type {FigureDefinition} */ { name, label }) =>
      createButton(
        label,
        () => updateView({ picture: name === activeDefinition?.name ? undefined : { layer: layer.name, name } }),
        {
          class: "small",
          "aria-pressed": String(name === activeDefinition?.name),
        },
      );
    this.element.hidden = !definitions.length;
    this.#buttons.setAttribute("aria-label", t("Figures for “{layer}”", { layer: layer.name }));
    replaceChildren(this.#buttons, definitions.map(createTab));
    this.#closeFigure();
    if (!(this.#activeDefinition = activeDefinition)) return;
    const [{ LayerFigure }, { renderFigure }] = await Promise.all([
      import("./layer-figure.js"),
      activeDefinition.load(),
    ]);
    if (this.#activeDefinition !== activeDefinition || this.figure || !this.#source) return;
    this.figure = new LayerFigure(activeDefinition.name, activeDefinition.label, renderFigure);
    this.element.append(this.figure.element);
    this.figure.setLayer(this.#source.trace, this.#source.layer);
  }

  #closeFigure() {
    const { figure } = this;
    this.figure = this.#activeDefinition = undefined;
    figure?.dispose();
  }

  dispose() {
    tabBars.delete(this);
    this.#closeFigure();
  }
}
