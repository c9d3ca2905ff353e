// The form for what the state_dict of an nn.Sequential does not record. No choice has a default that would be a guess.

import { parseSettingText } from "../api/operations.js";
import { ignoreInvalid } from "../api/transport.js";
import { findByKey, h } from "../lib/dom.js";
import { getShape } from "../api/trace.js";
import { t } from "../lib/i18n.js";
import { formatShape } from "../lib/numbers.js";
import { createFormRow } from "./form.js";

/** @typedef {import("../lib/dom.js").Child} Child */

/** @type {[string, string][]} */
const ACTIVATIONS = [
  ["relu", "nn.ReLU"],
  ["leaky_relu", "nn.LeakyReLU(0.01)"],
  ["sigmoid", "nn.Sigmoid"],
  ["tanh", "nn.Tanh"],
  ["linear", "nn.Identity"],
];
/** @type {[string, string]} */
const SOFTMAX = ["softmax", "nn.Softmax(dim=1)"];
/** @type {[string, string][]} */
const LOSSES = [
  ["cross_entropy", "nn.CrossEntropyLoss"],
  ["binary_cross_entropy", "nn.BCEWithLogitsLoss"],
  ["mse", "nn.MSELoss"],
];

/**
 * Returns the controls, the fields of /api/infer that they give, and what prevents sending those.
 * @param {Record<string, unknown>} arrays a state_dict that /api/infer accepts
 * @param {import("./form.js").FormState} formState
 * @param {AbortSignal} signal
 */
export async function createSequentialForm(arrays, formState, signal) {
  const shapes = new Map(
    Object.entries(arrays)
      .filter(([key]) => key.endsWith("weight"))
      .map(([key, array]) => [parseInt(key) || 0, getShape(array)]),
  );
  const lastIndex = Math.max(...shapes.keys());
  const [, channelCount, ...kernel] = shapes.get(Math.min(...shapes.keys())) ?? [];
  const builder = new FormBuilder(formState, kernel.length, signal);
  /** @type {Record<string, any>} The server validates the values. */
  const options = { modules: {} };

  if (kernel.length) {
    const axes = kernel.length === 1 ? t("length") : t("height, width");
    const input = await builder.createNumberInput("input_shape", t("Input shape"), `${channelCount}, ${axes}`);
    options.input_shape = [input.value].flat();
    builder.form.push(h("div", { class: "input-shape" }, input.row));
  }
  const isBetweenEqualTypes = (/** @type {number} */ index) =>
    !shapes.has(index) && shapes.has(index - 1) && shapes.get(index - 1)?.length === shapes.get(index + 1)?.length;
  let activation = "each";
  if (shapes.keys().some((index) => isBetweenEqualTypes(index + 1))) {
    const select = builder.createSelect("activation", t("Activation"), [...ACTIVATIONS, ["each", t("set per module")]]);
    activation = select.value;
    builder.form.push(select.row);
  }
  for (let index = 0; ; index++) {
    const shape = shapes.get(index);
    const settings = shape
      ? await builder.addSavedModule(index, shape)
      : isBetweenEqualTypes(index) && activation !== "each"
        ? { type: "activation", activation }
        : await builder.addUnsavedModule(index, index > lastIndex);
    if (settings) options.modules[index] = settings;
    else if (index > lastIndex) break;
  }
  const loss = builder.createSelect("loss", t("Loss"), LOSSES);
  options.loss = loss.value;
  const hint = h("p", { class: "hint" }, t("The file holds only weights. Fill in the rest as print(model) shows it."));
  /** @type {Child[]} */
  const form = [hint, h("div", { class: "import-choices" }, builder.form, loss.row)];
  const missing = builder.isComplete ? [] : [t("Complete every field: a state_dict doesn't record them.")];
  return { form, options, errors: [...builder.errors, ...missing] };
}

class FormBuilder {
  /** @type {Child[]} */
  form = [];
  /** @type {string[]} */
  errors = [];
  isComplete = true;

  /**
   * @param {import("./form.js").FormState} formState
   * @param {number} spatialRank 1 for a model with nn.Conv1d, 2 with nn.Conv2d, otherwise 0
   * @param {AbortSignal} signal
   */
  constructor(formState, spatialRank, signal) {
    this.signal = signal;
    this.formState = formState;
    this.spatialRank = spatialRank;
  }

  /**
   * Creates a select whose value is "" until the user chooses.
   * @param {string} key
   * @param {string} label
   * @param {[string, string][]} options
   */
  createSelect(key, label, options) {
    const { value, createRow } = this.formState.createSelect(key, label, [["", t("Choose…")], ...options]);
    this.isComplete &&= Boolean(value);
    return { value, row: createRow() };
  }

