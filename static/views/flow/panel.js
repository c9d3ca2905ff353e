// What the panels of the Gradient flow view share: their options in `view.flow`, cards and selects.

import { createSelect, h } from "../../lib/dom.js";
import { state, updateView } from "../../state/store.js";

/**
 * @typedef {import("../../lib/dom.js").Child} Child
 * @typedef {{trace: import("../../api/trace.js").Trace, sample: number, signal: AbortSignal}} PanelContext
 *
 * @typedef {(context: PanelContext) => Promise<() => HTMLElement[]>} PanelLoader
 * Fetches a panel's data, and resolves with a function that creates its cards.
 */

/** A link may hold any value here, so each caller validates the key that it reads. */
export const getFlowOptions = () => ({ ...state.view.flow });

/** @param {View["flow"]} changes */
export const updateFlowOptions = (changes) => updateView({ flow: { ...getFlowOptions(), ...changes } });

/**
 * @param {string} title
 * @param {string} hint
 * @param {Child[]} controls appended to the header
 * @param {...(Child | Child[])} content
 */
export function createCard(title, hint, controls, ...content) {
  const header = h("header", {}, h("h2", {}, title), controls);
  return h("section", { class: "card" }, header, h("p", { class: "hint" }, hint), ...content);
}

/**
 * A labeled select, or false if there are fewer than two `options`.
 * @param {string} label
 * @param {string[]} options
 * @param {string} value
 * @param {(value: string) => unknown} onChange
 */
export function createPicker(label, options, value, onChange) {
  const pairs = options.map((option) => /** @type {[string, string]} */ ([option, option]));
  const select = createSelect(pairs, value, onChange, { "data-key": label, "aria-label": label });
  return options.length > 1 && h("label", { class: "check picker" }, label, select);
}
