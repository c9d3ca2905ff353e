// Layer names. Parameters are keyed by them, so an edit must preserve each layer's name.

import { getPathKey, getAtPath, setAtPath } from "../lib/paths.js";

/**
 * The lists of layers nested in a layer, each with its path from that layer.
 * @param {LayerSpec} layer
 * @returns {[Path, LayerSpec[]][]}
 */
export function getNestedLayerLists(layer) {
  if (Array.isArray(layer?.layers)) return [[["layers"], layer.layers]];
  if (!Array.isArray(layer?.branches)) return [];
  return layer.branches.map((branch, index) => [["branches", index], Array.isArray(branch) ? branch : []]);
}

/**
 * Every layer with its path, each container before its contents.
 * @param {LayerSpec[]} layers
 * @param {Path} path
 * @returns {[Path, LayerSpec][]}
 */
export function listLayers(layers, path = ["layers"]) {
  return layers.flatMap((layer, index) => [
    /** @type {[Path, LayerSpec]} */ ([[...path, index], layer]),
    ...getNestedLayerLists(layer).flatMap(([relativePath, list]) =>
      listLayers(list, [...path, index, ...relativePath]),
    ),
  ]);
}

/**
 * @param {StepRequest} request
 * @param {string} name
 */
export function findLayerPath(request, name) {
  return listLayers(request.layers).find(([, layer]) => layer?.name === name)?.[0];
}

/**
 * @param {StepRequest} request
 * @param {string} type
 */
export function createUniqueName(request, type) {
  let suffix = 1;
  while (findLayerPath(request, `${type}${suffix}`)) suffix += 1;
  return `${type}${suffix}`;
}

/**
 * The request with a name on every layer: its name in `trace`, or else a unique one.
 * @param {StepRequest} request
 * @param {import("../api/trace.js").Trace | null} trace
 */
export function assignLayerNames(request, trace) {
  const tracedNames = new Map(
    trace?.request === request ? trace.layers.map(({ path, name }) => [getPathKey(path), name]) : [],
  );
  let result = request;
  for (const [path, layer] of listLayers(request.layers)) {
    if (layer && !layer.name)
      result = setAtPath(
        result,
        [...path, "name"],
        tracedNames.get(getPathKey(path)) ?? createUniqueName(result, layer.type),
      );
  }
  return result;
}

/**
 * Renames a layer, along with its `params`, frozen patterns and optimizer state.
 * @param {StepRequest} request
 * @param {Path} path
 * @param {string} name
 */
export function renameLayer(request, path, name) {
  const oldPrefix = `${getAtPath(request, path).name}.`;
  let result = setAtPath(request, [...path, "name"], name);
  const renameKey = (/** @type {string} */ key) =>
    key.startsWith(oldPrefix) ? `${name}.${key.slice(oldPrefix.length)}` : key;
  for (const arraysPath of [["params"], ["optimizer", "state", "m"], ["optimizer", "state", "v"]]) {
    const arrays = getAtPath(request, arraysPath);
    if (arrays)
      result = setAtPath(
        result,
        arraysPath,
        Object.fromEntries(Object.entries(arrays).map(([key, array]) => [renameKey(key), array])),
      );
  }
  return request.optimizer?.frozen
    ? setAtPath(result, ["optimizer", "frozen"], request.optimizer.frozen.map(renameKey))
    : result;
}
