// The weights section: a text input for each small parameter.

import { createButton, replaceChildren, h } from "../lib/dom.js";
import { isWeightMatrix, transposeMatrix } from "../state/draft-values.js";
import { getParameterName, mapDrafts } from "../state/drafts.js";
import { formatNumber } from "../lib/numbers.js";
import { session } from "../state/session.js";
import { updateRequest, state } from "../state/store.js";
import { countElements } from "../api/trace.js";
import { resetParameters } from "../state/initial-parameters.js";
import { t } from "../lib/i18n.js";
import { MAX_TYPED_ELEMENT_COUNT, createArrayInput, formatArray } from "./array-input.js";
import { createDisclosure } from "./fields.js";

const MAX_INPUT_COUNT = 40;

const hintElement = h("p", { class: "hint", "data-at": "params" });
const inputContainer = h("div");

export function createWeightsForm() {
  const checkbox = h("input", { type: "checkbox", checked: Boolean(state.view.transposed), "data-key": "transposed" });
  checkbox.addEventListener("change", () => {
    // The drafts are parsed again in the other convention.
    const drafts = mapDrafts(state.drafts, (draft) =>
      getParameterName(draft) ? { ...draft, status: "pending" } : draft,
    );
    updateRequest(state.step, { drafts, view: { transposed: checkbox.checked || undefined } });
  });
  const convention = h("label", { class: "check hint" }, checkbox, t("x·W convention: matrices are (in, out)"));
  const details = createDisclosure(
    "params/more",
    t("Enter values"),
    listDraftNames().length > 0,
    convention,
    inputContainer,
  );
  // The inputs must exist before the next Tab, and the "toggle" event may come after it.
  details.firstChild?.addEventListener("click", (event) => {
    event.preventDefault();
    details.open = !details.open;
    updateWeightsForm();
  });
  return [hintElement, details];
}

/**
 * Updates the form from the last trace. The focused input is kept, with its caret.
 * @param {boolean} [replacesFocused] replaces that one too, after a change that was not typed there
 */
export function updateWeightsForm(replacesFocused = false) {
  const count = Object.keys(state.step.params ?? {}).length;
  const reinitializeParameters = () => updateRequest(resetParameters(state.step));
  replaceChildren(
    hintElement,
    count
      ? t("Entered or trained parameter arrays: {count}.", { count })
      : t("Initialized from the seed. Double-click a weight to edit it."),
    " ",
    count > 0 && createButton(t("Reinitialize"), reinitializeParameters, { class: "link" }),
  );
  const draftNames = listDraftNames();
  if (!inputContainer.closest("details")?.open && !draftNames.length) return inputContainer.replaceChildren();

  const parameters = [...(session.trace?.tensors.values() ?? [])].filter((tensor) => tensor.grad);
  const smallParameters = parameters
    .filter(({ shape }) => countElements(shape) <= MAX_TYPED_ELEMENT_COUNT)
    .slice(0, MAX_INPUT_COUNT);
  const focusedInput = replacesFocused ? null : inputContainer.querySelector(".array-input:focus-within");
  const focusedKey = focusedInput?.querySelector("textarea")?.dataset.key;
  const rows = [
    ...[...new Set([...smallParameters.map(({ name }) => name), ...draftNames])].map((name) =>
      focusedInput && focusedKey === `params/${name}` && draftNames.includes(name)
        ? focusedInput
        : createWeightInput(name),
    ),
    h(
      "p",
      { class: "hint", hidden: smallParameters.length === parameters.length },
      t("Use Import for the other parameters."),
    ),
  ];
  if (!focusedInput || !rows.includes(focusedInput)) return void replaceChildren(inputContainer, rows);
  for (const other of [...inputContainer.children]) if (other !== focusedInput) other.remove();
  focusedInput.before(...rows.slice(0, rows.indexOf(focusedInput)));
  focusedInput.after(...rows.slice(rows.indexOf(focusedInput) + 1));
}

function listDraftNames() {
  return Object.values(state.drafts).flatMap((draft) => getParameterName(draft) ?? []);
}

/**
 * @param {string} name a parameter, which the trace may lack if it has a draft
 * @returns {Element}
 */
function createWeightInput(name) {
  const { trace } = session;
  if (!trace?.hasArray(`${name}.grad`)) return createArrayInput(name, ["params", name], "");
  const { shape } = trace.getTensor(name);
  const stored = trace.getNestedArray(`${name}.value`);
  const values = state.view.transposed && isWeightMatrix(name, shape) ? transposeMatrix(stored) : stored;
  const text = state.step.params?.[name] === undefined ? "" : formatBlocks(values, String);
  const label = shape.length > 2 ? `${name} (${shape.join(" × ")})` : name;
  return createArrayInput(
    label,
    ["params", name],
    text,
    formatBlocks(values, (value) => formatNumber(value)),
  );
}

/**
 * The last two axes as rows, with an empty line between one such block (a kernel) and the next.
 * @param {any[]} array
 * @param {(value: number) => string} formatElement
 * @returns {string}
 */
function formatBlocks(array, formatElement) {
  if (!Array.isArray(array[0])) return formatArray(array.map(formatElement));
  return array
    .map((subarray) => formatBlocks(subarray, formatElement))
    .join(Array.isArray(array[0][0]) ? "\n\n" : "\n");
}
