// Starts and stops runs, and keeps the request at the checkpoint that the user has selected.

import { ApiError } from "../../api/transport.js";
import { isEqual, setAtPath } from "../../lib/paths.js";
import { showNotification } from "../../state/notifications.js";
import { formatCount } from "../../lib/numbers.js";
import { getObjectiveSettings } from "../../state/request-labels.js";
import { updateRequest, subscribe, state } from "../../state/store.js";
import { getUpdateCount, restoreInitialParameters } from "../../state/initial-parameters.js";
import { t } from "../../lib/i18n.js";
import { RunStore } from "./run-store.js";
import { Run } from "./run.js";
import { streamTraining } from "./stream.js";

/**
 * @typedef {import("./run.js").Checkpoint} Checkpoint
 * @typedef {object} Job A stream in progress.
 * @property {Run} run
 * @property {StepRequest} request the request that it started from
 * @property {number} startIndex the `step_index` of `request`
 * @property {number} endIndex the `step_index` after its last update
 * @property {number} index the `step_index` of the latest line
 * @property {boolean} isWaiting whether no line has arrived for WAITING_DELAY_MS
 * @property {AbortController} controller
 */

const MAX_EARLIER_RUN_COUNT = 3;
const WAITING_DELAY_MS = 1000;

export class Trainer {
  /** @type {Run | undefined} The run that the request is a checkpoint of, or else the latest on the same objective. */
  run;
  /** @type {Run[]} Other runs on the same objective. */
  earlierRuns = [];
  /** @type {Checkpoint | undefined} The checkpoint that the other views show, if they show one. */
  selectedCheckpoint;
  /** @type {Job | undefined} */
  job;
  error = "";
  isLoaded = false;
  /** @type {Job | undefined} The job that an edit stopped, until the next job or selection of a checkpoint. */
  #interruptedJob;
  #waitingTimer = 0;
  #onChange;

  /** @param {() => void} onChange called when any public field may have changed */
  constructor(onChange) {
    this.#onChange = onChange;
    this.runStore = new RunStore(onChange);
    let previousRequest = state.step;
    subscribe("step", () => {
      if (state.step === previousRequest) return; // only a draft changed
      previousRequest = state.step;
      if (this.job && !isEqual(this.job.request, state.step)) this.#interruptJob(this.job);
      this.error = "";
      this.#selectRuns();
    });
    this.runStore.load().then(() => {
      this.isLoaded = true;
      this.#selectRuns();
      // A reload during a run ends it as Stop does.
      const { run, selectedCheckpoint } = this;
      const progress = run?.header.progress;
      if (progress && selectedCheckpoint?.index === progress.startIndex && !state.view.train?.start)
        this.selectCheckpoint(run, run.findNearestCheckpoint(progress.index));
    });
  }

  /** The last checkpoint of a run that an edit interrupted, while the request is still not at any checkpoint. */
  get interruptedCheckpoint() {
    const job = this.#interruptedJob;
    return job && job.run === this.run && !this.selectedCheckpoint ? getReachedCheckpoint(job) : undefined;
  }

  /**
   * The checkpoint whose metrics and decision boundary the view shows.
   * @param {Run} run `this.run`
   */
  getDisplayedCheckpoint(run) {
    const { job } = this;
    const reached = job?.run === run ? getReachedCheckpoint(job) : undefined;
    return reached ?? this.selectedCheckpoint ?? this.interruptedCheckpoint ?? run.lastCheckpoint;
  }

