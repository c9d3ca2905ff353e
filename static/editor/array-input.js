// A text input for a small array, in any notation that the server can parse.

import { h } from "../lib/dom.js";
import { getPathKey } from "../lib/paths.js";
import { state } from "../state/store.js";
import { getShape } from "../api/trace.js";
import { createLabeledRow } from "./fields.js";
import { addTextInputListener, recordKeystroke } from "./typing.js";

/** A larger array is imported, or edited cell by cell in its heatmap. */
export const MAX_TYPED_ELEMENT_COUNT = 400;
const MAX_VISIBLE_ROW_COUNT = 7;

/**
 * @param {string} label
 * @param {Path} path
 * @param {string} text the request's value, shown unless the field has a draft
 * @param {string} [placeholder]
 */
export function createArrayInput(label, path, text, placeholder = "") {
  const attributes = {
    wrap: "off",
    spellcheck: "false",
    autocapitalize: "off",
    placeholder,
    "data-key": getPathKey(path),
  };
  const textarea = h("textarea", attributes, state.drafts[getPathKey(path)]?.text ?? text);
  const resizeRows = () =>
    (textarea.rows = Math.min(MAX_VISIBLE_ROW_COUNT, (textarea.value || placeholder).split("\n").length));
  addTextInputListener(textarea, (typedText) => {
    resizeRows();
    recordKeystroke({ path, text: typedText, status: "pending" });
  });
  resizeRows();
  return h("div", { class: "array-input" }, createLabeledRow(label, path, textarea));
}

/**
 * A vector as one row, a matrix as rows, and anything else as JSON with a line for each row.
 * @param {any} array
 * @returns {string}
 */
export function formatArray(array) {
  const shape = getShape(array);
  if (shape.length > 1 && shape[0] === 1) return formatArray(array[0]);
  if (shape.length < 2) return [array ?? []].flat().join(", ");
  const isMatrix =
    shape.length === 2 && array.every((/** @type {unknown[]} */ matrixRow) => matrixRow?.length === shape[1]);
  return isMatrix ? array.map(formatArray).join("\n") : JSON.stringify(array).replaceAll("],", "],\n");
}
