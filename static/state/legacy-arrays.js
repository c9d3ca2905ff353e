// Requests in stored links and files may hold true, false or "0.5" in an array. The server rejects those now.

const ARRAY_FIELDS = ["input", "target", "decoder_input", "params", "initial_state", "state"];
const DECIMAL_PATTERN = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/**
 * A copy of a stored request in which such elements are the numbers that they were computed with.
 * @param {any} data the request, or a part of it
 * @param {boolean} [isInArrayField]
 * @returns {any}
 */
export function convertLegacyArrays(data, isInArrayField = false) {
  if (Array.isArray(data)) return data.map((item) => convertLegacyArrays(item, isInArrayField));
  if (data === null || typeof data !== "object") return isInArrayField ? convertElement(data) : data;
  return Object.fromEntries(
    Object.entries(data).map(([key, value]) => [
      key,
      convertLegacyArrays(value, isInArrayField || ARRAY_FIELDS.includes(key)),
    ]),
  );
}

/**
 * Python's `float(element)` where that gives a number, or else `element` itself.
 * @param {unknown} element
 */
function convertElement(element) {
  if (typeof element === "boolean") return Number(element);
  if (typeof element !== "string") return element;
  const text = element
    .normalize("NFKC")
    .trim()
    .replace(/(\d)_(?=\d)/g, "$1");
  return DECIMAL_PATTERN.test(text) ? Number(text) : element;
}
