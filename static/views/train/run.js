// One training run: the metrics of each step, and the checkpoints among them.
//
// Training is deterministic, so a run is the one trajectory from its first request, and any part of it can be added in
// any order. Its data is a set of immutable, named records; copies in two tabs merge by set union.

import { isEqual } from "../../lib/paths.js";
import { language } from "../../lib/i18n.js";

/**
 * @typedef {{step: number, loss: number | null, accuracy?: number, gradients: Record<string, number | null>}} StepMetrics
 * The metrics of one training step. null is a value that overflowed.
 *
 * @typedef {import("./stream.js").TrainingLine} TrainingLine
 *
 * @typedef {object} Checkpoint
 * @property {number} index its `step_index`
 * @property {StepRequest} request the complete request at that index
 * @property {StepMetrics} metrics the metrics of `request`
 * @property {TrainingLine["boundary"]} [boundary]
 *
 * @typedef {{request: StepRequest, initialParams?: StepRequest["params"]}} StartRecord
 * `request` starts the run. `initialParams` are the explicit parameters from before any training.
 *
 * @typedef {Omit<Checkpoint, "request"> & {changes: Partial<StepRequest>}} CheckpointRecord
 * @typedef {StartRecord | StepMetrics[] | CheckpointRecord} RunRecord
 *
 * @typedef {object} RunHeader The mutable part of a run.
 * @property {string} id
 * @property {number} createdAt
 * @property {number} usedAt when it was last trained or opened
 * @property {Record<string, number>} byteCounts the estimated size of each record, by name
 * @property {{index: number, kind: string, message: string, cell?: string | null, language: string}} [finding] why it ended early
 * @property {{startIndex: number, index: number}} [progress] of a stream in progress; it stays set after a reload
 */

const MAX_RUN_BYTES = 32e6;
const MAX_CHECKPOINT_COUNT = 300;

export class Run {
  /** @type {StepMetrics[]} Sorted by `step`, without gaps. */
  metrics = [];
  /** @type {Checkpoint[]} Sorted by `index`. */
  checkpoints = [];
  /** @type {Set<string>} The names of removed records, which storage must delete too. */
  removedNames = new Set();
  /** @type {StepMetrics[]} The metrics that are not in a record yet. */
  #bufferedMetrics = [];

  /**
   * @param {RunHeader} header
   * @param {Map<string, RunRecord>} records "start", "metrics/FIRST-LAST" and "checkpoint/INDEX"
   */
  constructor(header, records) {
    this.header = header;
    this.records = records;
    const start = /** @type {StartRecord} */ (records.get("start"));
    this.request = start.request;
    this.initialParams = start.initialParams;
    for (const record of records.values()) {
      if (Array.isArray(record)) for (const metrics of record) this.metrics[metrics.step - this.firstIndex] = metrics;
      else if ("changes" in record) this.#indexCheckpoint(record);
    }
  }

  /**
   * @param {StepRequest} request
   * @param {StepRequest["params"]} [initialParams]
   */
  static create(request, initialParams) {
    const [start, now] = [{ request, initialParams }, Date.now()];
    const id = crypto.getRandomValues(new Uint32Array(3)).join("-"); // randomUUID needs HTTPS
    const header = { id, createdAt: now, usedAt: now, byteCounts: { start: estimateBytes(start) } };
    return new Run(header, new Map([["start", start]]));
  }

  get firstIndex() {
    return this.request.step_index ?? 0;
  }

  get lastCheckpoint() {
    return this.checkpoints[this.checkpoints.length - 1];
  }

  /**
   * The checkpoint whose request has the same content as `request`.
   * @param {StepRequest} request
   */
  findCheckpoint(request) {
    const index = request.step_index ?? 0;
    return this.checkpoints.find((checkpoint) => checkpoint.index === index && isEqual(checkpoint.request, request));
  }

  /** @param {number} index */
  findNearestCheckpoint(index) {
    return this.checkpoints.reduce((a, b) => (Math.abs(b.index - index) <= Math.abs(a.index - index) ? b : a));
  }

  /**
   * Adds a line of /api/train. Steps and checkpoints that the run already has are not replaced.
   * @param {TrainingLine} line
   * @param {number} startIndex the index at which this stream started; its checkpoint is never removed
   */
  addLine({ params, optimizer, step_index, boundary, findings, metrics: finalMetrics, ...stepMetrics }, startIndex) {
    const metrics = /** @type {StepMetrics} */ (finalMetrics ? { step: step_index, ...finalMetrics } : stepMetrics);
    const index = metrics.step;
    if (index === this.firstIndex + this.metrics.length) {
      this.metrics.push(metrics);
      this.#bufferedMetrics.push(metrics);
    }
    if (findings?.length) {
      const { kind, message, cell } = findings[0];
      this.header.finding = { index, kind, message, cell, language };
    }
    if (!params || this.records.has(`checkpoint/${index}`)) return;
    // The first checkpoint is the request itself: explicit weights would hide later changes of seed or initialization.
    const changes = index === this.firstIndex ? {} : { params, optimizer, step_index: index };
    const record = { index, changes, metrics, boundary };
    this.flushMetrics();
    this.#addRecord(`checkpoint/${index}`, record);
    this.#indexCheckpoint(record);
    this.#pruneCheckpoints([startIndex, index]);
  }

  /** Moves the buffered metrics into a record. */
  flushMetrics() {
    const metrics = this.#bufferedMetrics.splice(0);
    if (metrics.length) this.#addRecord(`metrics/${metrics[0].step}-${metrics.at(-1)?.step}`, metrics);
  }

  /**
   * @param {string} name
   * @param {RunRecord} record
   */
  #addRecord(name, record) {
    this.records.set(name, record);
    this.header.byteCounts[name] = estimateBytes(record);
    this.removedNames.delete(name);
  }

  /** @param {CheckpointRecord} record */
  #indexCheckpoint({ index, changes, metrics, boundary }) {
    this.checkpoints.push({ index, request: { ...this.request, ...changes }, metrics, boundary });
    this.checkpoints.sort((a, b) => a.index - b.index);
  }

  /**
   * Removes checkpoints where they are densest, until the run is within its limits. The first and the last stay.
   * @param {number[]} protectedIndices
   */
  #pruneCheckpoints(protectedIndices) {
    const { checkpoints } = this;
    while (checkpoints.length > MAX_CHECKPOINT_COUNT || getByteCount(this.header) > MAX_RUN_BYTES) {
      const [densest] = checkpoints
        .slice(1, -1)
        .map(({ index }, offset) => ({ index, offset, gap: checkpoints[offset + 2].index - checkpoints[offset].index }))
        .filter(({ index }) => !protectedIndices.includes(index))
        .sort((a, b) => a.gap - b.gap);
      if (!densest) return;
      const name = `checkpoint/${densest.index}`;
      checkpoints.splice(densest.offset + 1, 1);
      this.records.delete(name);
      delete this.header.byteCounts[name];
      this.removedNames.add(name);
    }
  }
}

/** @param {RunHeader} header */
export function getByteCount({ byteCounts }) {
  return Object.values(byteCounts).reduce((total, byteCount) => total + byteCount, 0);
}

/**
 * The approximate size of a JSON value after structured cloning.
 * @param {unknown} value
 * @returns {number}
 */
function estimateBytes(value) {
  if (typeof value === "string") return 2 + 2 * value.length;
  if (!value || typeof value !== "object") return 9;
  const items = Array.isArray(value) ? value : Object.entries(value).flat();
  return items.reduce((total, item) => total + estimateBytes(item), 4);
}
