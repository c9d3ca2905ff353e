// A grid of heatmaps. Each row is one Plotly figure, rendered when it scrolls into view.

import { replaceChildren, h } from "../../lib/dom.js";
import { renderPlot } from "../../lib/plotly.js";
import { subscribe } from "../../state/store.js";
import { createFigure } from "./figure.js";
import { CAPTION_HEIGHT, layOutGroups } from "./layout.js";
import { renderLabels } from "./label-layer.js";
import { hasCell, createOverlays } from "./overlays.js";
import { addRowListeners } from "./interaction.js";

/**
 * @typedef {import("./layout.js").RowLayout} RowLayout
 * @typedef {import("./layout.js").PanelGroup} PanelGroup
 */

const PRERENDER_MARGIN = "300px 0px";

/** @type {Set<HeatmapGrid>} Every grid that has not been disposed. */
export const heatmapGrids = new Set();
/** @type {WeakMap<Element, HeatmapRow>} */
const rowByElement = new WeakMap();

const intersectionObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) if (isIntersecting) rowByElement.get(target)?.scheduleRender();
  },
  // `scrollMargin` applies the margin to the scrolling middle column too.
  /** @type {IntersectionObserverInit} */ ({ rootMargin: PRERENDER_MARGIN, scrollMargin: PRERENDER_MARGIN }),
);

const resizeObserver = new ResizeObserver((entries) => {
  const resizedElements = new Set(entries.map((entry) => entry.target));
  requestAnimationFrame(() => {
    for (const heatmapGrid of heatmapGrids) if (resizedElements.has(heatmapGrid.element)) heatmapGrid.handleResize();
  });
});

subscribe("overlays", renderAllOverlays);
subscribe("view", renderAllOverlays);

function renderAllOverlays() {
  for (const heatmapGrid of heatmapGrids) for (const heatmapRow of heatmapGrid.rows) heatmapRow.renderOverlays();
}

/** One row of a HeatmapGrid: a Plotly figure under a label layer and an overlay layer. */
export class HeatmapRow {
  isStale = true;
  #timer = 0;

  /** @param {RowLayout} rowLayout */
  constructor(rowLayout) {
    this.layout = rowLayout;
    this.plotElement = h("div", { class: "plot", "aria-hidden": "true" });
    this.labelLayer = h("div", { class: "label-layer", "aria-hidden": "true" });
    this.overlayLayer = h("div", { class: "overlay-layer" });
    this.element = h(
      "div",
      { class: "heatmap-row", tabindex: 0, role: "application" },
      this.plotElement,
      this.labelLayer,
      this.overlayLayer,
    );
    rowByElement.set(this.element, this);
    addRowListeners(this);
  }

  /**
   * @param {RowLayout} rowLayout
   * @param {string} label
   */
  setLayout(rowLayout, label) {
    this.layout = rowLayout;
    this.isStale = true;
    this.element.style.height = `${rowLayout.height}px`;
    this.element.setAttribute("aria-label", label);
    intersectionObserver.unobserve(this.element); // observing again triggers a new callback
    intersectionObserver.observe(this.element);
  }

  get isOnScreen() {
    const { top, bottom, width } = this.element.getBoundingClientRect();
    return width > 0 && bottom > 0 && top < innerHeight;
  }

