// The inspector: the explanation of the selected cell.

import { callApi, createLatestTaskRunner } from "../../api/transport.js";
import { createButton, getById, createEquation, replaceChildren, h } from "../../lib/dom.js";
import { showNotification } from "../../state/notifications.js";
import { formatNumber } from "../../lib/numbers.js";
import { isEditable } from "../../state/custom-data.js";
import { fetchAnalysis } from "../../state/prefetch.js";
import { scrollExtentsIntoView } from "../../components/scroll.js";
import { selectCell } from "../../state/selection.js";
import { session } from "../../state/session.js";
import { updateView, subscribe, state } from "../../state/store.js";
import { parseCellAddress } from "../../api/trace.js";
import { t } from "../../lib/i18n.js";
import { updateOverlays, overlayState } from "../../components/heatmaps/overlays.js";
import { applyTypedValue } from "../../components/cell-input.js";
import { formatLatex } from "../../components/arithmetic.js";
import { createTermList } from "./terms.js";

/**
 * @typedef {import("../../api/trace.js").Trace} Trace
 * @typedef {ApiResponse<"explain">} Explanation
 */

const MAX_TRAIL_LENGTH = 40;

const runLatest = createLatestTaskRunner();

/** @type {{trace: Trace | null, cell?: string}} The trace and cell that are displayed or loading. */
let displayed = { trace: null };

/** Whether the next explanation is scrolled into view. A lesson's initial cell is not, so its text stays visible. */
let isRevealPending = false;

/**
 * Mounts the inspector in `root`. It follows `view.cell` and the current trace.
 * @param {HTMLElement} root
 */
export function mountInspector(root) {
  root.parentElement?.setAttribute("aria-label", t("Lesson and explanation"));
  subscribe("trace", () => updateInspector(root));
  subscribe("reveal", ({ cell }) => setExpanded(Boolean(cell)));
  subscribe("view", (changes) => {
    if ("cell" in changes) setExpanded(Boolean(changes.cell));
    updateInspector(root);
  });
}

/**
 * Expands the bottom sheet of a narrow screen, or collapses it to its header.
 * @param {boolean} isExpanded
 */
function setExpanded(isExpanded) {
  const root = getById("inspector");
  isRevealPending = isExpanded;
  root.classList.toggle("expanded", isExpanded);
  root.querySelector(".collapse-toggle")?.setAttribute("aria-expanded", String(isExpanded));
}

/**
 * Creates the button that collapses the bottom sheet, or expands it and scrolls to `cell`.
 * @param {HTMLElement} root
 * @param {string} cell
 */
function createCollapseToggle(root, cell) {
  const isExpanded = () => root.classList.contains("expanded");
  return createButton(
    "▾",
    () => (isExpanded() ? setExpanded(false) : selectCell(cell, { reveal: true, keepTrail: true })),
    {
      class: "quiet icon collapse-toggle",
      title: t("Show or hide the explanation"),
      "aria-expanded": String(isExpanded()),
    },
  );
}

/**
 * Scrolls the side column, or the bottom sheet, to the selected value and its formula.
 * @param {HTMLElement} root
 */
function revealExplanation(root) {
  isRevealPending = false;
  const scroller = getComputedStyle(root).position === "fixed" ? root : getById("side");
  const parts = [root, root.querySelector(".formula"), root.querySelector(".selected-value")];
  scrollExtentsIntoView(
    scroller,
    parts.filter((part) => part !== scroller).map((part) => part?.getBoundingClientRect()),
  );
}

/** @param {HTMLElement} root */
function updateInspector(root) {
  const { trace } = session;
  root.hidden = state.view.name !== "step";
  // While hidden it is cleared, so it sends no request, and shows no stale value when it reappears.
  const cell = root.hidden ? undefined : state.view.cell;
  if (!trace || (displayed.trace === trace && displayed.cell === cell)) return;
  displayed = { trace, cell };
  root.ariaBusy = "true";
  const showError = (/** @type {Error} */ error) => {
    replaceChildren(root, createHeader(createCloseButton()), h("p", { class: "error" }, error.message));
    root.ariaBusy = "false";
  };
  runLatest(async (signal) => {
    if (typeof cell === "string" && trace.hasCell(parseCellAddress(cell))) {
      renderExplanation(root, trace, await fetchAnalysis("explain", trace.request, { cell }, signal));
    } else {
      delete root.dataset.cell;
      replaceChildren(
        root,
        createHeader(),
        h("p", { class: "muted" }, t("Click any cell of a heatmap to see how it was computed.")),
      );
      highlightOperands([]);
      root.ariaBusy = "false";
    }
  }, showError);
}

/**
 * Outlines `operands`. Most edits leave them unchanged, and then the diagrams are not rendered a second time.
 * @param {import("../../api/trace.js").Cell[]} operands
 */
function highlightOperands(operands) {
  if (JSON.stringify(operands) !== JSON.stringify(overlayState.operands)) updateOverlays({ operands });
}

function createCloseButton() {
  return createButton("×", () => updateView({ cell: undefined, trail: undefined }), {
    class: "quiet icon",
    title: t("Close"),
  });
}

