// A draft is the text that the user typed into a field. It is part of the state, so it survives a redraw, Undo and a reload.

import { findLayerPath, listLayers } from "./layer-names.js";
import { isEqual, getPathKey, getAtPath } from "../lib/paths.js";

/**
 * @typedef {object} Draft
 * @property {Path} path the field of the request
 * @property {string} text
 * @property {boolean} [isList] whether a single number in `text` means a list of one element
 * @property {"pending" | "applied" | "verified"} status pending: not in the request, because it is unparsed or invalid;
 *   applied: in a request that has not run yet, and so pinned against repair; verified: in a request that has run
 *
 * @typedef {Record<string, Draft>} Drafts By `getPathKey(path)`.
 * @typedef {{step: StepRequest, drafts: Drafts}} DraftedRequest
 */

/**
 * @param {Drafts} drafts
 * @param {(draft: Draft) => Draft | null} transform null drops the draft
 * @returns {Drafts}
 */
export function mapDrafts(drafts, transform) {
  const transformed = Object.values(drafts).flatMap((draft) => transform(draft) ?? []);
  return Object.fromEntries(transformed.map((draft) => [getPathKey(draft.path), draft]));
}

/**
 * The parameter that a draft belongs to, such as "hidden.W", if it belongs to one.
 * @param {Draft} draft
 */
export const getParameterName = ({ path }) => (path[0] === "params" ? String(path[1]) : undefined);

/**
 * The drafts that remain after an edit. Each moves with its layer, and is dropped when its field is set or removed.
 * @param {DraftedRequest} before
 * @param {StepRequest} request the request after the edit
 * @param {boolean} [isRepair] a repair drops weights of a wrong shape; typed ones become pending instead
 */
export function rebaseDrafts(before, request, isRepair = false) {
  // An optimizer update rewrites every parameter, but replaces no text that is still being corrected.
  const isUpdate = before.step.step_index !== request.step_index;
  return mapDrafts(before.drafts, (draft) => {
    const layerName = getParameterName(draft)?.split(".")[0];
    if (layerName && findLayerPath(before.step, layerName) && !findLayerPath(request, layerName)) return null;
    const path = rebasePath(draft.path, before.step, request);
    if (!path) return null;
    const isSetting = ["layers", "data"].includes(String(path[0])) && path.at(-1) !== "name";
    if (isSetting && getOwnerType(before.step, draft.path) !== getOwnerType(request, path)) return null;
    if (isEqual(getAtPath(before.step, draft.path), getAtPath(request, path))) return { ...draft, path };
    return layerName && (isRepair || (isUpdate && draft.status === "pending")) ? { ...draft, status: "pending" } : null;
  });
}

/**
 * The layer type or the task of the object that holds the field at `path`.
 * @param {StepRequest} request
 * @param {Path} path
 */
function getOwnerType(request, path) {
  const owner = getAtPath(request, path.slice(0, -1));
  return owner?.type ?? owner?.task;
}

/**
 * The path in `after` of the field at `path` in `before`; null if its layer is gone.
 * @param {Path} path
 * @param {StepRequest} before
 * @param {StepRequest} after
 */
function rebasePath(path, before, after) {
  if (path[0] !== "layers") return path;
  const owner = listLayers(before.layers).findLast(([prefix]) => prefix.every((key, depth) => key === path[depth]));
  if (!owner?.[1]?.name) return path;
  const layerPath = findLayerPath(after, owner[1].name);
  return layerPath ? [...layerPath, ...path.slice(owner[0].length)] : null;
}
