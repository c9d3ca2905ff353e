// Formats an explanation's terms as numeric expressions.

import { formatNumber } from "../lib/numbers.js";

/**
 * Formats `terms` as in "0.15 × 0.05 + (−0.2) × 0.1". Returns "" if the cell is not computed from others.
 * @param {ApiResponse<"explain">["terms"]} terms
 */
export function formatArithmetic(terms, digits = 4) {
  if (terms.length === 1 && !terms[0].factors.length) return "";
  const formatOperand = (/** @type {{value: number | null}} */ { value }) =>
    (value ?? 0) < 0 ? `(${formatNumber(value, digits)})` : formatNumber(value, digits);
  return terms.map((term) => (term.factors.length ? term.factors : [term]).map(formatOperand).join(" × ")).join(" + ");
}

/**
 * Formats an explanation as LaTeX: its formula, then the numeric expression and the result.
 * @param {ApiResponse<"explain">} explanation
 */
export function formatLatex({ formula, terms, value }) {
  const numericText = [formatArithmetic(terms, 6), formatNumber(value, 6)].filter(Boolean).join(" = ");
  const latexNumbers = numericText.replaceAll("−", "-").replace(/e(-?\d+)/g, " \\cdot 10^{$1}");
  return `${formula} = ${latexNumbers.replaceAll("×", "\\times").replaceAll("∞", "\\infty")}`;
}