/** @param {...import("../../lib/dom.js").Child} actions */
function createHeader(...actions) {
  return h("header", {}, h("h2", { class: "eyebrow" }, t("Selected value")), ...actions);
}

/**
 * @param {HTMLElement} root
 * @param {Trace} trace
 * @param {Explanation} explanation
 */
function renderExplanation(root, trace, explanation) {
  const followCell = (/** @type {string} */ cell) => followLink(root, trace, cell);
  const copyLatex = () =>
    (navigator.clipboard?.writeText(formatLatex(explanation)) ?? Promise.reject()).then(
      () => showNotification(t("Copied as LaTeX.")),
      () => showNotification(formatLatex(explanation)), // there is no clipboard without HTTPS
    );
  const hadFocus = root.contains(document.activeElement);
  replaceChildren(
    root,
    createHeader(
      h("b", { class: "collapsed-value" }, formatNumber(trace.getValue(parseCellAddress(explanation.cell)), 6)),
      createButton(t("Copy as LaTeX"), copyLatex, { class: "link" }),
      createCollapseToggle(root, explanation.cell),
      createCloseButton(),
    ),
    createBreadcrumbs(),
    h(
      "div",
      { "aria-live": "polite", tabindex: -1, "data-key": "selected-value" },
      createValueDisplay(trace, explanation),
      h("p", { class: "description" }, explanation.description),
    ),
    h("code", { class: "muted" }, explanation.cell),
    explanation.copies?.[0] &&
      h("p", { class: "hint" }, t("Passed unchanged to {cell}.", { cell: explanation.copies[0] })),
    explanation.mathml.length > 1 && h("div", { class: "formula" }, createEquation(explanation.mathml)),
    createTermList(explanation, followCell),
    explanation.estimate && createFiniteDifferenceNote(explanation.estimate),
  );
  if (hadFocus && !root.contains(document.activeElement)) root.querySelector("div")?.focus({ preventScroll: true });
  root.dataset.cell = explanation.cell;
  if (isRevealPending) revealExplanation(root);
  root.ariaBusy = "false";
  const operands = explanation.terms.flatMap((term) =>
    [...term.factors, ...term.inputs].flatMap(({ cell }) => cell ?? []),
  );
  highlightOperands([...new Set(operands)].map(parseCellAddress));
}

/**
 * Selects the operand `cell`, or its origin if it is only a copy, and extends `view.trail`.
 * @param {HTMLElement} root
 * @param {Trace} trace
 * @param {string} cell
 */
function followLink(root, trace, cell) {
  const loadLinkedCell = async (/** @type {AbortSignal} */ signal) => {
    const explanation = await callApi("explain", { body: { step: trace.request, cell, skip_copies: true }, signal });
    displayed = { trace, cell: explanation.cell };
    updateView({
      trail: [...getTrailCells(), String(state.view.cell)].slice(-MAX_TRAIL_LENGTH),
      cell: explanation.cell,
    });
    selectCell(explanation.cell, { reveal: true, keepTrail: true });
    renderExplanation(root, trace, explanation);
  };
  runLatest(loadLinkedCell, (error) => showNotification(error.message));
}

/** @returns {string[]} */
function getTrailCells() {
  return Array.isArray(state.view.trail) ? state.view.trail.map(String) : [];
}

function createBreadcrumbs() {
  const cells = getTrailCells();
  const createBackHandler = (/** @type {number} */ index) => () => {
    updateView({ trail: cells.slice(0, index) });
    selectCell(cells[index], { reveal: true, keepTrail: true });
  };
  const items = cells.map((cell, index) =>
    h("li", {}, createButton(cell, createBackHandler(index), { class: "link" })),
  );
  return (
    cells.length > 0 && h("nav", { "aria-label": t("Navigation history") }, h("ol", { class: "breadcrumbs" }, items))
  );
}

/**
 * Creates the element that shows the cell's value: an input if the cell is editable.
 * @param {Trace} trace
 * @param {Explanation} explanation
 */
function createValueDisplay(trace, explanation) {
  const cell = parseCellAddress(explanation.cell);
  if (!isEditable(trace, cell)) return h("p", { class: "selected-value" }, formatNumber(trace.getValue(cell), 6));
  const input = h("input", {
    class: "selected-value",
    value: Number(trace.getValue(cell).toPrecision(8)),
    "aria-label": t("Type a new value"),
    "data-key": "value",
  });
  input.addEventListener("change", () => applyTypedValue(input, cell));
  return input;
}

/** @param {NonNullable<Explanation["estimate"]>} estimate */
function createFiniteDifferenceNote({ slope, nudge, verdict, reason }) {
  const message =
    verdict === "too_small"
      ? t("Finite difference: too small to measure, since the change in the loss is below its rounding error.")
      : t("Finite difference: {derivative} (ε = {epsilon}).", {
          epsilon: formatNumber(nudge, 2),
          derivative: formatNumber(slope, 6),
        });
  return h(
    "p",
    { class: `finite-difference ${verdict}` },
    verdict === "agrees" && "✓ ",
    message,
    reason && ` ${reason}`,
  );
}
