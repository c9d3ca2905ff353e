// The list of layers: add, remove, reorder and configure them.

import { layerSchemas } from "../api/request-schema.js";
import { createButton, findByKey, h, createSelect } from "../lib/dom.js";
import { rebaseDrafts } from "../state/drafts.js";
import { createUniqueName, assignLayerNames, getNestedLayerLists } from "../state/layer-names.js";
import { showUndoNotification } from "../state/notifications.js";
import { getPathKey, getAtPath, setAtPath } from "../lib/paths.js";
import { session } from "../state/session.js";
import { updateRequest, updateView, state } from "../state/store.js";
import { t } from "../lib/i18n.js";
import { createFieldRows, createLabeledRow } from "./fields.js";
import { hasSameOutputLayer, addTextInputListener, recordKeystroke } from "./typing.js";

const STRUCTURAL_FIELDS = ["type", "name", "layers", "branches"];
const ADVANCED_FIELDS = [
  "init",
  "gain",
  "bias",
  "recurrent_init",
  "recurrent_gain",
  "initial_state",
  "dilation",
  "truncate",
];

/**
 * @param {Path} path to a list of layers
 * @returns {HTMLElement[]}
 */
export function createLayerList(path) {
  const layers = getAtPath(state.step, path);
  const panels = (Array.isArray(layers) ? layers : []).map((layer, index) =>
    createLayerPanel(layer ?? {}, [...path, index]),
  );
  const addSelect = createSelect(
    [["", t("+ Add layer")], ...listLayerTypeOptions()],
    "",
    (type) => addLayer(path, type),
    {
      class: "add-layer",
      "aria-label": t("Add layer"),
      "data-key": `${getPathKey(path)}/add`,
    },
  );
  return [...panels, addSelect];
}

/** @returns {[string, string][]} */
function listLayerTypeOptions() {
  return [...layerSchemas.keys()].map((type) => [type, t(type)]);
}

/**
 * @param {LayerSpec} layer
 * @param {Path} path
 */
function createLayerPanel(layer, path) {
  const key = getPathKey(path);
  const isOpen = (state.view.open ?? "layers/0") === key;
  const header = h(
    "button",
    {
      type: "button",
      class: "layer-head",
      "aria-expanded": String(isOpen),
      "data-key": key,
      onclick: () => updateView({ open: isOpen ? "" : key }),
    },
    h("b", { "data-name-of": key }, String(layer.name ?? layer.type)),
    h("span", { "data-shape-of": key }),
  );
  const nestedElements = getNestedLayerLists(layer).map(([relativePath], index) => {
    const removeBranch = () => updateLayerList([...path, "branches"], (branches) => branches.toSpliced(index, 1));
    const removeButton =
      (layer.branches?.length ?? 0) > 1 &&
      createButton("×", removeBranch, { class: "quiet icon", title: t("Remove this branch") });
    const title =
      layer.branches &&
      h("header", {}, h("span", { class: "muted" }, t("Branch {number}", { number: index + 1 })), removeButton);
    return h("div", { class: "nested" }, title, createLayerList([...path, ...relativePath]));
  });
  const addBranch = () =>
    updateLayerList([...path, "branches"], (branches) => [...branches, cloneWithoutNames(branches.at(-1))]);
  return h(
    "div",
    { class: "layer", "data-at": key },
    header,
    isOpen && createLayerSettings(layer, path),
    nestedElements,
    layer.branches &&
      createButton(t("+ Copy the last branch"), addBranch, { class: "link", "data-key": `${key}/branch` }),
  );
}

/**
 * @param {LayerSpec} layer
 * @param {Path} path
 */
