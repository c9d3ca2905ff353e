// Groups and orders a card's heatmaps, by the tensors' roles and never by the layer type.

import { decodeArray } from "../../api/trace.js";
import { t } from "../../lib/i18n.js";
import { getPartLabel } from "../../components/sequence-labels.js";
import { isSingleRow } from "../../components/heatmaps/layout.js";
import { isFraction, createPanel, getSampleValues } from "../../components/heatmaps/panels.js";
import { NEUTRAL_SCALE, createLinearScale } from "../../components/heatmaps/color-scale.js";

/**
 * @typedef {import("../../api/trace.js").Trace} Trace
 * @typedef {import("../../api/trace.js").Tensor} Tensor
 * @typedef {import("../../components/heatmaps/layout.js").PanelGroup} PanelGroup
 *
 * @typedef {object} DisplayOptions
 * @property {number} sample
 * @property {boolean} showsUpdated whether to show the parameters after the update
 * @property {import("../../components/heatmaps/color-scale.js").ColorScale | null} gradientScale the shared scale; null gives each array its own
 */

/**
 * Creates the panel groups of one layer's `tensors`, for a card of `width` pixels.
 * @param {Trace} trace
 * @param {Tensor[]} tensors
 * @param {DisplayOptions} options
 * @param {number} width
 * @returns {PanelGroup[]}
 */
export function createLayerGroups(trace, tensors, options, width) {
  const createPartGroup = (/** @type {Tensor[]} */ members, part = "") => createGroup(trace, members, options, part);
  const parameters = tensors.filter((tensor) => tensor.grad);
  const activations = tensors.filter((tensor) => !tensor.grad);
  const scopes = [...new Set(activations.map((tensor) => tensor.sweep).filter((scope) => typeof scope === "string"))];
  if (!scopes.length) {
    const inputs = activations.filter((tensor) => tensor.role === "input");
    const combinedGroup = createPartGroup([...inputs, ...parameters, ...activations.slice(inputs.length)]);
    return isSingleRow(combinedGroup, width) || !parameters.length
      ? [combinedGroup]
      : [createPartGroup(activations), createPartGroup(parameters)];
  }
  const unscopedTensors = tensors.filter(
    ({ name }) => scopes.length > 1 && !scopes.some((scope) => name.startsWith(`${scope}.`)),
  );
  const parts = scopes.map((scope) => {
    const members = tensors.filter(({ name }) => scopes.length === 1 || name.startsWith(`${scope}.`));
    return groupRecurrentTensors(members).map((groupTensors) =>
      createPartGroup(groupTensors, scopes.length > 1 ? getPartLabel(scope) : ""),
    );
  });
  // Each part's first group comes first, so that both directions can be seen at once.
  const ordered = [
    ...parts.map(([primaryGroup]) => primaryGroup),
    createPartGroup(unscopedTensors),
    ...parts.flatMap((groups) => groups.slice(1)),
  ];
  return ordered.filter(({ columns }) => columns.length);
}

/**
 * Groups the tensors of one unrolled RNN, the most informative first.
 * @param {Tensor[]} tensors
 */
function groupRecurrentTensors(tensors) {
  const filterByRole = (/** @type {string[]} */ ...roles) => tensors.filter(({ role }) => roles.includes(role));
  const filterByFamily = (/** @type {string[]} */ ...families) =>
    families.flatMap((name) => tensors.filter(({ family }) => family === name));
  if (!filterByRole("gate").length) {
    if (!filterByRole("output").length) return [tensors.filter(({ grad }) => !grad), filterByFamily("W_h", "W_x", "b")];
    return [
      filterByRole("input", "preactivation", "state"),
      filterByRole("initial_state", "output"),
      filterByFamily("W_h", "W_x", "b"),
    ];
  }
  return [
    filterByRole("gate", "candidate", "state"),
    filterByFamily("W_h"),
    filterByFamily("W_x"),
    filterByFamily("b"),
    filterByRole("preactivation"),
    filterByRole("input", "initial_state", "output"),
  ];
}

