// Escaping, formatting and measuring text for Plotly, which parses its labels as HTML.

import { FONT_FAMILY } from "./theme.js";

const ITALIC_A = 0x1d44e;
const ITALIC_CAPITAL_A = 0x1d434;
/** @type {Record<string, string>} */
const ITALIC_EXCEPTIONS = { h: "ℎ", "∂": "𝜕", δ: "𝛿", γ: "𝛾", β: "𝛽" };

const MAX_CACHED_WIDTH_COUNT = 20_000;
const measuringContext = /** @type {OffscreenCanvasRenderingContext2D} */ (new OffscreenCanvas(1, 1).getContext("2d"));
/** @type {Map<string, number>} */
const widthCache = new Map();
document.fonts.addEventListener("loadingdone", () => widthCache.clear());

/**
 * Escapes user text for Plotly, including its template (%) and MathJax ($) delimiters.
 * @param {string} text
 */
export function escapeHtml(text) {
  return text.replace(/[&<>%$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/**
 * Replaces the letters of `symbol` with Unicode mathematical italics.
 * @param {string} symbol
 */
export function toMathItalic(symbol) {
  return symbol.replace(/[A-Za-z∂δγβ](?!\u0302)/g, (letter) => {
    const codePointOffset = letter < "a" ? ITALIC_CAPITAL_A - 65 : ITALIC_A - 97;
    return ITALIC_EXCEPTIONS[letter] ?? String.fromCodePoint(codePointOffset + letter.charCodeAt(0));
  });
}

/**
 * Formats a symbol the result of `formatMathSymbol`
 * @param {string} symbol
 */
export function formatMathSymbol(symbol) {
  const markup = toMathItalic(symbol).replace(/_([^\s/]+)/gu, "<sub>$1</sub>");
  return `<span style="font-family:'Latin Modern Math',math,serif;font-size:15px">${markup}</span>`;
}

/**
 * Returns the width of plain text in the page's font, in pixels.
 * @param {string} text
 * @param {number} fontSize
 */
export function measureTextWidth(text, fontSize) {
  const key = `${fontSize} ${text}`;
  let width = widthCache.get(key);
  if (width === undefined) {
    if (widthCache.size >= MAX_CACHED_WIDTH_COUNT) widthCache.clear();
    measuringContext.font = `${fontSize}px ${FONT_FAMILY}`;
    widthCache.set(key, (width = measuringContext.measureText(text).width));
  }
  return width;
}

/**
 * Estimates a symbol's width in pixels. It is not measured, since its font may not have loaded yet.
 * @param {string} symbol the result of `formatMathSymbol`
 */
export function estimateSymbolWidth(symbol) {
  const characters = [...symbol.replace(/<[^>]*>/g, "")];
  return 15 * characters.reduce((width, character) => width + (/[\u2e80-\uffef]/.test(character) ? 1 : 0.56), 0);
}

/**
 * Splits plain text into lines of at most `maxWidth` pixels: after a space, `_` or `-` if possible, else inside a word.
 * @param {string} text
 * @param {number} maxWidth
 * @param {number} fontSize
 */
export function wrapText(text, maxWidth, fontSize) {
  const isWithinWidth = (/** @type {string} */ line) => measureTextWidth(line.trimEnd(), fontSize) <= maxWidth;
  if (isWithinWidth(text)) return [text];
  const lines = [];
  let line = "";
  for (const segment of text.split(/(?<=[\s_-])/).flatMap((word) => (isWithinWidth(word) ? [word] : [...word]))) {
    if (line && !isWithinWidth(line + segment)) {
      lines.push(line);
      line = "";
    }
    line += segment;
  }
  return [...lines, line].map((wrappedLine) => wrappedLine.trimEnd());
}

/**
 * Truncates `text` with an ellipsis to at most `maxWidth` pixels.
 * @param {string} text
 * @param {number} maxWidth
 * @param {number} fontSize
 */
export function truncateText(text, maxWidth, fontSize) {
  const characters = [...text];
  if (measureTextWidth(text, fontSize) <= maxWidth) return text;
  while (characters.length > 1 && measureTextWidth(`${characters.join("")}…`, fontSize) > maxWidth) characters.pop();
  return `${characters.join("")}…`;
}
