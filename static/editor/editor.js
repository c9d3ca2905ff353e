// The left column: the network, the data, the loss and the update.

import { lossFields, optimizerFields, requestSchema } from "../api/request-schema.js";
import { createButton, findByKey, replaceChildren, h } from "../lib/dom.js";
import { getPathKey, setAtPath } from "../lib/paths.js";
import { session } from "../state/session.js";
import { canRedo, canUndo, updateRequest, subscribe, redoEdit, state, undoEdit } from "../state/store.js";
import { t, translatePlural } from "../lib/i18n.js";
import { createImportButton } from "../exchange/buttons.js";
import { createDataForm, getRowsHint } from "./data.js";
import { createFieldRow, createFieldRows } from "./fields.js";
import { openJsonEditor } from "./json.js";
import { createLayerList } from "./layers.js";
import { endTypingOnBlur } from "./typing.js";
import { updateWeightsForm, createWeightsForm } from "./weights.js";

/** @param {HTMLElement} root */
export function mountEditor(root) {
  root.setAttribute("aria-label", t("Editor"));
  const sectionFactories = [createNetworkSection, createDataSection, createWeightsSection, createUpdateSection];
  const updateFeedback = (replacesFocused = false) => {
    updateWeightsForm(replacesFocused);
    annotateForm(root);
  };
  const rebuildEditor = () => {
    replaceChildren(
      root,
      sectionFactories.map((createElement) => createElement()),
    );
    updateFeedback(true);
  };
  let wasRepaired = false;
  subscribe("step", (editOptions) => {
    const isKeystroke = editOptions.typing !== undefined && editOptions.typing in state.drafts;
    const isRepairChanged = editOptions.amendment === "repair" || (isKeystroke && wasRepaired);
    if (editOptions.amendment !== "drafts") wasRepaired = editOptions.amendment === "repair";
    if (!isKeystroke && !editOptions.amendment) return rebuildEditor();
    if (isRepairChanged) rebuildAroundCaret(root, sectionFactories);
    annotateForm(root);
  });
  subscribe("view", (changes) => "open" in changes && rebuildEditor());
  subscribe("evaluated", () => updateFeedback());
  endTypingOnBlur(root);
  addEventListener("keydown", (event) => {
    const isInTextInput =
      event.target instanceof HTMLElement && event.target.matches("dialog *, #main :is(textarea, input:not([type]))");
    if (!(event.ctrlKey || event.metaKey) || isInTextInput || !["z", "y"].includes(event.key.toLowerCase())) return;
    event.preventDefault();
    (event.shiftKey || event.key === "y" ? redoEdit : undoEdit)();
  });
}

/**
 * Rebuilds the sections after a repair or its reversal. The focused field keeps its text and its caret.
 * @param {HTMLElement} root
 * @param {(() => HTMLElement)[]} sectionFactories
 */
function rebuildAroundCaret(root, sectionFactories) {
  const focusedInput = /** @type {HTMLInputElement} */ (document.activeElement);
  const { value, selectionStart, selectionEnd } = focusedInput;
  [...root.children].forEach((oldSection, index) => {
    const hasFocus = oldSection.contains(focusedInput);
    if (hasFocus && focusedInput.closest(".array-input")) return;
    oldSection.replaceWith(sectionFactories[index]());
    const replacement =
      hasFocus && /** @type {HTMLInputElement | null} */ (findByKey(root, focusedInput.dataset.key ?? ""));
    if (!replacement) return;
    replacement.focus({ preventScroll: true });
    if (!focusedInput.matches("textarea, input:not([type=checkbox])")) return;
    replacement.value = ""; // a number field has no caret to set, but a new value puts it at the end
    replacement.value = value;
    if (selectionStart !== null) replacement.setSelectionRange(selectionStart, selectionEnd);
  });
}

/**
 * @param {string} title
 * @param {import("../lib/dom.js").Child[]} tools
 * @param {...(import("../lib/dom.js").Child | import("../lib/dom.js").Child[])} children
 */
function createSection(title, tools, ...children) {
  return h("section", {}, h("header", {}, h("h2", { class: "eyebrow" }, title), tools), ...children);
}

