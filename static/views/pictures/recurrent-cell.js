// The diagram of one unit of a recurrent cell at the current time step. All values come from the trace.

import { replaceChildren } from "../../lib/dom.js";
import { getCurrentSample, getCurrentTimeStep } from "../../state/session.js";
import { getAtPath } from "../../lib/paths.js";
import { t } from "../../lib/i18n.js";
import { overlayState } from "../../components/heatmaps/overlays.js";
import { getPartLabel } from "../../components/sequence-labels.js";
import { createCircuit } from "./circuits.js";
import { createCircuitDiagrams } from "./circuit-diagram.js";
import { createRange } from "./time-steps.js";

/**
 * @typedef {import("./layer-figure.js").LayerFigure} LayerFigure
 * @typedef {import("./circuit-diagram.js").ValueNode} ValueNode
 */

/** @param {LayerFigure} figure */
export function renderFigure(figure) {
  const { trace, layer } = figure;
  const layerConfig = getAtPath(trace.request, layer.path);
  const parts = layerConfig.cell ? ["encoder", "decoder"] : layerConfig.bidirectional ? ["forward", "reverse"] : [""];
  const units = createRange(layerConfig.units);
  const [selectedPart, unit, sample] = [
    figure.getOption("part", parts),
    figure.getOption("unit", units),
    getCurrentSample(),
  ];
  // While the player is inside one of the layer's parts, the diagram shows that part.
  const part =
    parts.find((item) => overlayState.progress?.address.startsWith(`${layer.name}.${item}.`)) ?? selectedPart;
  const h = trace.getTensor([layer.name, part, "h"].filter(Boolean).join("."));
  const length = h.lengths?.[sample] ?? 1;
  const timeStep = Math.min(getCurrentTimeStep(), length - 1);
  if (figure.hasChanged("controls", part, unit)) {
    replaceChildren(
      figure.controls,
      figure.createOptionSelect("part", t("Part"), parts, getPartLabel, part),
      figure.createOptionSelect("unit", t("Unit"), units, (item) => String(item + 1)),
    );
  }
  const circuit = createCircuit(layerConfig);
  const activation = h.activation ? t(h.activation) : "";
  const nodes = Object.keys(circuit.valueNodes).map((key) =>
    createValueNode(figure, key, { part, unit, timeStep, length }),
  );
  const token = trace.getTokens(h, sample)?.[timeStep];
  const title = [
    t("Unit {unit} at time step {step}", { unit: unit + 1, step: timeStep + 1 }),
    token && `“${token}”`,
    part && getPartLabel(part),
  ];
  replaceChildren(
    figure.body,
    createCircuitDiagrams(
      trace,
      circuit,
      nodes.filter((item) => item !== null),
      activation,
    ),
  );
  replaceChildren(
    figure.caption,
    `${title.filter(Boolean).join(" · ")}. `,
    t(
      "Each box shows a value and, below it, δ = ∂L/∂(that value), summed over every path. Each z depends on all units of x and of the previous h. Select a value to see its terms.",
    ),
  );
}

/**
 * Returns the trace's cell for the circuit's node `key`, or null if that node does not exist at this time step.
 * @param {LayerFigure} figure
 * @param {string} key
 * @param {{part: string, unit: number, timeStep: number, length: number}} position
 * @returns {ValueNode | null}
 */
function createValueNode({ trace, layer }, key, { part, unit, timeStep, length }) {
  const [sample, prefix] = [getCurrentSample(), part ? `${layer.name}.${part}` : layer.name];
  const previousOffset = part === "reverse" ? 1 : -1;
  const baseNode = { key, symbol: key, timeStep };
  const createSequenceNode = (/** @type {string} */ name, index = unit, nodeStep = timeStep) => ({
    ...baseNode,
    name,
    index: [sample, nodeStep, index],
    timeStep: nodeStep,
  });
  if (key === "x") {
    const name = part === "decoder" ? `${prefix}.x` : layer.input;
    const width = trace.getTensor(name).shape[2];
    return {
      ...createSequenceNode(name, Math.min(unit, width - 1)),
      suffix: width > 1 ? `[${Math.min(unit, width - 1) + 1}]` : "",
    };
  }
  if (key === "a") {
    const [name, isLast] = [`${layer.name}.a`, timeStep === (previousOffset > 0 ? 0 : length - 1)];
    const index = part === "reverse" ? trace.getTensor(`${prefix}.h`).shape[2] + unit : unit;
    if (layer.axes.includes("time")) return part === "encoder" ? null : createSequenceNode(name, index);
    return isLast ? { ...baseNode, name, index: [sample, index], timeStep: undefined } : null;
  }
  if (!key.endsWith("'")) return createSequenceNode(`${prefix}.${key}`);
  const [symbol, previousStep] = [key[0], timeStep + previousOffset];
  if (previousStep >= 0 && previousStep < length)
    return { ...createSequenceNode(`${prefix}.${symbol}`, unit, previousStep), symbol };
  return {
    ...baseNode,
    symbol: `${symbol}_0`,
    name: `${prefix}.${symbol}0`,
    index: [sample, unit],
    timeStep: undefined,
  };
}
