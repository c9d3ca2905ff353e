// The addresses of the arrays that a user can submit.

import { h } from "../../lib/dom.js";

/** @typedef {import("../../api/trace.js").Trace} Trace */

/**
 * Options for a `select`: the address of every computed array, grouped by layer.
 * @param {Trace} trace
 * @param {string} [selectedAddress]
 */
export function createAddressOptions(trace, selectedAddress) {
  return [...Map.groupBy(trace.tensors.values(), (tensor) => tensor.layer)].map(([layer, tensors]) => {
    const addresses = tensors.flatMap(({ name, source }) =>
      [...(source === "computed" ? ["value"] : []), "delta", "grad", "updated"].map((kind) => `${name}.${kind}`),
    );
    const options = addresses
      .filter((address) => trace.hasArray(address))
      .map((address) => h("option", { value: address, selected: address === selectedAddress }, address));
    return h("optgroup", { label: layer }, options);
  });
}

/**
 * The arrays that a hand-written pass usually has: outputs and states, then δ and gradients in backward order.
 * @param {Trace} trace
 */
export function listTypicalAddresses(trace) {
  const tensors = [...trace.tensors.values()];
  const layers = ["input", ...trace.layers.map((layer) => layer.name)];
  const getLayerTensors = (/** @type {string} */ layer) => tensors.filter((tensor) => tensor.layer === layer);
  const forward = layers.flatMap(getLayerTensors).filter(({ role }) => role === "output" || role === "state");
  const backward = layers.toReversed().flatMap((layer) => [
    ...getLayerTensors(layer)
      .filter(({ role, symbol, delta }) => delta && (role === "state" || role === "input" || symbol === "z"))
      .map(({ name }) => `${name}.delta`)
      .reverse(),
    ...getLayerTensors(layer).flatMap(({ name, grad }) => (grad ? [`${name}.grad`] : [])),
  ]);
  return [...forward.map(({ name }) => `${name}.value`), ...backward];
}
