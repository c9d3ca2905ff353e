// The networks of the Compare panel, each as a complete request on the current data.

import { isEqual, setAtPath } from "../../lib/paths.js";
import { materializeDataset } from "../../state/custom-data.js";
import { describeLayers, describeParameters, listDifferingSettings, formatChoice } from "../../state/request-labels.js";
import { getUpdateCount, hasParameters, resetParameters } from "../../state/initial-parameters.js";
import { fetchCachedAnalysis } from "../../state/analysis-cache.js";
import { getFlowOptions, updateFlowOptions } from "./panel.js";

/**
 * @typedef {{label?: string, change: Partial<StepRequest>, updates?: number}} Pin
 * An item of `view.flow.pins`. `updates` is the number of updates that produced `change.params`.
 *
 * @typedef {object} ComparisonEntry
 * @property {string} label
 * @property {StepRequest} batchRequest the network on the current batch
 * @property {StepRequest} request replaces the current request when the entry is opened
 * @property {boolean} isCurrent
 * @property {number} [pinIndex]
 */

export const MAX_NETWORK_COUNT = 4;
const MAX_DIFFERENCE_COUNT = 3;

/** @returns {Pin[]} */
export function getPins() {
  const storedPins = getFlowOptions().pins;
  return Array.isArray(storedPins)
    ? storedPins.filter((pin) => typeof pin?.change === "object").slice(0, MAX_NETWORK_COUNT)
    : [];
}

/**
 * The fields of `request` that are not its data.
 * @param {StepRequest} request
 */
function getNetworkFields({ layers, params = {}, optimizer = {}, loss = {}, seed = 0 }) {
  return { layers, params, optimizer, loss, seed };
}

/** @param {StepRequest} request */
export const pinNetwork = (request) =>
  updateFlowOptions({ pins: [...getPins(), { change: getNetworkFields(request), updates: getUpdateCount(request) }] });

/** @param {number} index */
export const unpinNetwork = (index) => updateFlowOptions({ pins: getPins().toSpliced(index, 1) });

/**
 * The cell variants if `includesCellVariants`, then the pins, then the current network unless it is among those.
 * The variants are untrained, so a network with explicit parameters is listed with them only if it is pinned.
 * @param {import("../../api/trace.js").Trace} trace
 * @param {boolean} includesCellVariants
 * @param {AbortSignal} signal
 * @returns {Promise<ComparisonEntry[]>}
 */
export async function fetchComparisonEntries(trace, includesCellVariants, signal) {
  const variants = includesCellVariants ? await fetchCellVariants(trace.request, signal) : [];
  /** @type {(Pin & {pinIndex?: number})[]} */
  const networks = [...variants, ...getPins().map((pin, index) => ({ ...pin, pinIndex: index }))];
  const isCurrent = (/** @type {Pin} */ { change }) =>
    isEqual(getNetworkFields({ ...trace.request, ...change }), getNetworkFields(trace.request));
  if (!(includesCellVariants && hasParameters(trace.request)) && !networks.some(isCurrent))
    networks.push({ change: {} });
  const requests = networks.map((network) => {
    const updateCount =
      isCurrent(network) || !network.change?.params ? getUpdateCount(trace.request) : Number(network.updates);
    return setAtPath({ ...trace.request, ...network.change }, ["step_index"], updateCount || undefined);
  });
  const showsOrigin = requests.some(hasParameters) || hasParameters(trace.request);
  return networks.map((network, index) => {
    const label = typeof network.label === "string" ? network.label : describeNetwork(requests[index], requests);
    // A cell variant's only explicit parameter is an initial forget bias.
    const origin = describeParameters(index < variants.length ? {} : requests[index]);
    return {
      label: showsOrigin ? `${label} · ${origin}` : label,
      batchRequest: { ...getSharedData(trace, network.change), ...network.change },
      request: requests[index],
      isCurrent: isCurrent(network),
      pinIndex: network.pinIndex,
    };
  });
}

/**
 * `request` as an RNN, a GRU and an LSTM. Explicit parameters apply to one cell type, so all are reinitialized.
 * @param {StepRequest} request
 * @param {AbortSignal} signal
 * @returns {Promise<Pin[]>}
 */
async function fetchCellVariants(request, signal) {
  if (!hasParameters(request)) return fetchCachedAnalysis("cells", request, {}, signal);
  const resetRequest = resetParameters(request);
  const variants = await fetchCachedAnalysis("cells", resetRequest, {}, signal);
  return variants.map(({ label, change }) => ({ label, change: { ...getNetworkFields(resetRequest), ...change } }));
}

/**
 * The current request, in a form whose batch is unaffected by `change`.
 * A dataset's batch depends on the seed, so it becomes explicit arrays if `change` has another seed.
 * @param {import("../../api/trace.js").Trace} trace
 * @param {Pin["change"]} change
 */
function getSharedData(trace, change) {
  const { request } = trace;
  return (change?.seed ?? request.seed ?? 0) === (request.seed ?? 0) ? request : materializeDataset(request, trace);
}

/**
 * The layer types of `request`, and the first settings in which it differs from `allRequests`.
 * @param {StepRequest} request
 * @param {StepRequest[]} allRequests
 */
function describeNetwork(request, allRequests) {
  const types = Array.isArray(request.layers) ? request.layers.map((layer) => formatChoice(String(layer?.type))) : [];
  const differingSettings = listDifferingSettings([request, ...allRequests])[0].filter((text) => !types.includes(text));
  return [describeLayers(request), ...differingSettings.slice(0, MAX_DIFFERENCE_COUNT)].join(" · ");
}
