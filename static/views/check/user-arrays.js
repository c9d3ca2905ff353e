// The user's arrays. They are stored in `view.check`, so that a reload keeps them, unless they have too many elements.

import { updateView, state } from "../../state/store.js";

/** @typedef {Record<string, NestedArray>} UserArrays Nested lists, by the name that the user gave them. */

const MAX_STORED_ELEMENT_COUNT = 10_000;
/** @type {UserArrays} */
const NO_ARRAYS = {};

/** Arrays that are too large for the state, which holds only their `id`. */
let inMemoryArrays = { id: 0, arrays: NO_ARRAYS };

/** @returns {UserArrays} the same object until they change */
export function getUserArrays() {
  const { arrays, id } = state.view.check ?? {};
  if (id === inMemoryArrays.id) return inMemoryArrays.arrays;
  return arrays && typeof arrays === "object" ? arrays : NO_ARRAYS;
}

/** Where the arrays are: in the "state", in "memory" only, or "lost" because the page was reloaded. */
export function getStorageLocation() {
  const id = state.view.check?.id;
  return id === undefined ? "state" : id === inMemoryArrays.id ? "memory" : "lost";
}

/**
 * @param {UserArrays} arrays
 * @param {View["check"]} [flags] keys of `view.check` to keep. By default, new arrays are neither outdated nor superseded.
 */
export function setUserArrays(arrays, flags = {}) {
  const isStorable = Object.values(arrays).flat(Infinity).length <= MAX_STORED_ELEMENT_COUNT;
  if (!isStorable) inMemoryArrays = { id: Date.now(), arrays };
  updateView({ check: { ...flags, ...(isStorable ? { arrays } : { id: inMemoryArrays.id }) } });
}

/**
 * Records that a newer file could not be parsed, so that the verdict on the current arrays is not attributed to it.
 * @param {string} [fileName] undefined clears the record
 */
export function setRefusedFile(fileName) {
  updateView({ check: { ...state.view.check, refusedFile: fileName } });
}

/**
 * @param {string} name
 * @param {string} [address] its new name; without one, it is removed
 */
export function renameUserArray(name, address) {
  const { [name]: array, ...otherArrays } = getUserArrays();
  const { outdatedBy, refusedFile } = state.view.check ?? {};
  setUserArrays(address ? { ...otherArrays, [address]: array } : otherArrays, { outdatedBy, refusedFile });
}
