// A row's captions and values as HTML. An edit moves few of them, so elements are reused and only their text changes.

import { h } from "../../lib/dom.js";
import { TICK_FONT_SIZE } from "./axis-labels.js";
import { COLOR_BAR_HEIGHT, layOutCaptions, createValueLabels } from "./captions.js";
import { hasCssGridLines } from "./layout.js";
import { getCellRangeStyle } from "./overlays.js";
import { getColorStops } from "./color-scale.js";

/** @type {WeakMap<Element, Map<string, HTMLElement>>} */
const elementsByRoot = new WeakMap();
/** @type {WeakMap<Element, string>} */
const markupByElement = new WeakMap();

/**
 * Updates the children of `root` to the labels, color bars and cell values of `rowLayout`.
 * @param {HTMLElement} root
 * @param {import("./layout.js").RowLayout} rowLayout
 */
export function renderLabels(root, rowLayout) {
  const { labels, bars } = layOutCaptions(rowLayout);
  const previousElements = elementsByRoot.get(root) ?? new Map();
  /** @type {Map<string, HTMLElement>} */
  const currentElements = new Map();
  const getOrCreateElement = (/** @type {unknown[]} */ keyParts, /** @type {() => HTMLElement} */ createElement) => {
    const key = keyParts.join();
    const element = currentElements.get(key) ?? previousElements.get(key) ?? root.appendChild(createElement());
    currentElements.set(key, element);
    return element;
  };
  for (const { x, y, fontSize = TICK_FONT_SIZE, anchor, isStrong, text } of labels) {
    const className = `${anchor ?? ""} ${isStrong ? "strong" : ""}`;
    const style = { left: `${x}px`, top: `${y}px`, fontSize: `${fontSize}px` };
    const element = getOrCreateElement([x, y, fontSize, className], () => h("span", { class: className, style }));
    if (markupByElement.get(element) !== text) element.innerHTML = text;
    markupByElement.set(element, text);
  }
  for (const { x, y, width, scale } of bars) {
    const background = `linear-gradient(to right, ${getColorStops(scale)})`;
    const style = { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${COLOR_BAR_HEIGHT}px`, background };
    getOrCreateElement([x, y, width, background], () => h("i", { style }));
  }
  for (const block of rowLayout.blocks.filter((candidate) => candidate.maxLabelLength || hasCssGridLines(candidate))) {
    const valueLabels = createValueLabels(block);
    const { children } = getOrCreateElement([block.xs, "by", block.ys, block.maxLabelLength], () =>
      createValueGrid(block, valueLabels),
    );
    valueLabels.forEach((label, index) => updateCellText(/** @type {HTMLElement} */ (children[index]), label));
  }
  for (const [key, element] of previousElements) if (!currentElements.has(key)) element.remove();
  elementsByRoot.set(root, currentElements);
}

/**
 * Creates a CSS grid over a heatmap. It is laid out and painted faster than individually positioned values.
 * @param {import("./layout.js").Block} block
 * @param {(import("./captions.js").Label | null)[]} valueLabels
 */
function createValueGrid(block, valueLabels) {
  const { grid, xs, ys } = block;
  const [widths, heights] = [xs, ys].map((edges) => edges.slice(1).map((edge, cell) => `${edge - edges[cell]}px`));
  const style = {
    ...getCellRangeStyle(block, [0, 0], [grid.rowCount - 1, grid.colCount - 1]),
    gridTemplate: valueLabels.length ? `${heights.join(" ")} / ${widths.join(" ")}` : "",
    backgroundSize: `${widths[0]} ${heights[0]}`,
    fontSize: `${valueLabels[0]?.fontSize ?? TICK_FONT_SIZE}px`,
    lineHeight: heights[0],
  };
  const cells = valueLabels.map(() => h("span", {}, ""));
  return h("div", { class: hasCssGridLines(block) ? "cells grid-lines" : "cells", style }, cells);
}

/**
 * @param {HTMLElement} cell
 * @param {import("./captions.js").Label | null} label
 */
function updateCellText(cell, label) {
  const [node, text] = [/** @type {Text} */ (cell.firstChild), label?.text ?? ""];
  if (node.data !== text) node.data = text;
  cell.style.color = label?.color ?? "";
}
