// Immutable access to nested JSON data by path.

/**
 * The string form of a path, which identifies a field's control and its draft.
 * @param {Path} path
 */
export const getPathKey = (path) => path.join("/");

/**
 * A copy of `data` with `value` at `path`. undefined removes the field.
 * @param {any} data
 * @param {Path} path
 * @param {unknown} value
 * @returns {any}
 */
export function setAtPath(data, [key, ...rest], value) {
  const child = rest.length ? setAtPath(data?.[key], rest, value) : value;
  if (Array.isArray(data)) return data.with(Number(key), child);
  return Object.fromEntries(
    Object.entries({ ...data, [key]: child }).filter(([, entryValue]) => entryValue !== undefined),
  );
}

/**
 * @param {any} data
 * @param {Path} path
 */
export function getAtPath(data, path) {
  return path.reduce((child, key) => child?.[key], data);
}

/**
 * Deep equality of JSON values. Key order is ignored.
 * @param {any} left
 * @param {any} right
 * @returns {boolean}
 */
export function isEqual(left, right) {
  if (left === right) return true;
  return hasSameStructure(left, right) && listKeys(left, right).every((key) => isEqual(left[key], right[key]));
}

export const CONFLICT = Symbol("conflict");

/**
 * Three-way merge: `current` without the change from `before` to `after`.
 * @param {any} before
 * @param {any} after
 * @param {any} current
 * @returns {any} CONFLICT if a later change touched the same field
 */
export function revertChange(before, after, current) {
  if (isEqual(before, after)) return current;
  if (isEqual(after, current)) return before;
  const versions = [before, after, current].map((version) => version ?? {});
  if (!versions.every((version) => hasSameStructure(version, versions[0]))) return CONFLICT;
  const entries = listKeys(...versions).map((key) => [key, revertChange(before?.[key], after?.[key], current?.[key])]);
  if (entries.some(([, value]) => value === CONFLICT)) return CONFLICT;
  if (Array.isArray(current)) return entries.map(([, value]) => value);
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
}

/**
 * Whether both are objects, or both are arrays of one length.
 * @param {any} left
 * @param {any} right
 */
function hasSameStructure(left, right) {
  if (!(left instanceof Object && right instanceof Object)) return false;
  return Array.isArray(left) ? Array.isArray(right) && left.length === right.length : !Array.isArray(right);
}

/** @param {...object} objects */
function listKeys(...objects) {
  return [...new Set(objects.flatMap(Object.keys))];
}
