// Training overwrites the request's `params`. The initial ones are kept in `view.untrained`, for a restart.

import { setAtPath } from "../lib/paths.js";
import { state } from "./store.js";
import { getShape } from "../api/trace.js";

/**
 * The view change that accompanies training from `request`.
 * @param {StepRequest} request
 */
export function snapshotInitialParameters(request) {
  return request.step_index ? {} : { untrained: request.params };
}

/**
 * The request as it was before training, with whatever has been edited since.
 * @param {StepRequest} request
 */
export function restoreInitialParameters(request) {
  if (!request.step_index) return request;
  const hasSameShape = (/** @type {[string, unknown]} */ [name, array]) =>
    String(getShape(request.params?.[name])) === String(getShape(array));
  const initialEntries = Object.entries(state.view.untrained ?? {}).filter(hasSameShape);
  return setAtPath(
    resetParameters(request),
    ["params"],
    initialEntries.length ? Object.fromEntries(initialEntries) : undefined,
  );
}

/**
 * `request` without `params`, `optimizer.state` and `step_index`, so that every parameter is initialized from the seed.
 * @param {StepRequest} request
 * @returns {StepRequest}
 */
export function resetParameters(request) {
  const reset = setAtPath(setAtPath(request, ["params"], undefined), ["step_index"], undefined);
  return request.optimizer?.state ? setAtPath(reset, ["optimizer", "state"], undefined) : reset;
}

/** @param {StepRequest} request */
export const hasParameters = (request) => Object.keys(request.params ?? {}).length > 0;

/**
 * How many updates produced `request.params`. `step_index` alone is not enough: it remains when `params` is dropped.
 * @param {StepRequest} request
 * @returns {number}
 */
export const getUpdateCount = (request) => (hasParameters(request) ? (request.step_index ?? 0) : 0);
