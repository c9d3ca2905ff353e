// An explanation's terms, each with its label, a magnitude bar and links to its factors.

import { createButton, createEquation, h } from "../../lib/dom.js";
import { formatNumber } from "../../lib/numbers.js";
import { parseCellAddress } from "../../api/trace.js";
import { t } from "../../lib/i18n.js";
import { updateOverlays } from "../../components/heatmaps/overlays.js";
import { getMaxAbs } from "../../components/heatmaps/color-scale.js";

/**
 * @typedef {ApiResponse<"explain">} Explanation
 * @typedef {Explanation["terms"][number]} Term
 */

const MAX_UNCOLLAPSED_TERM_COUNT = 6;

/**
 * Creates the list of an explanation's terms and their sum.
 * @param {Explanation} explanation
 * @param {(cell: string) => void} followCell called with the address of a clicked factor
 */
export function createTermList({ terms, value, cell, symbols }, followCell) {
  if (terms.length === 1 && !terms[0].factors.length) return h("p", { class: "muted" }, terms[0].label);
  const maxMagnitude = getMaxAbs(terms.map((term) => term.value ?? 0)) || 1;
  const palette = /\.(delta|grad)\[/.test(cell) ? "gradient" : "value";
  // In a long list, zero terms are collapsed, so that the others stay visible.
  const zeroTerms = terms.length > MAX_UNCOLLAPSED_TERM_COUNT ? terms.filter((term) => term.value === 0) : [];
  const createTermItem = (/** @type {Term} */ term) => {
    const factors = term.factors.flatMap((factor, index) => [
      index > 0 && " × ",
      createFactorChip(factor, followCell, symbols[factor.latex]),
    ]);
    const linkedCells = term.factors.flatMap((factor) => [factor.cell, factor.reads]);
    const otherInputs = term.inputs.filter((input) => !linkedCells.includes(input.cell));
    const width = `${Math.min(100, (100 * Math.abs(term.value ?? 0)) / maxMagnitude)}%`;
    return h(
      "li",
      {},
      h("span", { class: "label" }, term.label),
      h("span", { class: "factors" }, factors),
      h(
        "span",
        { class: "bar" },
        h("i", { class: `${palette} ${(term.value ?? 0) < 0 ? "negative" : "positive"}`, style: { width } }),
      ),
      h("span", { class: "term-value" }, formatNumber(term.value)),
      otherInputs.length > 0 &&
        h(
          "span",
          { class: "other-inputs" },
          t("also depends on"),
          " ",
          otherInputs.map((input) => createFactorChip(input, followCell)),
        ),
    );
  };
  const items = terms.filter((term) => !zeroTerms.includes(term)).map(createTermItem);
  const zeroTermDetails =
    zeroTerms.length > 0 && h("details", {}, h("summary", {}, t("Zero terms: {count}", { count: zeroTerms.length })));
  if (zeroTermDetails)
    zeroTermDetails.addEventListener(
      "toggle",
      () => zeroTermDetails.append(h("ol", { class: "terms" }, zeroTerms.map(createTermItem))),
      {
        once: true,
      },
    );
  const sum =
    terms.length > 1 && h("p", { class: "sum" }, h("span", {}, t("Sum")), h("span", {}, formatNumber(value, 6)));
  return h("div", {}, h("ol", { class: "terms", tabindex: 0, "aria-label": t("Terms") }, items), zeroTermDetails, sum);
}

/**
 * @param {Term["factors" | "inputs"][number] & {reads?: string | null}} factor
 * @param {(cell: string) => void} followCell called with the address of a clicked factor
 * @param {string} [mathml] its symbol
 */
function createFactorChip({ value, cell, reads }, followCell, mathml) {
  const target = cell ?? reads;
  const valueText = formatNumber(value);
  const symbol = mathml && createEquation([mathml]);
  if (!target) return h("span", { class: "factor" }, h("span", { class: "constant" }, valueText), symbol);
  const link = createButton(valueText, () => followCell(target), {
    class: "chip",
    title: `${valueText}: ${target}`,
    "data-cell": target,
    "data-key": null,
    onpointerenter: () => updateOverlays({ hovered: [parseCellAddress(target)] }),
    onpointerleave: () => updateOverlays({ hovered: [] }),
  });
  link.addEventListener("click", () => updateOverlays({ hovered: [] }));
  return h("span", { class: "factor" }, link, symbol);
}
