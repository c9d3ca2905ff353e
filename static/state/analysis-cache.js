// Analyses with decoded arrays, cached for as long as their request object is reachable.

import { decodeArray } from "../api/trace.js";
import { fetchAnalysis } from "./prefetch.js";

/**
 * @template T
 * @typedef {T extends EncodedArray ? Float64Array : T extends object ? {[K in keyof T]: Decoded<T[K]>} : T} Decoded
 */

/** @typedef {Decoded<ApiResponse<"sizes">>} DeltaNorms */

/** @type {WeakMap<StepRequest, Map<string, unknown>>} */
const responseCache = new WeakMap();

/**
 * Like `fetchAnalysis`, but cached, and with each array of the response as a flat Float64Array.
 * @template {import("./prefetch.js").AnalysisOperation} O
 * @param {O} operation
 * @param {StepRequest} request
 * @param {Omit<ApiBody<O>, "step">} query the other fields of the body
 * @param {AbortSignal} signal
 */
export async function fetchCachedAnalysis(operation, request, query, signal) {
  const responses = responseCache.get(request) ?? new Map();
  responseCache.set(request, responses);
  const key = operation + JSON.stringify(query);
  if (!responses.has(key)) responses.set(key, decodeArrays(await fetchAnalysis(operation, request, query, signal)));
  return /** @type {Decoded<ApiResponse<O>>} */ (responses.get(key));
}

/**
 * ‖δ‖ of each layer, and of each time step of `sample`.
 * @param {StepRequest} request
 * @param {number} sample
 * @param {AbortSignal} signal
 */
export const fetchDeltaNorms = (request, sample, signal) => fetchCachedAnalysis("sizes", request, { sample }, signal);

/**
 * @param {unknown} value a JSON value
 * @returns {unknown}
 */
function decodeArrays(value) {
  if (Array.isArray(value)) return value.map(decodeArrays);
  if (value === null || typeof value !== "object") return value;
  if ("bdata" in value) return decodeArray(/** @type {EncodedArray} */ (value));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, decodeArrays(item)]));
}
