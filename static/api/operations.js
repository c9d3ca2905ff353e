// Small compositions of API operations that several parts of the page use.

import { t } from "../lib/i18n.js";
import { ApiError, callApi } from "./transport.js";

/**
 * Throws an ApiError unless the server can run `request`.
 * @param {StepRequest} request
 * @param {AbortSignal} [signal]
 */
export async function validateRequest(request, signal) {
  await callApi("step", { body: request, parameters: { include: "", remedies: false }, signal });
}

/**
 * Parses typed numbers. The server parses all text that is not JSON, so `25%` and `1/4` mean the same everywhere.
 * @param {string} text
 * @param {AbortSignal} [signal]
 * @returns {Promise<NestedArray | number>} nested lists may be ragged if `text` is JSON
 */
export async function parseArrayText(text, signal) {
  const json = await Promise.try(JSON.parse, text).catch(() => null);
  if ([json].flat(Infinity).every(Number.isFinite)) return json;
  const { arrays } = await callApi("read", { body: new Blob([text]), parameters: { numbers_only: true }, signal });
  const [array, ...otherArrays] = Object.values(arrays);
  if (otherArrays.length)
    throw new ApiError(t("Expected one array, but the text holds several. Use Import for those."), 422);
  return array;
}

/**
 * Parses a setting such as `0.1`, `1/4`, `(2, 1)` or `3×3`, like `parseArrayText`. A single element becomes a scalar.
 * @param {string} text
 * @param {AbortSignal} [signal]
 * @returns {Promise<NestedArray | number>}
 */
export async function parseSettingText(text, signal) {
  const value = await parseArrayText(text.replace(/(?<=\d)\s*[×x]\s*(?=\d)/g, ", "), signal);
  return Array.isArray(value) && value.length === 1 ? value[0] : value;
}

/**
 * Parses one typed number like `parseArrayText`, or throws an ApiError whose message says why `text` is not one.
 * @param {string} text
 * @param {AbortSignal} [signal]
 * @returns {Promise<number>}
 */
export async function parseNumberText(text, signal) {
  const elements = [await parseArrayText(text, signal)].flat(Infinity);
  if (elements.length === 1) return elements[0];
  throw new ApiError(t("Expected one number, but received “{text}”.", { text }), 422);
}