function createLayerSettings(layer, path) {
  const { properties = {}, required = [] } = layerSchemas.get(layer.type) ?? {};
  const names = Object.keys(properties).filter((name) => !STRUCTURAL_FIELDS.includes(name));
  names.sort((left, right) => Number(required.includes(right)) - Number(required.includes(left)));
  const [listPath, layerIndex] = [path.slice(0, -1), Number(path.at(-1))];
  const layerCount = getAtPath(state.step, listPath).length;

  const nameKey = `${getPathKey(path)}/name`;
  const name = h("input", {
    value: state.drafts[nameKey]?.text ?? layer.name,
    "data-key": nameKey,
    spellcheck: "false",
  });
  addTextInputListener(name, (text) =>
    recordKeystroke({ path: [...path, "name"], text, status: "pending" }, assignLayerNames),
  );
  const changeType = (/** @type {string} */ type) => {
    const current = getAtPath(state.step, path);
    const newName = new RegExp(`^${current.type}\\d*$`).test(current.name ?? current.type)
      ? createUniqueName(state.step, type)
      : current.name;
    const nextLayer = getAtPath(state.step, [...listPath, layerIndex + 1]);
    const becomesRecurrent = isRecurrentType(type) && !isRecurrentType(current.type);
    // The last hidden state replaces the pooling over time, which would hide backpropagation through time.
    const replacesPool = becomesRecurrent && nextLayer?.type === "global_max_pool";
    const template = {
      ...current,
      name: newName,
      ...(becomesRecurrent && { activation: undefined }),
      ...(replacesPool && { output: "last" }),
    };
    updateLayerList(listPath, (layers) =>
      layers.toSpliced(layerIndex, replacesPool ? 2 : 1, createLayer(type, template)),
    );
    if (replacesPool) showUndoNotification(t("The last hidden state replaces the pooling over time."));
  };
  const createMoveHandler = (/** @type {number} */ offset) => () =>
    updateLayerList(
      listPath,
      (layers) => layers.toSpliced(layerIndex, 1).toSpliced(layerIndex + offset, 0, layers[layerIndex]),
      layerIndex + offset,
    );
  const duplicateLayer = () =>
    updateLayerList(
      listPath,
      (layers) => layers.toSpliced(layerIndex + 1, 0, cloneWithoutNames(layers[layerIndex])),
      layerIndex + 1,
    );
  const removeLayer = () => updateLayerList(listPath, (layers) => layers.toSpliced(layerIndex, 1), -1);
  const toolAttributes = { class: "quiet icon" };
  return h(
    "div",
    { class: "settings" },
    createLabeledRow(
      t("Type"),
      [...path, "type"],
      createSelect(listLayerTypeOptions(), layer.type, changeType, { "data-key": `${getPathKey(path)}/type` }),
    ),
    createFieldRows(properties, path, names, ADVANCED_FIELDS, [createLabeledRow(t("Name"), [...path, "name"], name)]),
    h(
      "div",
      { class: "tools" },
      h("span", { class: "muted", "data-count-of": getPathKey(path) }),
      createButton("↑", createMoveHandler(-1), { ...toolAttributes, title: t("Move up"), disabled: layerIndex === 0 }),
      createButton("↓", createMoveHandler(1), {
        ...toolAttributes,
        title: t("Move down"),
        disabled: layerIndex === layerCount - 1,
      }),
      createButton("+", duplicateLayer, { ...toolAttributes, title: t("Duplicate") }),
      createButton("×", removeLayer, { ...toolAttributes, title: t("Remove"), disabled: layerCount === 1 }),
    ),
  );
}

/**
 * Inserts a layer after the expanded one, but before the output layer, whose shape matches the target.
 * @param {Path} listPath
 * @param {string} type
 */
function addLayer(listPath, type) {
  const layerCount = getAtPath(state.step, listPath).length;
  const openIndex = Array.from({ length: layerCount }, (_, index) => getPathKey([...listPath, index])).indexOf(
    state.view.open ?? "",
  );
  const end = listPath.length === 1 ? layerCount - 1 : layerCount;
  const layerIndex = createLayer(type).vocabulary ? 0 : Math.max(0, Math.min(openIndex < 0 ? end : openIndex + 1, end));
  updateLayerList(listPath, (layers) => layers.toSpliced(layerIndex, 0, createLayer(type)), layerIndex);
}

/**
 * Transforms the list at `path`. Every layer is named first, so that its parameters follow it when indices change.
 * @param {Path} path
 * @param {(list: any[]) => any[]} transform
 * @param {number} [indexToOpen] the index of the layer to expand afterwards
 */
function updateLayerList(path, transform, indexToOpen) {
  const request = assignLayerNames(state.step, session.trace);
  const view = indexToOpen === undefined ? {} : { open: getPathKey([...path, indexToOpen]) };
  const changed = assignLayerNames(setAtPath(request, path, transform(getAtPath(request, path))), null);
  const isRemoval = changed.layers.length < request.layers.length;
  const drafts = rebaseDrafts({ step: request, drafts: state.drafts }, changed);
  updateRequest(changed, {
    keep: "layers",
    view,
    drafts,
    accepts: (repaired) => !isRemoval || hasSameOutputLayer(changed, repaired),
  });
  // The rebuild removed the focused button, so move the keyboard focus to a neighbor.
  if (document.activeElement === document.body)
    (findByKey(document.body, view.open ?? "") ?? findByKey(document.body, `${getPathKey(path)}/add`))?.focus({
      preventScroll: true,
    });
}

/** @param {string} type */
const isRecurrentType = (type) => "initial_state" in (layerSchemas.get(type)?.properties ?? {});

/**
 * A new layer of `type`, with the schema's example for each field that has one.
 * @param {string} type
 * @param {Record<string, unknown>} [template] a layer whose settings are copied where `type` has the same field
 * @returns {LayerSpec}
 */
function createLayer(type, template = {}) {
  const fields = Object.entries(layerSchemas.get(type)?.properties ?? {})
    .map(([name, field]) => [name, template[name] ?? structuredClone(field.examples?.[0])])
    .filter(([, value]) => value !== undefined);
  return { ...Object.fromEntries(fields), type };
}

/** @param {unknown} layers */
function cloneWithoutNames(layers) {
  return JSON.parse(JSON.stringify(layers, (key, value) => (key === "name" ? undefined : value)));
}
