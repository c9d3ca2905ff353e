// Legend labels that distinguish requests by their settings, using the translated titles of the request's schema.

import { datasetSchemas, layerSchemas, lossFields, optimizerFields, requestSchema } from "../api/request-schema.js";
import { formatCount } from "../lib/numbers.js";
import { getUpdateCount, hasParameters } from "./initial-parameters.js";
import { t } from "../lib/i18n.js";

/** @typedef {{label: string, isDefault: boolean}} Setting */

const OMITTED_FIELDS = ["name", "state", "initial_state", "drawing"];
/** Fields whose value is clear without the field's title. */
const UNTITLED_FIELDS = ["type", "task", "cell", "activation"];
const MAX_TEXT_LENGTH = 24;

/**
 * For each request, the labels of its settings that not all of the others share. Parameter values are not settings.
 * @param {StepRequest[]} requests
 * @returns {string[][]}
 */
export function listDifferingSettings(requests) {
  const allSettings = requests.map((request) => new Map(listRequestSettings(request)));
  // A default is listed only against another value of the same field, not against a layer that lacks the field.
  const isDistinct = (/** @type {[string, Setting]} */ [path, { label, isDefault }]) =>
    allSettings.some((other) => (other.has(path) ? other.get(path)?.label !== label : !isDefault));
  return allSettings.map((settings) => [...new Set([...settings].filter(isDistinct).map(([, { label }]) => label))]);
}

/**
 * The `data` and `loss` of `request` with the schema's defaults filled in, so that they can be compared by content.
 * @param {StepRequest} request
 */
export function getObjectiveSettings({ data, loss }) {
  const fillDefaults = (/** @type {any} */ values, /** @type {Record<string, JsonSchema>} */ fields = {}) =>
    Object.fromEntries(Object.entries(fields).map(([key, field]) => [key, values?.[key] ?? field.default]));
  return {
    data: fillDefaults(data, datasetSchemas.get(String(data?.task))?.properties),
    loss: fillDefaults(loss, lossFields),
  };
}

/**
 * The layer types of `request` with their counts, such as "LSTM, dense ×2".
 * @param {StepRequest} request
 */
export function describeLayers(request) {
  const types = Array.isArray(request.layers) ? request.layers.map((layer) => String(layer?.type)) : [];
  const labels = [...Map.groupBy(types, formatChoice)];
  return labels.map(([label, { length }]) => (length > 1 ? `${label} ×${length}` : label)).join(", ");
}

/**
 * Where the parameters of `request` come from.
 * @param {StepRequest} request
 */
export function describeParameters(request) {
  const updateCount = getUpdateCount(request);
  if (updateCount) return t("weights of update {count}", { count: formatCount(updateCount) });
  return hasParameters(request) ? t("given weights") : t("untrained");
}

/**
 * A schema choice, such as "half_squared_error", as the editor shows it.
 * @param {string} choice
 */
export const formatChoice = (choice) => t(choice).replaceAll("_", " ");

/**
 * @param {StepRequest} request
 * @returns {[string, Setting][]}
 */
function listRequestSettings({ layers, data, loss, optimizer, seed }) {
  return [
    ...listNestedSettings(layers, "layers"),
    ...listSettings({ ...optimizer }, optimizerFields, "optimizer"),
    ...listNestedSettings(data, "data"),
    ...listSettings({ ...loss }, lossFields, "loss"),
    ...listSettings({ seed }, { seed: requestSchema.properties.seed }, ""),
  ];
}

/**
 * @param {any} value a layer, a task, or a nested list of layers; a link may hold anything else
 * @param {string} path
 * @returns {[string, Setting][]}
 */
function listNestedSettings(value, path) {
  if (Array.isArray(value)) return value.flatMap((item, index) => listNestedSettings(item, `${path}/${index}`));
  return listSettings(
    value,
    (layerSchemas.get(value?.type) ?? datasetSchemas.get(value?.task))?.properties ?? {},
    path,
  );
}

/**
 * @param {Record<string, unknown>} values
 * @param {Record<string, JsonSchema>} fields the schema of each field of `values`
 * @param {string} path
 * @returns {[string, Setting][]}
 */
function listSettings(values, fields, path) {
  const keys = new Set([...UNTITLED_FIELDS.filter((key) => key in fields), ...Object.keys(fields)]);
  return [...keys].flatMap((key) => {
    const field = fields[key];
    const value = values[key] ?? field.default ?? "";
    if (key === "layers" || key === "branches") return listNestedSettings(value, `${path}/${key}`);
    if (OMITTED_FIELDS.includes(key) || String(value) === "") return [];
    const isDefault = String(value) === String(field.default);
    return [[`${path}/${key}`, { label: formatSetting(key, field, value), isDefault }]];
  });
}

/**
 * @param {string} key
 * @param {JsonSchema} field
 * @param {unknown} value
 */
function formatSetting(key, field, value) {
  if (UNTITLED_FIELDS.includes(key)) return formatChoice(String(value));
  const title = (key === "only_step" ? t("Loss step") : t(field.title)).toLowerCase();
  if (typeof value === "boolean") return value ? title : t("{setting} off", { setting: title });
  if (field.enum) return `${title} ${formatChoice(String(value))}`;
  const characters = [...String(value)];
  return `${title} ${characters.slice(0, MAX_TEXT_LENGTH).join("")}${characters.length > MAX_TEXT_LENGTH ? "…" : ""}`;
}
