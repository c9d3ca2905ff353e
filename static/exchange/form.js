// Form controls and tables that the dialogs share.

import { h, createSelect } from "../lib/dom.js";
import { formatNumber } from "../lib/numbers.js";
import { getShape } from "../api/trace.js";

const [PREVIEW_ROW_COUNT, PREVIEW_COLUMN_COUNT] = [5, 10];

/** The values of a dialog's controls. The form is rebuilt after each change; an untouched control shows its default. */
export class FormState {
  /** @type {Map<string, string>} */
  values = new Map();

  /** @param {() => unknown} onChange */
  constructor(onChange) {
    this.onChange = onChange;
  }

  /**
   * @param {string} key
   * @param {string} value
   */
  setValue(key, value) {
    this.values.set(key, value);
    this.onChange();
  }

  /**
   * @param {string} key
   * @param {string} label
   * @param {[string, string][]} options
   * @param {string} [defaultValue] by default, the first option
   */
  createSelect(key, label, options, defaultValue) {
    const value =
      [this.values.get(key), defaultValue].find((candidate) => options.some(([option]) => option === candidate)) ??
      options[0][0];
    const control = createSelect(options, value, (selected) => this.setValue(key, selected), {
      "data-key": key,
      "aria-label": label,
    });
    return { value, control, createRow: () => options.length > 1 && createFormRow(label, control) };
  }

  /**
   * @param {string} key
   * @param {string} label
   */
  createCheckbox(key, label) {
    const checked = Boolean(this.values.get(key));
    const onchange = () => this.setValue(key, checked ? "" : "on");
    const input = h("input", { type: "checkbox", checked, onchange, "data-key": key });
    return { checked, row: h("label", { class: "check" }, input, label) };
  }

  /**
   * An input for an integer from 1 to `max`.
   * @param {string} key
   * @param {string} label
   * @param {number} defaultValue
   * @param {number} max
   */
  createCountInput(key, label, defaultValue, max) {
    const value = Math.max(1, Math.min(max, Math.floor(Number(this.values.get(key))) || defaultValue));
    const onchange = () => this.setValue(key, input.value);
    const input = h("input", { type: "number", min: 1, max, value, onchange, "data-key": key });
    return { value, row: createFormRow(label, input) };
  }
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function createFormRow(label, control) {
  return h("label", { class: "field choice" }, h("span", {}, label), control);
}

/**
 * @param {string} label
 * @param {import("../lib/dom.js").Child[][]} headerRows
 * @param {import("../lib/dom.js").Child[][]} rows
 */
export function createTable(label, headerRows, rows, className = "") {
  const createRows = (/** @type {"th" | "td"} */ tag, /** @type {typeof rows} */ cells) =>
    cells.map((rowCells) =>
      h(
        "tr",
        {},
        rowCells.map((cell) => h(tag, {}, cell)),
      ),
    );
  return h(
    "div",
    { class: "table-scroll", tabindex: 0, role: "group", "aria-label": label },
    h(
      "table",
      { class: `numbers ${className}` },
      h("thead", {}, createRows("th", headerRows)),
      h("tbody", {}, createRows("td", rows)),
    ),
  );
}

/**
 * The first rows and columns of an array as text, with … for the rest.
 * @param {any} array
 * @param {(value: number, column: number) => string} [formatCell]
 */
export function formatPreviewRows(
  array,
  formatCell = (value) => formatNumber(value, 6),
  columnCount = PREVIEW_COLUMN_COUNT,
) {
  const rank = getShape(array).length;
  /** @type {number[][]} */
  const rows = rank < 2 ? [[array].flat()] : array.flat(rank - 2);
  const previewRows = rows
    .slice(0, PREVIEW_ROW_COUNT)
    .map((row) => [...row.slice(0, columnCount).map(formatCell), ...(row.length > columnCount ? ["…"] : [])]);
  return rows.length > PREVIEW_ROW_COUNT ? [...previewRows, previewRows[0].map(() => "⋮")] : previewRows;
}