  /**
   * Creates a text input for a number, a tuple such as `(2, 1)`, or a padding mode.
   * @param {string} key
   * @param {string} label
   * @param {string} placeholder
   */
  async createNumberInput(key, label, placeholder, initialText = "") {
    const text = this.formState.values.get(key) ?? initialText;
    const paddingMode = key.endsWith("padding") && text.match(/^\W*(same|valid)\W*$/)?.[1];
    const value = paddingMode || (text.trim() && (await parseSettingText(text, this.signal).catch(ignoreInvalid)));
    const isValid = value !== undefined;
    this.isComplete &&= value !== "";
    if (!isValid) this.errors.push(t("{label} is “{text}”, but must be numbers.", { label, text }));
    const input = h("input", {
      type: "text",
      value: text,
      placeholder,
      autocomplete: "off",
      "data-key": key,
      "aria-invalid": String(!isValid),
      // Each keystroke cancels the pending rebuild of the form, which would replace this input.
      oninput: () => this.formState.setValue(key, input.value),
      onfocus: () => selection && input.setSelectionRange(...selection),
      onblur: () => (selection = null),
    });
    const previous = findByKey(document.body, key);
    /** @type {[number | null, number | null] | null} The caret of the input that this one replaces. */
    let selection =
      previous instanceof HTMLInputElement && previous === document.activeElement
        ? [previous.selectionStart, previous.selectionEnd]
        : null;
    return { value, row: createFormRow(label, input) };
  }

  /**
   * Adds the row of a module in the file. Returns its settings if it is a convolution.
   * @param {number} index
   * @param {number[]} shape that of its weight
   */
  async addSavedModule(index, [outputCount, inputCount, ...kernel]) {
    const sizes = [inputCount, outputCount, ...(kernel.length ? [formatShape(kernel)] : [])].join(", ");
    const code = h("code", {}, `nn.${kernel.length ? `Conv${kernel.length}d` : "Linear"}(${sizes})`);
    const heading = h("div", { class: "field choice" }, h("span", {}, t("Module {index}", { index })), code);
    const fields = kernel.length ? { stride: "stride", padding: "padding", dilation: "dilation" } : {};
    const settings = await this.addRow(index, heading, fields);
    return kernel.length ? { type: `conv${kernel.length}d`, ...settings } : null;
  }

  /**
   * Adds the row of a module without parameters. Returns its settings, or null if the user has chosen no module.
   * @param {number} index
   * @param {boolean} isTrailing whether it follows the last saved module, so that it may not exist
   */
  async addUnsavedModule(index, isTrailing) {
    const rank = this.spatialRank;
    /** @type {[string, string][]} */
    const types = [...ACTIVATIONS, SOFTMAX, ["flatten", "nn.Flatten"], ["dropout", "nn.Dropout"]];
    if (rank)
      types.push(
        ["max_pool", `nn.MaxPool${rank}d`],
        ["avg_pool", `nn.AvgPool${rank}d`],
        ["global_max_pool", `nn.AdaptiveMaxPool${rank}d(1)`],
        ["global_avg_pool", `nn.AdaptiveAvgPool${rank}d(1)`],
      );
    if (isTrailing) types.unshift(["end", t("none: the model ends here")]);
    const { value: type, row } = this.createSelect(`module/${index}`, t("Module {index}", { index }), types);
    const isPooling = type === "max_pool" || type === "avg_pool";
    const fields = isPooling ? { size: "kernel_size", stride: "stride" } : type === "dropout" ? { rate: "p" } : {};
    const settings = await this.addRow(index, row, fields);
    if (!type || type === "end") return null;
    const isActivation = [...ACTIVATIONS, SOFTMAX].some(([name]) => name === type);
    return isActivation ? { type: "activation", activation: type } : { type, ...settings };
  }

  /**
   * Adds a module's row with an input for each of its settings, and returns their values.
   * @param {number} index
   * @param {Child} heading
   * @param {Record<string, string | undefined>} fields PyTorch's argument name for each field of the layer
   */
  async addRow(index, heading, fields) {
    const inputs = await Array.fromAsync(Object.entries(fields), async ([name, label = name]) => ({
      name,
      // print(model) omits a dilation of 1.
      ...(await this.createNumberInput(`module/${index}/${name}`, label, "", name === "dilation" ? "1" : "")),
    }));
    const rows = inputs.map(({ row }) => row);
    this.form.push(h("div", { class: "module-row" }, heading, rows));
    return Object.fromEntries(inputs.map(({ name, value }) => [name, value]));
  }
}
