// Keeps runs in IndexedDB. Each operation is one transaction, so a reload or a second tab never sees a partial write.

import { Run, getByteCount } from "./run.js";

/** @typedef {import("./run.js").RunHeader} RunHeader */

export const MAX_RUN_COUNT = 20;
const MAX_TOTAL_BYTES = 64e6;
const OPEN_TIMEOUT_MS = 5000;

/** @type {Promise<IDBDatabase> | undefined} */
let connection;

/**
 * The ids of the least recently used runs that exceed the limits. The most recently used is never among them.
 * @param {RunHeader[]} headers
 */
export function selectEvictedIds(headers) {
  const evictedIds = [];
  let totalBytes = 0;
  for (const [rank, header] of headers.toSorted((a, b) => b.usedAt - a.usedAt).entries()) {
    totalBytes += getByteCount(header);
    if (rank >= MAX_RUN_COUNT || (rank > 0 && totalBytes > MAX_TOTAL_BYTES)) evictedIds.push(header.id);
  }
  return evictedIds;
}

/** Every stored run. Like the other operations, it rejects if the browser denies storage. */
export function loadRuns() {
  return runTransaction("readonly", async (headers, records) => {
    /** @type {RunHeader[]} */
    const storedHeaders = await waitForRequest(headers.getAll());
    const loadRun = async (/** @type {RunHeader} */ header) => {
      /** @type {{name: string, value: import("./run.js").RunRecord}[]} */
      const rows = await waitForRequest(records.getAll(getRecordRange(header.id)));
      return new Run(header, new Map(rows.map(({ name, value }) => [name, value])));
    };
    return Promise.all(storedHeaders.map(loadRun));
  });
}

/**
 * Writes the records of `run` that storage lacks, keeps those that another tab added, and evicts old runs.
 * @param {Run} run
 */
export function saveRun(run) {
  return runTransaction("readwrite", async (headers, records) => {
    /** @type {RunHeader[]} */
    const storedHeaders = await waitForRequest(headers.getAll());
    const { id } = run.header;
    const storedByteCounts = storedHeaders.find((header) => header.id === id)?.byteCounts ?? {};
    const header = { ...run.header, byteCounts: { ...storedByteCounts, ...run.header.byteCounts } };
    for (const name of run.removedNames) {
      if (name in storedByteCounts) records.delete([id, name]);
      delete header.byteCounts[name];
    }
    if (getByteCount(header) > MAX_TOTAL_BYTES) throw new RangeError(`Run ${id} exceeds ${MAX_TOTAL_BYTES} bytes.`);
    for (const [name, value] of run.records) if (!(name in storedByteCounts)) records.put({ id, name, value });
    headers.put(header);
    for (const evictedId of selectEvictedIds([header, ...storedHeaders.filter((other) => other.id !== id)]))
      deleteRows(headers, records, evictedId);
  });
}

/** @param {Run} run */
export function deleteRun(run) {
  return runTransaction("readwrite", async (headers, records) => deleteRows(headers, records, run.header.id));
}

/**
 * @param {IDBObjectStore} headers
 * @param {IDBObjectStore} records
 * @param {string} id
 */
function deleteRows(headers, records, id) {
  headers.delete(id);
  records.delete(getRecordRange(id));
}

/**
 * The keys [id, name] for every name. An array sorts after any string.
 * @param {string} id
 */
const getRecordRange = (id) => IDBKeyRange.bound([id], [id, []]);

/**
 * Resolves with the result of `operation` once the transaction has committed.
 * @template T
 * @param {IDBTransactionMode} mode
 * @param {(headers: IDBObjectStore, records: IDBObjectStore) => Promise<T>} operation
 * @returns {Promise<T>}
 */
async function runTransaction(mode, operation) {
  const transaction = (await (connection ??= openDatabase())).transaction(["headers", "records"], mode);
  return new Promise((resolve, reject) => {
    const result = operation(transaction.objectStore("headers"), transaction.objectStore("records"));
    transaction.oncomplete = () => resolve(result);
    transaction.onabort = () => reject(transaction.error);
    // An explicit commit does not wait for this page to handle the last requests' events, so a reload can't abort it.
    result.then(
      () => transaction.commit(),
      (error) => {
        reject(error);
        if (!transaction.error) transaction.abort();
      },
    );
  });
}

/** @returns {Promise<IDBDatabase>} */
function openDatabase() {
  return new Promise((resolve, reject) => {
    const request = indexedDB.open("nablascope.runs", 1);
    request.onupgradeneeded = () => {
      request.result.createObjectStore("headers", { keyPath: "id" });
      request.result.createObjectStore("records", { keyPath: ["id", "name"] });
    };
    waitForRequest(request).then((database) => {
      database.onversionchange = () => database.close();
      database.onclose = () => (connection = undefined); // the user cleared the site's data
      resolve(database);
    }, reject);
    setTimeout(() => {
      if (request.readyState === "done") return;
      connection = undefined;
      reject(new Error(`IndexedDB did not open within ${OPEN_TIMEOUT_MS} ms.`));
    }, OPEN_TIMEOUT_MS);
  });
}

/**
 * @template T
 * @param {IDBRequest<T>} request
 * @returns {Promise<T>}
 */
function waitForRequest(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}