  /** Delays a row that is only near the viewport, so that the visible rows render first. */
  scheduleRender() {
    clearTimeout(this.#timer);
    if (this.isStale) this.#timer = setTimeout(() => this.render(), this.isOnScreen ? 0 : 150);
  }

  render() {
    clearTimeout(this.#timer);
    if (!this.isStale) return;
    this.isStale = false;
    renderPlot(this.plotElement, createFigure([this.layout], false), { staticPlot: true });
    renderLabels(this.labelLayer, this.layout);
    this.element.classList.remove("stale");
    this.renderOverlays();
  }

  renderOverlays() {
    if (!this.isStale) replaceChildren(this.overlayLayer, this.layout.blocks.flatMap(createOverlays));
  }

  dispose() {
    clearTimeout(this.#timer);
    intersectionObserver.unobserve(this.element);
    Plotly.purge(this.plotElement);
    this.element.remove();
  }
}

export class HeatmapGrid {
  /** @type {HeatmapRow[]} */
  rows = [];
  element = h("div", { class: "heatmap-grid" });
  title = "";
  #width = 0;
  /** @type {(width: number) => PanelGroup[]} */
  #createGroups = () => [];

  constructor() {
    heatmapGrids.add(this);
    resizeObserver.observe(this.element);
  }

  /**
   * Lays out `groups`, and renders the rows that are in the viewport. Attach `element` to the page first.
   * @param {string} title the name for screen readers and in exports
   * @param {PanelGroup[] | ((width: number) => PanelGroup[])} groups
   */
  render(title, groups) {
    this.updateLayout(title, groups, this.element.clientWidth);
    renderVisibleRows([this]);
  }

  /**
   * The layout phase of `render`. To batch several grids, call this on each, and then `renderVisibleRows`.
   * @param {string} title
   * @param {PanelGroup[] | ((width: number) => PanelGroup[])} groups
   * @param {number} width
   */
  updateLayout(title, groups, width) {
    this.title = title;
    this.#createGroups = typeof groups === "function" ? groups : () => groups;
    this.#width = width;
    if (!width) return;
    const rowLayouts = layOutGroups(this.#createGroups(width), width);
    for (const heatmapRow of this.rows.splice(rowLayouts.length)) heatmapRow.dispose();
    rowLayouts.forEach((rowLayout, rowIndex) => {
      if (!this.rows[rowIndex]) this.element.append((this.rows[rowIndex] = new HeatmapRow(rowLayout)).element);
      this.rows[rowIndex].setLayout(rowLayout, `${title}: ${rowLayout.bands.map((band) => band.name).join(", ")}`);
    });
  }

  handleResize() {
    const width = this.element.clientWidth;
    if (width && width !== this.#width) this.render(this.title, this.#createGroups);
  }

  /** Creates one Plotly figure of all rows, with their text. */
  createExportFigure() {
    return createFigure(
      this.rows.map((heatmapRow) => heatmapRow.layout),
      true,
    );
  }

  dispose() {
    for (const heatmapRow of this.rows) heatmapRow.dispose();
    resizeObserver.unobserve(this.element);
    heatmapGrids.delete(this);
    this.element.remove();
  }
}

/**
 * Renders the stale rows of `grids` that are in the viewport, and hides the other stale rows.
 * @param {Iterable<HeatmapGrid>} grids
 */
export function renderVisibleRows(grids) {
  const staleRows = [...grids].flatMap((heatmapGrid) => heatmapGrid.rows).filter((heatmapRow) => heatmapRow.isStale);
  for (const heatmapRow of staleRows.filter((candidate) => candidate.isOnScreen)) heatmapRow.render();
  // Stale values must not scroll into view.
  for (const heatmapRow of staleRows) heatmapRow.element.classList.toggle("stale", heatmapRow.isStale);
}

/**
 * Returns the displayed block, and its row, of the array at `address` (that contains `index`, if given), or null.
 * @param {string} address
 * @param {number[]} [index]
 */
export function findBlock(address, index) {
  for (const heatmapRow of [...heatmapGrids].flatMap((heatmapGrid) => heatmapGrid.rows)) {
    const block = heatmapRow.layout.blocks.find((candidate) =>
      index ? hasCell(candidate, { address, index }) : candidate.panel.address === address,
    );
    if (block && heatmapRow.element.offsetParent) return { heatmapRow, block };
  }
  return null;
}

/**
 * Returns the viewport extents of an array with its caption, and of its cell at `index`, for `keepVisible`.
 * If that cell is not drawn, only the array's extent is returned.
 * @param {string} address
 * @param {number[]} [index]
 * @returns {import("../scroll.js").Extent[]}
 */
export function getArrayExtents(address, index) {
  const match = findBlock(address, index);
  if (!match) return index ? getArrayExtents(address) : [];
  const { grid, ys } = match.block;
  const { top } = match.heatmapRow.element.getBoundingClientRect();
  const getExtent = (/** @type {number} */ firstRow, /** @type {number} */ endRow, padding = 0) => ({
    top: top + ys[firstRow] - padding,
    bottom: top + ys[endRow],
  });
  const row = index && grid.getPosition(index)[0];
  return [
    getExtent(0, grid.rowCount, CAPTION_HEIGHT),
    row === undefined ? getExtent(0, grid.rowCount) : getExtent(row, row + 1),
  ];
}
