// A form control for one field of the request, chosen by its schema.

import { h, createSelect } from "../lib/dom.js";
import { formatChoice } from "../state/request-labels.js";
import { getPathKey, getAtPath, setAtPath } from "../lib/paths.js";
import { updateRequest, state } from "../state/store.js";
import { t } from "../lib/i18n.js";
import { addDraft, addTextInputListener, recordKeystroke } from "./typing.js";

/**
 * @param {string} label
 * @param {Path} path
 * @param {...import("../lib/dom.js").Child} controls
 */
export function createLabeledRow(label, path, ...controls) {
  return h("label", { class: "field", "data-at": getPathKey(path) }, h("span", {}, label), ...controls);
}

/**
 * @param {JsonSchema} field
 * @param {Path} path
 * @param {(step: StepRequest) => StepRequest} [adjustRequest] changes dependent fields when a select or checkbox changes
 */
export function createFieldRow(field, path, adjustRequest = (request) => request) {
  const key = getPathKey(path);
  const value = getAtPath(state.step, path);
  /** @type {JsonSchema[]} */
  const variants = (field.anyOf ?? [field]).filter((/** @type {JsonSchema} */ variant) => variant.type !== "null");
  const setValue = (/** @type {unknown} */ nextValue) => {
    const request = adjustRequest(setAtPath(state.step, path, nextValue));
    updateRequest(request, {
      keep: "layers",
      drafts: addDraft(state, request, { path, text: String(nextValue), status: "applied" }),
    });
  };

  if (variants.length === 1 && variants[0].enum) {
    const choices = variants[0].enum.map((/** @type {string} */ choice) => [choice, formatChoice(choice)]);
    return createLabeledRow(
      t(field.title),
      path,
      createSelect(choices, value ?? field.default, setValue, { "data-key": key }),
    );
  }
  if (variants[0].type === "boolean") {
    const checkbox = h("input", { type: "checkbox", checked: value ?? field.default, "data-key": key });
    checkbox.addEventListener("change", () => setValue(checkbox.checked));
    return createLabeledRow(t(field.title), path, checkbox);
  }
  const isText = variants.length === 1 && variants[0].type === "string";
  const isInteger = variants.length === 1 && variants[0].type === "integer";
  const isList = variants.length === 1 && variants[0].type === "array";
  const attributes = {
    "data-key": key,
    spellcheck: "false",
    autocomplete: "off",
    placeholder: formatFieldValue(field.default) || "–",
  };
  const input = isText
    ? h("textarea", { ...attributes, rows: 2 })
    : h("input", { ...attributes, type: isInteger ? "number" : "text", min: variants[0].minimum });
  input.value = state.drafts[key]?.text ?? formatFieldValue(value ?? (isText || isInteger ? field.default : undefined));
  addTextInputListener(input, (text) => {
    // A number field reports text that is no number as "", which must not select the default.
    const literal = isText || input.validity.badInput ? { value: text } : parseLiteral(text.trim(), variants);
    if (!literal || (isList && typeof literal.value === "number"))
      recordKeystroke({ path, text, status: "pending", isList });
    else recordKeystroke({ path, text, status: "applied" }, (request) => setAtPath(request, path, literal.value));
  });
  return createLabeledRow(t(field.title), path, input);
}

/** @param {unknown} value */
function formatFieldValue(value) {
  if (value === undefined || value === null) return "";
  if (Array.isArray(value) && !value.some(Array.isArray)) return value.join(", ");
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/**
 * The value of `text` if it is empty, JSON, an enum value or a list of strings; null if the server must parse it.
 * @param {string} text
 * @param {JsonSchema[]} variants the alternative schemas of the field
 * @returns {{value: unknown} | null}
 */
function parseLiteral(text, variants) {
  if (!text) return { value: undefined };
  if (variants.some((variant) => variant.enum?.includes(text))) return { value: text };
  const isStringList = variants.some(({ items }) => items?.type === "string");
  if (isStringList && !text.startsWith("[")) return { value: text.split(/\s*[,，]\s*/).filter(Boolean) };
  try {
    return { value: JSON.parse(text) };
  } catch {
    return isStringList ? { value: text } : null;
  }
}

/**
 * Rows for the named fields, with `advancedNames` collapsed unless one of them is set.
 * @param {Record<string, JsonSchema>} properties
 * @param {Path} path
 * @param {string[]} names
 * @param {string[]} advancedNames
 * @param {HTMLElement[]} [extraRows] further rows to collapse
 */
export function createFieldRows(properties, path, names, advancedNames, extraRows = []) {
  const createRow = (/** @type {string} */ name) =>
    name === "initial_state"
      ? createInitialStateRows([...path, name])
      : createFieldRow(properties[name], [...path, name]);
  const collapsedNames = names.filter((name) => advancedNames.includes(name));
  const rows = names.filter((name) => !advancedNames.includes(name)).map(createRow);
  if (!collapsedNames.length && !extraRows.length) return rows;
  const isInUse = collapsedNames.some((name) => getAtPath(state.step, [...path, name]) !== undefined);
  return [
    ...rows,
    createDisclosure(`${getPathKey(path)}/more`, t("More"), isInUse, ...collapsedNames.map(createRow), ...extraRows),
  ];
}

/** @param {Path} path to a recurrent layer's initial state */
function createInitialStateRows(path) {
  const createRow = (/** @type {string} */ name, /** @type {string} */ title) =>
    createFieldRow({ title, type: "array", default: 0 }, [...path, name]);
  const hasCell = getAtPath(state.step, path.with(-1, "type")) === "lstm";
  return h(
    "div",
    { "data-at": getPathKey(path) },
    createRow("h", t("Initial hidden state h₀")),
    hasCell && createRow("c", t("Initial cell state c₀")),
  );
}

/**
 * A `<details>` element whose open state is kept by `key` across rebuilds.
 * @param {string} key
 * @param {string} title
 * @param {boolean} isInitiallyOpen
 * @param {...HTMLElement} rows
 */
export function createDisclosure(key, title, isInitiallyOpen, ...rows) {
  const details = h(
    "details",
    { open: disclosureStates.get(key) ?? isInitiallyOpen },
    h("summary", { "data-key": key }, title),
    rows,
  );
  details.firstChild?.addEventListener("click", () => disclosureStates.set(key, !details.open));
  details.addEventListener("toggle", () => details.open && disclosureStates.set(key, true)); // opened to show an error
  return details;
}

/** @type {Map<string, boolean>} */
const disclosureStates = new Map();
