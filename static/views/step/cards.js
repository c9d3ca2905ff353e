// A card for each layer, and one for the loss. Cards are reused across edits, since Plotly updates faster than it creates.

import { callApi, createConnectionError } from "../../api/transport.js";
import { createButton, createEquation, replaceChildren, h } from "../../lib/dom.js";
import { showNotification } from "../../state/notifications.js";
import { formatNumber } from "../../lib/numbers.js";
import { getAtPath } from "../../lib/paths.js";
import { updateRequest, state } from "../../state/store.js";
import { snapshotInitialParameters } from "../../state/initial-parameters.js";
import { t } from "../../lib/i18n.js";
import { formatAxisSize } from "../../components/heatmaps/cell-grid.js";
import { createSharedGradientScale } from "../../components/heatmaps/gradient-scale.js";
import { HeatmapGrid, renderVisibleRows } from "../../components/heatmaps/heatmap-grid.js";
import { FigureTabs } from "../pictures/tabs.js";
import { createLayerGroups, createLossGroups } from "./groups.js";

/** @typedef {import("../../api/trace.js").Trace} Trace */

class Card {
  header = h("header");
  figureTabs = new FigureTabs();
  heatmapGrid = new HeatmapGrid();
  element = h("section", { class: "card" }, this.header, this.figureTabs.element, this.heatmapGrid.element);
  #headerKey = "";

  /**
   * @param {string} name
   * @param {string} summary
   * @param {string[]} equations
   * @param {HTMLElement} [action]
   */
  setHeader(name, summary, equations, action) {
    const headerKey = [name, summary, ...equations].join();
    if (headerKey === this.#headerKey) return;
    this.#headerKey = headerKey;
    this.element.dataset.layer = name;
    replaceChildren(
      this.header,
      h("h2", {}, name),
      h("span", { class: "muted" }, summary),
      createEquation(equations),
      action,
    );
  }

  dispose() {
    this.figureTabs.dispose();
    this.heatmapGrid.dispose();
    this.element.remove();
  }
}

export class CardList {
  /** @type {Card[]} */
  #layerCards = [];
  #lossCard = new Card();

  /** @param {HTMLElement} root */
  constructor(root) {
    root.append(this.#lossCard.element);
  }

  /**
   * @param {Trace} trace
   * @param {{sample: number, scaleMode?: string, showsUpdated: boolean}} options
   */
  render(trace, { sample, scaleMode, showsUpdated }) {
    const width = this.#lossCard.heatmapGrid.element.clientWidth;
    const options = {
      sample,
      showsUpdated,
      gradientScale: scaleMode === "each" ? null : createSharedGradientScale(trace, scaleMode),
    };
    const layers = getLayersInForwardOrder(trace);
    const tensorsByLayer = Map.groupBy(trace.tensors.values(), ({ layer }) =>
      layer === "input" ? layers[0].name : layer,
    );
    for (const card of this.#layerCards.splice(layers.length)) card.dispose();
    layers.forEach((layer, index) => {
      if (!this.#layerCards[index]) this.#lossCard.element.before((this.#layerCards[index] = new Card()).element);
      const card = this.#layerCards[index];
      card.setHeader(layer.name, describeLayer(trace, layer), layer.equations);
      card.element.classList.toggle("inner", layer.path.length > 2);
      card.figureTabs.setLayer(trace, layer);
      card.heatmapGrid.updateLayout(
        layer.name,
        (availableWidth) => createLayerGroups(trace, tensorsByLayer.get(layer.name) ?? [], options, availableWidth),
        width,
      );
    });
    const { loss, loss_after: after, loss_equation: formula } = trace.response;
    const change = t("{before} before the update, {after} after", {
      before: formatNumber(loss, 6),
      after: formatNumber(after, 6),
    });
    this.#lossCard.setHeader(
      t("Loss"),
      change,
      [formula],
      createButton(t("Apply this update"), applyUpdate, { class: "small" }),
    );
    this.#lossCard.element.dataset.layer = "loss";
    this.#lossCard.heatmapGrid.updateLayout(t("Loss"), createLossGroups(trace, sample), width);
    renderVisibleRows([...this.#layerCards, this.#lossCard].map((card) => card.heatmapGrid));
  }

  /** @param {string | undefined} layer */
  findElement(layer) {
    return [...this.#layerCards, this.#lossCard].find((card) => card.element.dataset.layer === layer)?.element;
  }
}

/**
 * Returns the layers in the order in which their outputs are computed: a container follows its children.
 * @param {Trace} trace
 */
export function getLayersInForwardOrder(trace) {
  const order = new Map([...trace.tensors.keys()].map((name, position) => [name, position]));
  const getPosition = (/** @type {{name: string}} */ { name }) => order.get(`${name}.a`) ?? 0;
  return trace.layers.toSorted((first, second) => getPosition(first) - getPosition(second));
}

/**
 * @param {Trace} trace
 * @param {import("../../api/trace.js").Layer} layer
 */
function describeLayer(trace, { name, type, path }) {
  const { units, filters, kernel, size } = getAtPath(trace.request, path);
  const activation = trace.getTensor(`${name}.a`).activation;
  const container = trace.layers.findLast(
    (other) => other.path.length < path.length && other.path.every((key, depth) => key === path[depth]),
  );
  return [
    !name.startsWith(t(type)) && t(type),
    units && formatAxisSize("unit", units),
    filters && formatAxisSize("filter", filters),
    (kernel ?? size) && t("window {size}", { size: [kernel ?? size].flat().join(" × ") }),
    activation && t(activation),
    container && t("inside “{layer}”", { layer: container.name }),
  ]
    .filter(Boolean)
    .join(" · ");
}

/** Replaces the request's parameters and optimizer state with those after one training step. */
async function applyUpdate() {
  const { step: request } = state;
  try {
    const lines = await Array.fromAsync(await callApi("train", { body: { step: request, steps: 1 } }));
    const { params, optimizer, step_index, findings } = lines.at(-1) ?? {};
    if (!findings) throw createConnectionError(); // only the final line has findings, so the stream was truncated
    const overflow = findings.find(({ kind }) => kind === "overflow");
    if (overflow) showNotification(overflow.message);
    else if (state.step === request)
      updateRequest({ ...request, params, optimizer, step_index }, { view: snapshotInitialParameters(request) });
  } catch (error) {
    showNotification(/** @type {Error} */ (error).message);
  }
}
