// This tab's runs. They are held in memory and written through to storage, so the view works where storage is denied.

import { deleteRun, loadRuns, saveRun, selectEvictedIds } from "./storage.js";

/** @typedef {import("./run.js").Run} Run */

export class RunStore {
  /** @type {Run[]} Sorted by creation time. Replaced, never mutated. */
  runs = [];
  /** Whether the last storage operation failed. */
  hasStorageError = false;
  /** @type {Set<Run>} Runs with a write in the queue, which will include any further change. */
  #queuedRuns = new Set();
  #queue = Promise.resolve();
  #onChange;

  /** @param {() => void} onChange called when `hasStorageError` changes */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  load() {
    return this.#enqueue(async () => this.#setRuns(await loadRuns()));
  }

  /**
   * Adds or updates `run`, as the most recently used. Resolves when it is written, or when writing has failed.
   * @param {Run} run
   */
  save(run) {
    run.header.usedAt = Math.max(Date.now(), ...this.runs.map(({ header }) => header.usedAt + 1));
    const runs = [...new Set([...this.runs, run])];
    const evictedIds = selectEvictedIds(runs.map(({ header }) => header));
    this.#setRuns(runs.filter(({ header }) => !evictedIds.includes(header.id)));
    if (this.#queuedRuns.has(run)) return this.#queue;
    this.#queuedRuns.add(run);
    return this.#enqueue(async () => this.#queuedRuns.delete(run) && saveRun(run));
  }

  /** @param {Run} run */
  remove(run) {
    this.#setRuns(this.runs.filter((other) => other !== run));
    this.#queuedRuns.delete(run);
    return this.#enqueue(() => deleteRun(run));
  }

  /**
   * The number of `run` in legends and in the list of runs, from 1.
   * @param {Run} run
   */
  getNumber(run) {
    return this.runs.indexOf(run) + 1;
  }

  /** @param {Run[]} runs */
  #setRuns(runs) {
    this.runs = runs.toSorted((a, b) => a.header.createdAt - b.header.createdAt);
  }

  /** @param {() => Promise<unknown>} operation */
  #enqueue(operation) {
    const setStorageError = (/** @type {boolean} */ hasError) => {
      if (hasError === this.hasStorageError) return;
      this.hasStorageError = hasError;
      this.#onChange();
    };
    return (this.#queue = this.#queue.then(operation).then(
      () => setStorageError(false),
      () => setStorageError(true),
    ));
  }
}
