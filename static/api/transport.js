// The page's only connection to the server. URLs are relative, so the page works under any base path.

import { language, t } from "../lib/i18n.js";

const HTTP_UNPROCESSABLE = 422;
const HTTP_SERVICE_UNAVAILABLE = 503;
const HTTP_GATEWAY_ERRORS = [502, 504];
const MAX_RETRY_COUNT = 3;
/** A call is overdue if its response has not started after this delay. */
const OVERDUE_DELAY_MS = 1000;

let overdueCount = 0;
/** @type {(isOverdue: boolean) => void} */
let overdueListener = () => {};

/** @typedef {Schemas["ErrorDetail"]["code"]} ErrorCode */

export class ApiError extends Error {
  /**
   * @param {string} message localized, for the user
   * @param {number} status the HTTP status, or 0 if the server is unreachable
   * @param {Path} [path] the invalid field of the request body, where the message is displayed
   * @param {ErrorCode} [code] the server's stable category of the error
   */
  constructor(message, status, path = [], code) {
    super(message);
    this.status = status;
    this.path = path;
    this.code = code;
  }
}

export const createConnectionError = () => new ApiError(t("The server can't be reached."), 0);

/**
 * A rejection handler that returns undefined if the server rejected the input as invalid, and rethrows anything else.
 * @param {unknown} error
 */
export function ignoreInvalid(error) {
  if (!(error instanceof ApiError && error.status === HTTP_UNPROCESSABLE)) throw error;
  return undefined;
}

/**
 * Calls an operation of the API, and returns its result. Throws an ApiError, or `signal.reason` once it is aborted.
 * @template {Operation} O
 * @param {O} operation
 * @param {object} [options]
 * @param {ApiBody<O>} [options.body]
 * @param {ApiParameters<O>} [options.parameters] undefined values are omitted
 * @param {AbortSignal} [options.signal] cancels the call, and the server's work on it
 * @returns {Promise<ApiResponse<O>>}
 */
export async function callApi(operation, { body, parameters, signal } = {}) {
  const file = /** @type {unknown} */ (body) instanceof Blob ? /** @type {Blob} */ (body) : null;
  const contentType = file ? "application/octet-stream" : "application/json";
  const response = await trackOverdue(
    fetchWithRetries(createUrl(operation, parameters ?? {}), {
      method: body ? "POST" : "GET",
      headers: { "Accept-Language": language, "Content-Type": contentType },
      body: file ?? JSON.stringify(body),
      signal,
    }),
  );
  const result = await readResult(response, signal).catch(() => undefined);
  signal?.throwIfAborted();
  if (result === undefined) throw createConnectionError(); // the response was truncated
  return result;
}

/**
 * Fetches one of the page's static files, such as a font.
 * @param {URL} url
 */
export async function fetchAsset(url) {
  return (await fetchWithRetries(url, {})).blob();
}

/** @param {typeof overdueListener} listener receives whether any call is overdue, whenever that changes */
export function setOverdueListener(listener) {
  overdueListener = listener;
}

/** @param {Promise<Response>} response */
function trackOverdue(response) {
  let isOverdue = false;
  const timer = setTimeout(() => {
    isOverdue = true;
    if (++overdueCount === 1) overdueListener(true);
  }, OVERDUE_DELAY_MS);
  return response.finally(() => {
    clearTimeout(timer);
    if (isOverdue && --overdueCount === 0) overdueListener(false);
  });
}

/**
 * @param {Operation} operation
 * @param {object} parameters those that `operation` names in braces go into the path, the others into the query
 */
function createUrl(operation, parameters) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== undefined));
  const path = operation.replace(/\{(\w+)\}/g, (_, name) => {
    const value = String(query.get(name));
    query.delete(name);
    return value;
  });
  return `api/${path}${query.size ? `?${query}` : ""}`;
}

/**
 * Returns a successful response, retrying while the server is busy, or throws an ApiError.
 * @param {string | URL} url
 * @param {RequestInit} init
 * @returns {Promise<Response>}
 */
async function fetchWithRetries(url, init, retryCount = MAX_RETRY_COUNT) {
  const response = await fetch(url, init).catch(() => init.signal?.throwIfAborted());
  if (!response || HTTP_GATEWAY_ERRORS.includes(response.status)) throw createConnectionError();
  if (response.ok) return response;
  if (response.status === HTTP_SERVICE_UNAVAILABLE && retryCount > 0) {
    await new Promise((resolve) => setTimeout(resolve, 1000 * Number(response.headers.get("Retry-After") ?? 1)));
    return fetchWithRetries(url, init, retryCount - 1);
  }
  const detail = (await response.json().catch(() => null))?.detail?.[0];
  const message = detail?.msg ?? t("The server responded with HTTP status {status}.", { status: response.status });
  throw new ApiError(message, response.status, detail?.loc?.slice(1), detail?.code);
}

/**
 * @param {Response} response
 * @param {AbortSignal} [signal]
 * @returns {Promise<any>}
 */
async function readResult(response, signal) {
  const mediaType = response.headers.get("Content-Type")?.split(";")[0];
  if (mediaType === "application/x-ndjson") return readJsonLines(response, signal);
  return mediaType === "application/json" ? response.json() : response.blob();
}

/**
 * Yields each complete line. The iteration also ends when the connection breaks.
 * @param {Response} response
 * @param {AbortSignal} [signal]
 */
async function* readJsonLines(response, signal) {
  const reader = /** @type {ReadableStream} */ (response.body).pipeThrough(new TextDecoderStream()).getReader();
  let partialLine = "";
  for (let chunk; (chunk = (await reader.read().catch(() => signal?.throwIfAborted()))?.value) !== undefined;) {
    const lines = chunk.split("\n");
    lines[0] = partialLine + lines[0];
    partialLine = lines.pop() ?? "";
    for (const line of lines) {
      signal?.throwIfAborted();
      yield JSON.parse(line);
    }
  }
}

/**
 * Creates a task runner in which each task aborts the previous one, so that a late response never overwrites a newer one.
 * @returns {(task: (signal: AbortSignal) => Promise<unknown>, onError: (error: ApiError) => unknown) => Promise<void>}
 */
export function createLatestTaskRunner() {
  let controller = new AbortController();
  return async (task, onError) => {
    controller.abort();
    const { signal } = (controller = new AbortController());
    try {
      await task(signal);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof ApiError)) throw error;
      onError(error);
    }
  };
}
