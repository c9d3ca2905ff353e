// Evaluates the request whenever it changes, and holds the resulting trace and errors.

import { ApiError, callApi, createLatestTaskRunner, createConnectionError, ignoreInvalid } from "../api/transport.js";
import { applyPendingDrafts } from "./draft-values.js";
import { rebaseDrafts, getParameterName, mapDrafts } from "./drafts.js";
import { showUndoNotification } from "./notifications.js";
import { waitForPlotly } from "../lib/plotly.js";
import { prefetchAnalyses } from "./prefetch.js";
import { amendEdit, publish, subscribe, state } from "./store.js";
import { Trace } from "../api/trace.js";

/**
 * @typedef {import("./drafts.js").Draft} Draft
 * @typedef {import("./store.js").EditOptions} EditOptions
 */

const RECONNECT_INTERVAL_MS = 1500;
/** On a larger network, prefetching would delay the step, and waste server time on each keystroke. */
const MAX_PREFETCH_ELEMENT_COUNT = 50_000;

export const session = {
  /** @type {Trace | null} The trace of the last valid request. It is kept while a newer request is invalid. */
  trace: null,
  /** @type {ApiError[]} Why the trace differs from the editor: the request's error first, then those of drafts. */
  errors: [],
  /** @returns {ApiError | null} */
  get error() {
    return this.errors[0] ?? null;
  },
};

/** @type {EditOptions | null} The edit that is being evaluated, or that waits for a reconnection. */
let unfinishedEdit = null;

const runLatest = createLatestTaskRunner();

/** The selected sample's index, clamped to the batch. */
export function getCurrentSample() {
  return clampIndex(state.view.sample, session.trace?.batchSize ?? 1);
}

/** The time cursor's index, clamped to the sequence length. */
export function getCurrentTimeStep() {
  return clampIndex(state.view.time, session.trace?.timeStepCount ?? 1);
}

/**
 * @param {unknown} index
 * @param {number} size
 */
function clampIndex(index, size) {
  return Math.max(0, Math.min(Math.floor(Number(index)) || 0, size - 1));
}

/**
 * @param {StepRequest} request
 * @param {AbortSignal} signal
 */
async function runStep(request, signal) {
  const response = callApi("step", { body: request, parameters: { encoding: "base64", remedies: false }, signal });
  const waitForPrefetch =
    session.trace && session.trace.elementCount <= MAX_PREFETCH_ELEMENT_COUNT && prefetchAnalyses(request, signal);
  const trace = new Trace(request, await response);
  if (waitForPrefetch) await waitForPrefetch();
  else if (!(await waitForPlotly())) throw createConnectionError();
  signal.throwIfAborted();
  return trace;
}

export function evaluateOnEdit() {
  subscribe("step", (editOptions) => {
    if (editOptions.amendment) return;
    // A task that was chosen just before this edit, or while offline, still needs its layers repaired.
    const followsTask = editOptions.keep && unfinishedEdit?.keep === "data";
    evaluateState(followsTask ? { ...editOptions, keep: "data" } : editOptions);
  });
}

/**
 * Applies the pending drafts, repairs the request if `editOptions.keep` allows it, and runs it.
 * @param {EditOptions} editOptions
 */
function evaluateState(editOptions) {
  unfinishedEdit = editOptions;
  document.body.dataset.status = "running";
  let { keep } = editOptions;
  /** @type {ApiError[]} */
  let draftErrors = [];

  /**
   * @param {Trace | null} trace
   * @param {AbortSignal} signal
   */
  async function applyDrafts(trace, signal) {
    const { step: request, drafts, errors } = await applyPendingDrafts(state, trace, signal);
    signal.throwIfAborted();
    draftErrors = errors;
    if (request !== state.step) keep ??= "layers";
    if (drafts !== state.drafts) amendEdit({ step: request, drafts });
  }

  /** @param {AbortSignal} signal */
  async function runOrRepair(signal) {
    if (state.step === session.trace?.request) return session.trace;
    try {
      return await runStep(state.step, signal);
    } catch (error) {
      const isInvalid = error instanceof ApiError && error.status === 422;
      if (!keep || !isInvalid || !(await repairRequest("layers", signal, editOptions.accepts))) throw error;
      return runStep(state.step, signal);
    }
  }

  return runLatest(
    async (signal) => {
      await applyDrafts(editOptions.trace ?? session.trace, signal);
      if (keep === "data") await repairRequest(keep, signal);
      let trace = await runOrRepair(signal);
      await applyDrafts(trace, signal); // against the new shapes
      if (trace.request !== state.step) trace = await runOrRepair(signal);
      signal.throwIfAborted();
      session.trace = trace;
      const verifyDraft = (/** @type {Draft} */ draft) =>
        draft.status === "applied" ? { ...draft, status: /** @type {const} */ ("verified") } : draft;
      amendEdit({ drafts: mapDrafts(state.drafts, verifyDraft) });
      finishEvaluation(draftErrors, true);
    },
    (error) => {
      finishEvaluation([error, ...draftErrors], false);
      if (error.status !== 0 && error.status !== 503) return;
      unfinishedEdit = { ...editOptions, keep };
      setTimeout(() => pollServer(error), RECONNECT_INTERVAL_MS);
    },
  );
}

/**
 * Has the server repair the request around the part `keep`. Returns whether a repair was applied.
 * @param {"layers" | "data"} keep
 * @param {AbortSignal} signal
 * @param {EditOptions["accepts"]} [accepts]
 */
async function repairRequest(keep, signal, accepts = () => true) {
  const isPinned = (/** @type {Draft} */ draft) => draft.status === "applied" && !getParameterName(draft);
  const pinned = Object.values(keep === "data" ? {} : state.drafts).filter(isPinned);
  const body = { step: state.step, keep, pinned: pinned.map(({ path }) => path) };
  const repaired = await callApi("fit", { body, signal }).catch(ignoreInvalid);
  signal.throwIfAborted();
  if (!repaired || !accepts(repaired.step)) return false;
  amendEdit({ step: repaired.step, drafts: rebaseDrafts(state, repaired.step, true) }, "repair");
  if (repaired.notes.length) showUndoNotification(repaired.notes.join(" "));
  return true;
}

/**
 * @param {ApiError[]} errors
 * @param {boolean} hasTrace
 */
function finishEvaluation(errors, hasTrace) {
  unfinishedEdit = null;
  session.errors = errors;
  publish("evaluated");
  if (hasTrace) publish("trace");
  if (!unfinishedEdit) document.body.dataset.status = errors.length ? "error" : "drawn";
}

/** @param {ApiError} error */
async function pollServer(error) {
  const response = await callApi("limits").catch(() => null);
  if (session.error !== error || document.body.dataset.status === "running") return;
  if (response) evaluateState(unfinishedEdit ?? {});
  else setTimeout(() => pollServer(error), RECONNECT_INTERVAL_MS);
}
