// The "One step" view: the toolbar and player, the overview, a card for each layer, and the loss.

import { h } from "../../lib/dom.js";
import { getTopAlignedExtent, keepVisible } from "../../components/scroll.js";
import { getCurrentSample, session } from "../../state/session.js";
import { updateView, subscribe, state } from "../../state/store.js";
import { isDarkTheme } from "../../components/theme.js";
import { parseCellAddress } from "../../api/trace.js";
import { renderVisibleRows, getArrayExtents, heatmapGrids } from "../../components/heatmaps/heatmap-grid.js";
import { CardList } from "./cards.js";
import { mountFindings } from "../../components/findings/findings.js";
import { mountOverview } from "./overview.js";
import { mountToolbar } from "./toolbar.js";

/** @type {{cell?: string, layer?: string} | null} The scroll target for when the pending request has rendered. */
let scrollTarget = null;
let scrollToTarget = () => {};

subscribe("reveal", (target) => {
  scrollTarget = target;
  scrollToTarget();
});

/**
 * Mounts the view in `root`, and returns its render function.
 * @param {HTMLElement} root
 * @returns {(trace: import("../../api/trace.js").Trace) => void}
 */
export function mount(root) {
  const [toolbar, overview, list] = [
    h("div", { class: "toolbar" }),
    h("section", { class: "card overview" }),
    h("div", { class: "cards" }),
  ];
  const findings = h("div");
  root.append(toolbar, findings, overview, list);
  const renderFindings = mountFindings(findings);
  const [renderToolbar, renderOverview, cards] = [mountToolbar(toolbar), mountOverview(overview), new CardList(list)];
  /** @type {unknown[]} */
  let renderedInputs = [];
  keepSelectionVisible(root);

  scrollToTarget = () => {
    const { trace } = session;
    if (!scrollTarget || root.hidden || renderedInputs[0] !== trace || trace?.request !== state.step) return;
    const [card, cell] = [cards.findElement(scrollTarget.layer), parseCellAddress(scrollTarget.cell ?? "")];
    scrollTarget = null;
    const hasCell = trace.hasCell(cell);
    if (hasCell && state.view.sample === undefined && trace.getTensorByAddress(cell.address).axes[0] === "batch")
      updateView({ sample: cell.index[0] });
    if (card || hasCell)
      keepVisible(() => [getTopAlignedExtent(card), ...(hasCell ? getArrayExtents(cell.address, cell.index) : [])]);
    else root.closest("main")?.scrollTo(0, 0);
    renderVisibleRows(heatmapGrids);
  };

  return (trace) => {
    renderToolbar(trace);
    renderFindings(trace);
    renderOverview(trace);
    const showsUpdated = Boolean(
      state.view.updated || state.view.moment !== undefined || state.view.cell?.includes(".updated["),
    );
    const inputs = [trace, getCurrentSample(), state.view.scale, showsUpdated, isDarkTheme()];
    if (inputs.some((input, index) => input !== renderedInputs[index]))
      cards.render(trace, { sample: getCurrentSample(), scaleMode: state.view.scale, showsUpdated });
    renderedInputs = inputs;
    scrollToTarget();
  };
}

/**
 * After a click or key press in `root` selects a cell, keeps its outline in that heatmap or diagram visible.
 * @param {HTMLElement} root
 */
function keepSelectionVisible(root) {
  /** @type {{cell?: string, figure?: Element | null}} */
  let previous = {};
  const recordSelection = (/** @type {Event} */ { target }) => {
    previous = {
      cell: state.view.cell,
      figure: /** @type {Element} */ (target).closest(".heatmap-row, .overview, .figure-body"),
    };
  };
  const revealSelection = () => {
    const { cell, figure } = previous;
    if (!figure || !state.view.cell || cell === state.view.cell) return;
    keepVisible(() => [...figure.querySelectorAll(".selected")].flatMap((outline) => [...outline.getClientRects()]));
  };
  for (const type of ["click", "keydown"]) {
    root.addEventListener(type, recordSelection, { capture: true });
    root.addEventListener(type, revealSelection);
  }
}
