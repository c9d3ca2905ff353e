// A table's columns: which are the input and the target, and what happens to incomplete rows.

import { h } from "../lib/dom.js";
import { formatNumber, formatShape } from "../lib/numbers.js";
import { t, translatePlural } from "../lib/i18n.js";
import { formatPreviewRows, createTable } from "./form.js";
import { TARGET_NAME_PATTERN, isClassIndexColumn } from "./target.js";

/** @import { Column, DataSelection, ParseResult } from "./types.js" */

/** Columns past these share one role selector. */
const MAX_COLUMN_SELECT_COUNT = 40;
/** A text column with more classes than this, most of them in one row only, identifies rows. */
const MAX_UNIQUE_CLASS_COUNT = 20;

/**
 * Returns the controls for a table's columns, and the input and target that they select.
 * @param {string} field input, decoder_input or target
 * @param {ParseResult} parseResult with null in missing and invalid cells
 * @param {import("./form.js").FormState} formState
 * @returns {DataSelection}
 */
export function resolveColumns(field, parseResult, formState) {
  const columns = parseResult.columns ?? [];
  /** @type {number[][]} */
  const rows = parseResult.arrays.data;
  const hasNames = Boolean(parseResult.header) && columns.some(({ name }, index) => name !== String(index));
  const isUsable = columns.map((column, index) => isUsableColumn(column, index, rows));
  const targetIndex = findTargetColumn(columns, rows, isUsable, hasNames);
  const getDefaultRole = (/** @type {number} */ index) => {
    if (isUsable[index] === false && index !== targetIndex && isUsable.includes(true)) return "skip";
    if (field === "target") return index === targetIndex || targetIndex < 0 ? "target" : "skip";
    return index === targetIndex && columns.length > 1 ? "target" : "input";
  };
  /** @type {[string, string][]} */
  const allRoles = [
    ["input", t("input")],
    ["target", t("target")],
    ["skip", t("skip")],
  ];
  const roles = allRoles.slice(field === "target" ? 1 : 0);
  const visibleIndices = [...columns.keys()].filter(
    (index) =>
      index < MAX_COLUMN_SELECT_COUNT || index === targetIndex || index === columns.length - 1 || !isUsable[index],
  );
  const roleSelects = new Map(
    visibleIndices.map((index) => {
      const label = t("Column {name}", { name: columns[index].name });
      return [index, formState.createSelect(`${field}-column-${index}`, label, roles, getDefaultRole(index))];
    }),
  );
  const remainingLabel = translatePlural(
    "The other {count} column",
    "The other {count} columns",
    columns.length - visibleIndices.length,
  );
  const remainingSelect = formState.createSelect(`${field}-columns`, remainingLabel, roles, getDefaultRole(NaN));
  const [inputs, targets] = ["input", "target"].map((role) =>
    [...columns.keys()].filter((index) => (roleSelects.get(index) ?? remainingSelect).value === role),
  );
  const headerRows = [
    visibleIndices.map((index) => columns[index].name),
    [...roleSelects.values()].map(({ control }) => control),
  ];
  const formatCell = (/** @type {number} */ value, /** @type {number} */ visibleIndex) =>
    value === null ? "–" : (columns[visibleIndices[visibleIndex]].classes?.[value] ?? formatNumber(value, 6));
  const form = [
    h(
      "p",
      { class: "hint" },
      t("Parsed an array of shape {shape}.", { shape: formatShape([rows.length, columns.length]) }),
    ),
    createTable(
      t("Parsed values"),
      headerRows,
      formatPreviewRows(selectColumns(rows, visibleIndices), formatCell, visibleIndices.length),
    ),
    visibleIndices.length < columns.length && remainingSelect.createRow(),
  ];

  const incompleteIndices = [...inputs, ...targets].filter((index) => columns[index].error);
  const completeRows = rows.filter((row) => incompleteIndices.every((index) => row[index] !== null));
  if (incompleteIndices.length) {
    const count = rows.length - completeRows.length;
    const skip = formState.createCheckbox(
      "skip-rows",
      translatePlural(
        "Skip {count} row with a missing or invalid cell",
        "Skip {count} rows with a missing or invalid cell",
        count,
      ),
    );
    if (completeRows.length) form.push(skip.row);
    const { name, error } = columns[incompleteIndices[0]];
    if (!skip.checked || !completeRows.length)
      return { form, error: t("{error} Or set the column “{name}” to skip.", { error: String(error), name }) };
  }
  const classColumn = targets.map((index) => columns[index]).find(({ classes }) => classes);
  if (classColumn && targets.length > 1)
    return { form, error: t("“{name}” holds class names, so it must be the only target.", { name: classColumn.name }) };
  const getNames = (/** @type {number[]} */ indices) =>
    parseResult.header ? indices.map((index) => columns[index].name) : undefined;
  return {
    form,
    input: selectColumns(completeRows, inputs),
    target: selectColumns(completeRows, targets),
    classes: classColumn?.classes,
    inputNames: getNames(inputs),
    targetNames: getNames(targets),
    hasRecords: hasNames || targets.length > 0 || columns.some(({ classes }) => classes),
  };
}

/**
 * Returns false for a column that is mostly missing, or that has a different text in most rows.
 * @param {Column} column
 * @param {number} index
 * @param {number[][]} rows
 */
function isUsableColumn({ classes, error }, index, rows) {
  if (classes && classes.length > Math.max(MAX_UNIQUE_CLASS_COUNT, rows.length / 2)) return false;
  return !error || 2 * rows.filter((row) => row[index] === null).length <= rows.length;
}

/**
 * Returns the index of the default target column, or -1.
 * @param {Column[]} columns
 * @param {number[][]} rows
 * @param {boolean[]} isUsable for each column
 * @param {boolean} hasNames whether the header has more than column numbers
 */
function findTargetColumn(columns, rows, isUsable, hasNames) {
  const isLast = (/** @type {number} */ index) => index === columns.length - 1;
  /** @type {((column: Column, index: number) => unknown)[]} In order of priority: y may be a coordinate. */
  const criteria = [
    ({ name }) => /^(target|label)s?$/i.test(name),
    ({ name }) => TARGET_NAME_PATTERN.test(name) && name.toLowerCase() !== "y",
    ({ classes }, index) => isLast(index) && classes && isUsable[index],
    (_, index) => isLast(index) && hasNames && isClassIndexColumn(rows.flatMap((row) => row[index] ?? [])),
    ({ name }) => TARGET_NAME_PATTERN.test(name),
    ({ classes }, index) => classes && isUsable[index],
  ];
  return criteria.map((matches) => columns.findLastIndex(matches)).find((index) => index >= 0) ?? -1;
}

/**
 * @param {number[][]} rows
 * @param {number[]} indices
 */
function selectColumns(rows, indices) {
  return indices.length ? rows.map((row) => indices.map((index) => row[index])) : undefined;
}