  /** The request that the main button trains from. */
  getNextRequest() {
    const [job, checkpoint] = [this.#interruptedJob, this.interruptedCheckpoint];
    const merged = job && checkpoint && mergeProgress(state.step, job.request, checkpoint.request);
    if (merged) return merged;
    return getUpdateCount(state.step) || this.selectedCheckpoint ? state.step : restoreInitialParameters(state.step);
  }

  /**
   * Trains from `request` for `updateCount` updates. Resolves when the job has ended, for any reason.
   * @param {StepRequest} request
   * @param {number} updateCount
   */
  async start(request, updateCount) {
    const initialParams = restoreInitialParameters(state.step).params;
    this.#endJob();
    if (!isEqual(request, state.step)) updateRequest(request, { view: { untrained: initialParams } });
    const run = this.#getRecentRuns().find((run) => run.findCheckpoint(request)) ?? Run.create(request, initialParams);
    const [startIndex, controller] = [request.step_index ?? 0, new AbortController()];
    const endIndex = startIndex + updateCount;
    const job = { run, request, startIndex, endIndex, index: startIndex, isWaiting: false, controller };
    this.job = job;
    this.#resetWaitingTimer(job);
    this.error = "";
    this.#selectRuns();
    try {
      for await (const line of streamTraining(request, updateCount, controller.signal)) await this.#addLine(job, line);
      if (this.job === job) this.stop();
    } catch (error) {
      if (this.job !== job) return;
      const { progress } = run.header;
      this.stop();
      // A reload can break the connection first, and then discard the edit of `stop`. The queued write keeps `progress`.
      run.header.progress = progress;
      if (!(error instanceof ApiError)) throw error;
      this.error = error.message;
      this.#onChange();
    }
  }

  /** Ends the job, and moves the request to the last checkpoint that it reached. */
  stop() {
    const { job } = this;
    const checkpoint = job && getReachedCheckpoint(job);
    if (job && checkpoint) return this.selectCheckpoint(job.run, checkpoint);
    this.#endJob();
    this.#selectRuns();
  }

  /**
   * Moves the request to `checkpoint`.
   * @param {Run} run
   * @param {Checkpoint} checkpoint
   * @param {string} [typing] consecutive selections with the same key share one history entry
   */
  selectCheckpoint(run, checkpoint, typing) {
    this.#endJob();
    run.header.progress = undefined;
    this.runStore.save(run);
    if (isEqual(checkpoint.request, state.step)) this.#selectRuns();
    else updateRequest(checkpoint.request, { typing, view: { untrained: run.initialParams } });
  }

  /** @param {Run} run */
  removeRun(run) {
    const number = this.runStore.getNumber(run);
    this.runStore.remove(run);
    this.#selectRuns();
    const restoreRun = () => {
      this.runStore.save(run);
      this.#selectRuns();
    };
    showNotification(t("Run {number} was deleted.", { number }), { label: t("Undo"), action: restoreRun });
  }

  /**
   * @param {Job} job
   * @param {import("./stream.js").TrainingLine} line
   */
  async #addLine(job, line) {
    const { run, startIndex } = job;
    this.#resetWaitingTimer(job);
    run.addLine(line, startIndex);
    job.index = line.step ?? line.step_index ?? job.index;
    if (!line.params) return this.#onChange();
    run.header.progress = { startIndex, index: job.index };
    const saved = this.runStore.save(run);
    this.#selectRuns();
    // The last checkpoint is stored before the request moves to it, so that a reload finds both or neither.
    if (!line.findings) return;
    clearTimeout(this.#waitingTimer);
    await saved;
  }

  /** @param {Job} job */
  #resetWaitingTimer(job) {
    job.isWaiting = false;
    clearTimeout(this.#waitingTimer);
    this.#waitingTimer = setTimeout(() => {
      job.isWaiting = true;
      this.#onChange();
    }, WAITING_DELAY_MS);
  }

  #endJob() {
    const { job } = this;
    this.job = this.#interruptedJob = undefined;
    if (!job) return;
    clearTimeout(this.#waitingTimer);
    job.controller.abort();
    job.run.flushMetrics();
    job.run.header.progress = undefined;
    if (job.run.checkpoints.length) this.runStore.save(job.run);
  }

  /**
   * Ends `job` and leaves the request unchanged: its last checkpoint must not overwrite the edit.
   * @param {Job} job
   */
  #interruptJob(job) {
    this.#endJob();
    const index = getReachedCheckpoint(job)?.index ?? job.startIndex;
    if (index === job.startIndex) return;
    this.#interruptedJob = job;
    const count = formatCount(index);
    showNotification(t("The edit stopped training. Its progress up to update {count} is kept in Train.", { count }));
  }

  #getRecentRuns() {
    return this.runStore.runs.toSorted((a, b) => b.header.usedAt - a.header.usedAt);
  }

  #selectRuns() {
    const objective = getObjective(state.step);
    const runs = this.#getRecentRuns().filter((run) => isEqual(getObjective(run.request), objective));
    const activeRun = this.job?.run.checkpoints.length
      ? this.job.run
      : runs.find((run) => run.findCheckpoint(state.step));
    this.run = activeRun ?? runs[0];
    this.selectedCheckpoint = this.job ? undefined : activeRun?.findCheckpoint(state.step);
    const recentRuns = runs.filter((run) => run !== this.run).slice(0, MAX_EARLIER_RUN_COUNT);
    this.earlierRuns = this.runStore.runs.filter((run) => recentRuns.includes(run));
    this.#onChange();
  }
}

/** @param {Job} job */
function getReachedCheckpoint(job) {
  return job.run.checkpoints.findLast(({ index }) => index <= job.index);
}

/**
 * Runs share a chart if this is equal. The batch size only changes how many samples estimate the loss.
 * @param {StepRequest} request
 */
function getObjective(request) {
  const { data, loss } = getObjectiveSettings(request);
  return [{ ...data, batch: undefined }, loss, request.input, request.target, request.lengths, request.decoder_input];
}

/**
 * `edited` with the parameters, optimizer state and index of `reached`. null if the edit implies other parameters.
 * @param {StepRequest} edited the request after an edit to `start`
 * @param {StepRequest} start the request that training started from
 * @param {StepRequest} reached the request at the last checkpoint
 */
function mergeProgress(edited, start, reached) {
  const getParameterSource = (/** @type {StepRequest} */ request) => [
    request.layers,
    request.params,
    request.seed ?? 0,
    request.step_index ?? 0,
  ];
  if (!isEqual(getParameterSource(edited), getParameterSource(start))) return null;
  const getStateKind = (/** @type {StepRequest} */ { optimizer }) => [
    optimizer?.type ?? "sgd",
    Boolean(optimizer?.momentum),
  ];
  const optimizerState = isEqual(getStateKind(edited), getStateKind(start)) ? reached.optimizer?.state : undefined;
  const merged = { ...edited, params: reached.params, step_index: reached.step_index };
  return setAtPath(merged, ["optimizer", "state"], optimizerState);
}