/**
 * Creates a group with each δ below its value, and each gradient below its parameter.
 * @param {Trace} trace
 * @param {Tensor[]} tensors
 * @param {DisplayOptions} options
 * @param {string} part
 * @returns {PanelGroup}
 */
function createGroup(trace, tensors, { sample, showsUpdated, gradientScale }, part) {
  // Token ids are categorical, so they get no color scale.
  const isTokenIds = (/** @type {Tensor} */ { role, delta }) => role === "input" && !delta;
  const signedTensors = tensors.filter((tensor) => !isFraction(tensor) && !isTokenIds(tensor));
  const valueScale = createLinearScale(
    "value",
    signedTensors.map(({ name }) => getSampleValues(trace, `${name}.value`, sample)),
  );
  const createOptionalPanel = (
    /** @type {string} */ address,
    /** @type {import("../../components/heatmaps/color-scale.js").ColorScale | null} */ scale,
  ) => {
    if (!trace.hasArray(address)) return null;
    const panel = createPanel(trace, address, sample, (gradientScale && scale) ?? undefined);
    return { ...panel, hasOwnRange: !gradientScale && panel.scale.palette !== "fraction" };
  };
  const columns = tensors.map((tensor) => {
    const { name, grad, frozen } = tensor;
    if (isTokenIds(tensor))
      return [{ ...createPanel(trace, `${name}.value`, sample, NEUTRAL_SCALE), title: t("token ids") }, null, null];
    const gradient = createOptionalPanel(`${name}.${grad ? "grad" : "delta"}`, gradientScale);
    if (gradient && grad) gradient.title = frozen ? t("frozen") : trace.batchSize > 1 ? t("whole batch") : undefined;
    return [
      createOptionalPanel(`${name}.value`, valueScale),
      gradient,
      showsUpdated ? createOptionalPanel(`${name}.updated`, valueScale) : null,
    ];
  });
  const hasOnlyParameters = tensors.every((tensor) => tensor.grad);
  const bands = hasOnlyParameters ? [t("Weights"), t("Gradients")] : [t("Forward"), t("Backward")];
  return { bands: [part || bands[0], bands[1], t("Updated")], columns };
}

/**
 * Creates the panels of the target, the prediction and the loss terms, before and after the update.
 * @param {Trace} trace
 * @param {number} sample
 * @returns {PanelGroup[]}
 */
export function createLossGroups(trace, sample) {
  const { output, after } = trace.response;
  const [outputAfter, termsAfter] = after ? [decodeArray(after.output), decodeArray(after.terms)] : [[], []];
  const valueScale = createLinearScale("value", [
    trace.getArray("loss.target.value"),
    trace.getArray(`${output}.value`),
    outputAfter,
    trace.getArray("loss.terms.value"),
    termsAfter,
  ]);
  const target = createPanel(trace, "loss.target.value", sample, valueScale);
  const prediction = {
    ...createPanel(trace, `${output}.value`, sample, target.scale),
    scale: target.scale,
    title: t("prediction"),
  };
  const termsPanel = createPanel(trace, "loss.terms.value", sample, valueScale);
  // Without a time axis, the terms of all samples fit.
  const terms = { ...termsPanel, sample: termsPanel.axes.length > 1 ? sample : undefined };
  const lastUpdate = [...trace.tensors.values()].findLast((tensor) => tensor.updated);
  const afterUpdate = { address: undefined, visibleAfter: lastUpdate && `${lastUpdate.name}.updated` };
  const columns = [
    [target, null],
    [prediction, { ...prediction, ...afterUpdate, data: outputAfter }],
    [terms, { ...terms, ...afterUpdate, data: termsAfter }],
  ];
  return [{ bands: [t("Before"), t("After")], columns }];
}
