// The overview: neurons and edges for a small dense network, the unrolled chain for an RNN, otherwise a chain of layers.

import { replaceChildren } from "../../lib/dom.js";
import { getCurrentSample, getCurrentTimeStep, session } from "../../state/session.js";
import { getAtPath } from "../../lib/paths.js";
import { publish, updateView, subscribe } from "../../state/store.js";
import { t } from "../../lib/i18n.js";
import { overlayState } from "../../components/heatmaps/overlays.js";
import { getSampleValues } from "../../components/heatmaps/panels.js";
import { getMaxAbs } from "../../components/heatmaps/color-scale.js";
import { getLayersInForwardOrder } from "./cards.js";
import { createChainDiagram } from "./chain.js";
import { getPartLabel } from "../../components/sequence-labels.js";
import { isSmallAndDense, createNeuronDiagram } from "./neurons.js";

/** @typedef {import("../../api/trace.js").Trace} Trace */

const MAX_CHAIN_COUNT = 3;

/**
 * Mounts the overview in `root`, and returns its render function.
 * @param {HTMLElement} root
 * @returns {(trace: Trace) => void}
 */
export function mountOverview(root) {
  let width = 0;
  const render = (/** @type {Trace | null} */ trace) => {
    width ||= root.parentElement?.clientWidth ?? 0;
    if (!trace || !width) return;
    const contentWidth = width - 26;
    replaceChildren(
      root,
      isSmallAndDense(trace, contentWidth)
        ? createNeuronDiagram(trace, getCurrentSample(), contentWidth)
        : createChains(trace, contentWidth),
    );
  };
  root.setAttribute("aria-label", t("Overview"));
  new ResizeObserver(([{ target }]) => {
    if (target.clientWidth === width || !target.clientWidth) return;
    width = target.clientWidth;
    requestAnimationFrame(() => render(session.trace));
  }).observe(/** @type {Element} */ (root.parentElement));
  subscribe("overlays", () => render(session.trace));
  return render;
}

/**
 * @param {Trace} trace
 * @param {number} width
 */
function createChains(trace, width) {
  const states = [...trace.tensors.values()].filter((tensor) => tensor.role === "state");
  // Of a recurrent cell with two states, the first (the cell state) carries the long-range gradient.
  const memoryStates = states.filter((tensor, index) => tensor.sweep !== states[index - 1]?.sweep);
  if (!memoryStates.length && trace.layers.length === 1) return [];
  if (!memoryStates.length || memoryStates.length > MAX_CHAIN_COUNT) return [createLayerChain(trace, width)];
  return memoryStates.map((tensor) => createTimeChain(trace, tensor, memoryStates.length > 1, width));
}

/**
 * @param {Trace} trace
 * @param {import("../../api/trace.js").Tensor} tensor
 * @param {boolean} hasSiblings
 * @param {number} width
 */
function createTimeChain(trace, tensor, hasSiblings, width) {
  const [sample, address, units] = [getCurrentSample(), `${tensor.name}.delta`, tensor.shape[2]];
  const values = getSampleValues(trace, address, sample);
  const tokens = trace.getTokens(tensor, sample)?.slice(0, tensor.lengths?.[sample]);
  const { path = [] } = trace.layers.find(({ name }) => name === tensor.layer) ?? {};
  const { truncate } = getAtPath(trace.request, path);
  const nodes = Array.from({ length: tensor.lengths?.[sample] ?? 0 }, (_, timeStep) => ({
    name: `t=${timeStep + 1}`,
    shortName: String(timeStep + 1),
    isTruncated: (timeStep + Number(tensor.reverse)) % truncate === 0,
    norm:
      (overlayState.progress?.isComputed(address, timeStep) ?? true)
        ? computeNorm(values.subarray(timeStep * units, (timeStep + 1) * units))
        : null,
    isCurrent: timeStep === getCurrentTimeStep(),
    onSelect: () => updateView({ time: timeStep }),
  }));
  const scope = tensor.sweep ?? "";
  const title = hasSiblings ? (scope.includes(".") ? getPartLabel(scope) : scope) : tokens && t("Input");
  const normLabel = `‖∂L/∂${tensor.symbol}‖`;
  return createChainDiagram(nodes, { width, title, tokens, reverse: tensor.reverse, normLabel, axisLabel: t("step") });
}

/**
 * @param {Trace} trace
 * @param {number} width
 */
function createLayerChain(trace, width) {
  const nodes = getLayersInForwardOrder(trace).map(({ name, shape, path, input }, index, layers) => {
    const previous = layers[index - 1];
    const address = `${name}.a.delta`;
    return {
      name,
      shortName: String(index + 1),
      isBranchStart: previous && input !== `${previous.name}.a` && previous.path.length <= path.length,
      caption: shape.slice(1).join("×"),
      norm:
        (overlayState.progress?.isComputed(address) ?? true)
          ? computeNorm(getSampleValues(trace, address, getCurrentSample()))
          : null,
      isCurrent: overlayState.progress?.address.startsWith(`${name}.`) ?? false,
      onSelect: () => publish("reveal", { layer: name }),
    };
  });
  return createChainDiagram(nodes, { width, title: t("Output"), normLabel: "‖∂L/∂a‖", axisLabel: t("layer") });
}

/** @param {Float64Array} values */
function computeNorm(values) {
  const scale = getMaxAbs(values) || 1; // so that the squares neither underflow nor overflow
  return scale * Math.sqrt(values.reduce((sum, value) => sum + (value / scale) ** 2, 0));
}
