// Parses and validates pending drafts, and writes their values into the request.

import { parseArrayText, parseSettingText } from "../api/operations.js";
import { ApiError } from "../api/transport.js";
import { DATA_FIELDS } from "./custom-data.js";
import { getParameterName, mapDrafts } from "./drafts.js";
import { findLayerPath, renameLayer } from "./layer-names.js";
import { getPathKey, getAtPath, setAtPath } from "../lib/paths.js";
import { countElements, reshapeArray, getShape } from "../api/trace.js";
import { t } from "../lib/i18n.js";

/**
 * @typedef {import("../api/trace.js").Trace} Trace
 * @typedef {import("./drafts.js").Draft} Draft
 * @typedef {import("./drafts.js").DraftedRequest} DraftedRequest
 */

/** The fields of a request that determine the shapes of its parameters. */
const SHAPE_FIELDS = /** @type {const} */ (["layers", "input", "decoder_input", "data"]);

/** Why a pending draft can't be applied. */
export class DraftError extends ApiError {
  /**
   * @param {string} message
   * @param {Path} [path]
   */
  constructor(message, path) {
    super(message, 422, path);
  }
}

/**
 * Applies each pending draft that is valid. A parameter's draft waits until `trace` has that request's shapes.
 * @param {DraftedRequest & {view: View}} state
 * @param {Trace | null} trace
 * @param {AbortSignal} signal
 * @returns {Promise<DraftedRequest & {errors: DraftError[]}>} throws if the server can't be reached
 */
export async function applyPendingDrafts({ step: request, drafts, view }, trace, signal) {
  let result = { step: request, drafts };
  const errors = [];
  for (const draft of Object.values(drafts).filter(({ status }) => status === "pending")) {
    try {
      const updated = await applyDraft(result, draft, trace, Boolean(view.transposed), signal);
      if (updated) result = setAtPath(updated, ["drafts", getPathKey(draft.path), "status"], "applied");
    } catch (error) {
      if (!(error instanceof ApiError) || ![413, 422].includes(error.status)) throw error;
      errors.push(new DraftError(error.message, draft.path));
    }
  }
  signal.throwIfAborted();
  return { ...result, errors };
}

/**
 * @param {DraftedRequest} request
 * @param {Draft} draft
 * @param {Trace | null} trace
 * @param {boolean} isTransposed whether matrices are typed as (in, out)
 * @param {AbortSignal} signal
 * @returns {Promise<DraftedRequest | null>} null if the draft must wait
 */
async function applyDraft({ step: request, drafts }, draft, trace, isTransposed, signal) {
  const { path, text } = draft;
  const [name, field] = [getParameterName(draft), String(path.at(-1))];
  if (!name) {
    if (field === "name") return applyLayerName({ step: request, drafts }, path.slice(0, -1), text.trim());
    if (DATA_FIELDS.includes(getPathKey(path)))
      return { step: setDataArray(request, trace, field, await parseArrayText(text, signal)), drafts };
    const value = await parseSettingText(text, signal);
    return { step: setAtPath(request, path, draft.isList ? [value].flat() : value), drafts };
  }
  if (!(getPathKey(path) in drafts)) return null; // its layer has just been renamed
  if (!text.trim()) return { step: setAtPath(request, path, undefined), drafts };
  const values = await parseArrayText(text, signal);
  if (!trace || SHAPE_FIELDS.some((key) => trace.request[key] !== request[key])) return null;
  return { step: setAtPath(request, path, reshapeParameter(values, name, trace, isTransposed)), drafts };
}

/**
 * Parameters are keyed by their layer's name, so an ambiguous `name` never reaches the request.
 * @param {DraftedRequest} request
 * @param {Path} layerPath
 * @param {string} name
 * @returns {DraftedRequest}
 */
function applyLayerName({ step: request, drafts }, layerPath, name) {
  const prefix = `${getAtPath(request, layerPath).name}.`;
  if (`${name}.` === prefix) return { step: request, drafts };
  if (!name || name.includes(".") || findLayerPath(request, name))
    throw new DraftError(t("A layer's name must be unique, non-empty and contain no “.”."));
  const renameDraft = (/** @type {Draft} */ draft) => {
    const parameter = getParameterName(draft);
    return parameter?.startsWith(prefix)
      ? { ...draft, path: ["params", `${name}.${parameter.slice(prefix.length)}`] }
      : draft;
  };
  return { step: renameLayer(request, layerPath, name), drafts: mapDrafts(drafts, renameDraft) };
}

/**
 * Whether the x·W convention applies to this parameter.
 * @param {string} name
 * @param {number[]} shape
 */
export const isWeightMatrix = (name, shape) => shape.length === 2 && /\.W[^.]*$/.test(name);

/** @param {NestedArray[]} matrix */
export function transposeMatrix(matrix) {
  return matrix[0].map((_, column) => matrix.map((row) => row[column]));
}

/**
 * `values` in the shape of the parameter `name`. Axes of size 1 are optional, and kernels may be stacked as rows.
 * @param {NestedArray | number} values
 * @param {string} name
 * @param {Trace} trace
 * @param {boolean} isTransposed
 */
function reshapeParameter(values, name, trace, isTransposed) {
  if (!trace.hasArray(`${name}.grad`)) throw new DraftError(t("The network has no parameter “{name}”.", { name }));
  const { shape } = trace.getTensor(name);
  const isMatrix = isWeightMatrix(name, shape);
  const typedShape = isMatrix && isTransposed ? shape.toReversed() : shape;
  const stackedShape = [countElements(typedShape.slice(0, -1)), ...typedShape.slice(-1)];
  const formatShape = (/** @type {number[]} */ sizes) => sizes.filter((size) => size > 1).join(" × ") || "1";
  const [actual, expected] = [formatShape(getShape(values)), formatShape(typedShape)];
  const elements = [values].flat(Infinity);
  if (JSON.stringify(reshapeArray(elements, getShape([values]))) !== JSON.stringify([values]))
    throw new DraftError(t("The rows have different lengths; expected shape {expected}.", { expected }));
  if (actual === expected || actual === formatShape(stackedShape)) {
    const array = reshapeArray(elements, typedShape);
    return typedShape === shape ? array : transposeMatrix(array);
  }
  throw new DraftError(
    isMatrix && actual === formatShape(typedShape.toReversed())
      ? t("The shape is {actual}, expected {expected}. Toggle “x·W convention” above.", { actual, expected })
      : t("The shape is {actual}, expected {expected}. Put each row of a matrix on its own line.", {
          actual,
          expected,
        }),
  );
}

/**
 * Sets a data field of the request. An input gets the leading axes of size 1 that the text omits; the engine shapes a target.
 * @param {StepRequest} request
 * @param {Trace | null} trace
 * @param {string} field
 * @param {NestedArray | number} values
 */
function setDataArray(request, trace, field, values) {
  const rank = { target: 1, decoder_input: 3 }[field] ?? trace?.getTensor("input.a").shape.length ?? 2;
  let array = values;
  while (getShape(array).length < rank) array = [array];
  const updated = setAtPath(request, [field], array);
  const [before, after] = [request.input, updated.input].map((input) => String(getShape(input).slice(0, 2)));
  return before !== after ? setAtPath(updated, ["lengths"], undefined) : updated;
}
