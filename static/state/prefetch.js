// Analyses of a request: a cell's explanation, a figure, a chart. An edit leaves the view unchanged, so the analyses
// on display are prefetched along with the step, and everything is redrawn in one frame.

import { callApi } from "../api/transport.js";
import { state } from "./store.js";

/**
 * @typedef {{[O in Operation]: "step" extends keyof ApiBody<O> ? O : never}[Operation]} AnalysisOperation
 * @typedef {{queryJson: string, response: Promise<any>, cancel: () => void}} PrefetchedQuery
 */

/** How long the step's own response waits for the prefetched ones. */
const PREFETCH_TIMEOUT_MS = 30;

/** @type {Map<AnalysisOperation, {query: object, viewJson: string}>} Each operation's latest query, and its view. */
const activeQueries = new Map();

/** @type {{request: StepRequest | null, queries: Map<AnalysisOperation, PrefetchedQuery>}} */
let prefetched = { request: null, queries: new Map() };

/**
 * Calls `operation` on `request`, with base64 arrays, unless the same call has been prefetched.
 * @template {AnalysisOperation} O
 * @param {O} operation
 * @param {StepRequest} request
 * @param {Omit<ApiBody<O>, "step">} query the other fields of the body
 * @param {AbortSignal} signal
 * @returns {Promise<ApiResponse<O>>}
 */
export async function fetchAnalysis(operation, request, query, signal) {
  if (request === state.step) activeQueries.set(operation, { query, viewJson: JSON.stringify(state.view) });
  const candidate = request === prefetched.request ? prefetched.queries.get(operation) : undefined;
  const response = candidate?.queryJson === JSON.stringify(query) ? await candidate.response : candidate?.cancel();
  signal.throwIfAborted();
  return response || callAnalysis(operation, request, query, signal);
}

/**
 * Repeats the active queries for a new request. `fetchAnalysis` retries one that fails.
 * @param {StepRequest} request
 * @param {AbortSignal} signal
 * @returns {() => Promise<unknown>} waits for the responses, for at most PREFETCH_TIMEOUT_MS
 */
export function prefetchAnalyses(request, signal) {
  prefetched = { request, queries: new Map() };
  const currentViewJson = JSON.stringify(state.view);
  for (const [operation, { query, viewJson }] of activeQueries) {
    if (viewJson !== currentViewJson) activeQueries.delete(operation);
    else prefetched.queries.set(operation, startPrefetch(operation, request, query, signal));
  }
  const responses = Array.from(prefetched.queries.values(), ({ response }) => response);
  return () =>
    Promise.race([Promise.all(responses), new Promise((resolve) => setTimeout(resolve, PREFETCH_TIMEOUT_MS))]);
}

/**
 * @param {AnalysisOperation} operation
 * @param {StepRequest} request
 * @param {object} query
 * @param {AbortSignal} signal
 * @returns {PrefetchedQuery}
 */
function startPrefetch(operation, request, query, signal) {
  const controller = new AbortController();
  const cancel = () => controller.abort();
  signal.addEventListener("abort", cancel);
  const removeQuery = () => void (controller.signal.aborted || activeQueries.delete(operation));
  const response = callAnalysis(operation, request, query, controller.signal).catch(removeQuery);
  return { queryJson: JSON.stringify(query), response, cancel };
}

/**
 * @param {AnalysisOperation} operation
 * @param {StepRequest} request
 * @param {object} query
 * @param {AbortSignal} signal
 * @returns {Promise<any>}
 */
function callAnalysis(operation, request, query, signal) {
  return callApi(/** @type {"order"} */ (operation), {
    body: { step: request, ...query },
    parameters: { encoding: "base64" },
    signal,
  });
}