function createNetworkSection() {
  const tools = [
    createButton("↶", undoEdit, { class: "quiet icon", title: t("Undo"), id: "undo", "data-key": "undo" }),
    createButton("↷", redoEdit, { class: "quiet icon", title: t("Redo"), id: "redo", "data-key": "redo" }),
    createButton("JSON", openJsonEditor, { class: "link" }),
  ];
  const input = h(
    "div",
    { class: "layer" },
    h("div", { class: "layer-head" }, h("b", {}, t("input")), h("span", { "data-shape-of": "input" })),
  );
  const total = h("p", { class: "hint", "data-count-of": "all" });
  return createSection(
    t("Network"),
    tools,
    h("div", { "data-at": "layers" }, input, createLayerList(["layers"])),
    total,
  );
}

function createDataSection() {
  return createSection(t("Data"), [createImportButton("input")], createDataForm());
}

function createWeightsSection() {
  return createSection(t("Weights"), [createImportButton("weights")], createWeightsForm());
}

function createUpdateSection() {
  const isAdam = state.step.optimizer?.type === "adam";
  const settings = Object.keys(optimizerFields).filter(
    (name) => !["type", "state", ...(isAdam ? ["momentum"] : [])].includes(name),
  );
  const resetOptimizerState = (/** @type {StepRequest} */ request) =>
    setAtPath(setAtPath(request, ["optimizer", "state"], undefined), ["optimizer", "momentum"], undefined);
  const seed = createFieldRow(requestSchema.properties.seed, ["seed"]);
  const incrementSeed = () => updateRequest({ ...state.step, seed: (Number(state.step.seed) || 0) + 1 });
  return createSection(
    t("Loss and update"),
    [],
    createFieldRows(lossFields, ["loss"], ["type", "reduction"], []),
    createFieldRow(optimizerFields.type, ["optimizer", "type"], resetOptimizerState),
    createFieldRows(
      optimizerFields,
      ["optimizer"],
      settings,
      settings.filter((name) => name !== "lr"),
    ),
    h(
      "div",
      { class: "with-tool" },
      seed,
      createButton("↻", incrementSeed, { class: "quiet icon", title: t("Next seed"), "data-key": "next-seed" }),
    ),
  );
}

/**
 * Writes the evaluation's results into the form: shapes, parameter counts, and each error at its field.
 * @param {HTMLElement} root
 */
function annotateForm(root) {
  const setAnnotation = (/** @type {string} */ annotationType, /** @type {string} */ key, /** @type {string} */ text) =>
    root.querySelector(`[data-${annotationType}-of="${key}"]`)?.replaceChildren(text);
  const { trace, errors } = session;
  root.querySelector("#undo")?.toggleAttribute("disabled", !canUndo());
  root.querySelector("#redo")?.toggleAttribute("disabled", !canRedo());
  if (trace && trace.request === state.step) {
    findByKey(root, "optimizer/lr")?.setAttribute("placeholder", String(trace.response.learning_rate));
    setAnnotation("shape", "input", formatLayerShape(trace.getTensor("input.a")));
    setAnnotation("rows", "input", getRowsHint(trace.getTensor("input.a").axes));
    setAnnotation("count", "all", formatParameterCount(trace.response.parameter_count));
    for (const layer of trace.layers) {
      setAnnotation("name", getPathKey(layer.path), layer.name);
      setAnnotation(
        "shape",
        getPathKey(layer.path),
        `${layer.name.startsWith(layer.type) ? "" : t(layer.type)} → ${formatLayerShape(layer)}`,
      );
      setAnnotation("count", getPathKey(layer.path), formatParameterCount(layer.parameter_count));
    }
  }
  for (const message of root.querySelectorAll(".field-error")) message.remove();
  for (const control of root.querySelectorAll("[aria-invalid]")) control.removeAttribute("aria-invalid");
  for (const { path, message } of errors) {
    const ancestors = path.map((_, depth) =>
      root.querySelector(`[data-at="${CSS.escape(getPathKey(path.slice(0, depth + 1)))}"]`),
    );
    const element = ancestors.findLast(Boolean);
    element?.closest("details")?.setAttribute("open", "");
    if (element?.matches(".field")) element.querySelector("[data-key]")?.setAttribute("aria-invalid", "true");
    element?.after(h("p", { class: "error field-error" }, message));
  }
}

/** @param {number} count */
const formatParameterCount = (count) => translatePlural("{count} parameter", "{count} parameters", count);

/** @param {{axes: string[], shape: number[]}} tensor */
function formatLayerShape({ axes, shape }) {
  return shape
    .slice(1)
    .map((count, axis) => (axes[axis + 1] !== "time" ? count : translatePlural("{count} step", "{count} steps", count)))
    .join(" × ");
}
