// Mouse, touch and keyboard interaction with heatmap cells.

import { getById, replaceChildren, h } from "../../lib/dom.js";
import { formatExact } from "../../lib/numbers.js";
import { isEditable } from "../../state/custom-data.js";
import { selectCell } from "../../state/selection.js";
import { session } from "../../state/session.js";
import { publish, state } from "../../state/store.js";
import { formatCellAddress, unravelIndex, parseCellAddress } from "../../api/trace.js";
import { t } from "../../lib/i18n.js";
import { applyTypedValue } from "../cell-input.js";
import { describeCell } from "./axis-labels.js";
import { isPadding } from "./cell-grid.js";
import { CAPTION_HEIGHT, hitTest } from "./layout.js";
import {
  getCellRangeStyle,
  hasCell,
  isHiddenByQuiz,
  isValueVisible,
  updateOverlays,
  overlayState,
} from "./overlays.js";
import { CLIP_MARKER, isClipped } from "./color-scale.js";
import { openZoomDialog } from "./zoom.js";

/**
 * @typedef {{element: HTMLElement, layout: import("./layout.js").RowLayout}} HeatmapRow
 * @typedef {{block: import("./layout.js").Block, row: number, col: number}} CellPosition
 */

/** A click on a cell smaller than this, in pixels, opens the zoom dialog. */
const MIN_TARGET_SIZE = 5;
/** @type {Record<string, [number, number]>} */
const ARROW_KEY_OFFSETS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

/**
 * Adds the listeners for hovering, selecting, zooming and editing to `heatmapRow`.
 * @param {HeatmapRow} heatmapRow
 */
export function addRowListeners(heatmapRow) {
  const { element } = heatmapRow;
  const getLocalPoint = (/** @type {MouseEvent} */ event) => {
    const { left, top } = element.getBoundingClientRect();
    return /** @type {const} */ ([event.clientX - left, event.clientY - top]);
  };
  element.addEventListener("pointermove", (event) => {
    const position = hitTest(heatmapRow.layout, ...getLocalPoint(event));
    element.style.cursor = position?.block.panel.address
      ? "pointer"
      : findCaptionAt(heatmapRow, ...getLocalPoint(event))
        ? "zoom-in"
        : "";
    updateTooltip(event.pointerType === "touch" ? null : position, event.clientX, event.clientY);
  });
  element.addEventListener("pointerleave", () => updateTooltip(null, 0, 0));
  element.addEventListener("click", (event) => {
    if (event.target instanceof HTMLInputElement) return;
    const position = hitTest(heatmapRow.layout, ...getLocalPoint(event));
    const caption = findCaptionAt(heatmapRow, ...getLocalPoint(event));
    if (caption) openZoomDialog(caption.panel);
    else if (position) selectCellAt(position);
    if (position && isBelowTargetSize(position)) openZoomDialog(position.block.panel, [position.row, position.col]);
  });
  element.addEventListener("dblclick", (event) =>
    editCellInline(heatmapRow, hitTest(heatmapRow.layout, ...getLocalPoint(event))),
  );
  element.addEventListener("keydown", (event) => event.target === element && handleKeyDown(heatmapRow, event));
}

/**
 * @param {HeatmapRow} heatmapRow
 * @param {number} x
 * @param {number} y
 */
function findCaptionAt({ layout }, x, y) {
  return layout.blocks.find(
    ({ left, columnWidth, ys }) => x >= left && x < left + columnWidth && y < ys[0] && y >= ys[0] - CAPTION_HEIGHT,
  );
}

/** @param {CellPosition} position */
function isBelowTargetSize({ block: { xs, ys } }) {
  return Math.min(xs[1] - xs[0], ys[1] - ys[0]) < MIN_TARGET_SIZE;
}

/** @param {CellPosition} position */
function getCellAt({ block: { panel, grid }, row, col }) {
  return { address: panel.address ?? "", index: unravelIndex(grid.getOffset(row, col), panel.shape) };
}

/** @param {CellPosition} position */
function selectCellAt(position) {
  const cell = getCellAt(position);
  if (!cell.address) return;
  if (isHiddenByQuiz(cell)) {
    overlayState.quiz?.revealed.add(formatCellAddress(cell));
    updateOverlays({});
  }
  selectCell(formatCellAddress(cell));
}

/**
 * @param {CellPosition | null} position
 * @param {number} x
 * @param {number} y
 */
function updateTooltip(position, x, y) {
  const tooltip = getById("tooltip");
  const cell = position && getCellAt(position);
  tooltip.hidden = !position || !cell || (cell.address !== "" && !isValueVisible(cell, position.col));
  publish("hover", !tooltip.hidden && cell?.address ? cell : null);
  if (!position || !cell) return;
  const { panel, grid } = position.block;
  const isPadded = isPadding(panel, grid, position.row, position.col);
  const value = panel.data[grid.getOffset(position.row, position.col)];
  const notes = [
    describeCell(panel, grid, position.row, position.col),
    panel.title,
    !isPadded && isClipped(panel.scale, value) && `${CLIP_MARKER} ${t("off scale")}`,
  ];
  replaceChildren(
    tooltip,
    h("b", {}, isPadded ? t("padding") : formatExact(value)),
    h("code", {}, formatCellAddress(cell)),
    notes.filter(Boolean).map((note) => h("span", {}, note)),
  );
  tooltip.style.left = `${Math.min(x + 14, innerWidth - tooltip.offsetWidth - 6)}px`;
  tooltip.style.top = `${y + 16 + tooltip.offsetHeight > innerHeight ? y - tooltip.offsetHeight - 10 : y + 16}px`;
}

/**
 * The arrow keys move the selection, Enter edits the selected value, and Z opens the zoom dialog.
 * @param {HeatmapRow} heatmapRow
 * @param {KeyboardEvent} event
 */
function handleKeyDown(heatmapRow, event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const cell = parseCellAddress(state.view.cell ?? "");
  const block = heatmapRow.layout.blocks.find((candidate) => hasCell(candidate, cell));
  const [row, col] = block?.grid.getPosition(cell.index) ?? [0, 0];
  const position = { block: block ?? heatmapRow.layout.blocks[0], row, col };
  if (event.key in ARROW_KEY_OFFSETS && !overlayState.progress)
    selectCellAt(block ? findNeighbor(heatmapRow, position, ARROW_KEY_OFFSETS[event.key]) : position);
  else if (event.key === "Enter") editCellInline(heatmapRow, position);
  else if (event.key.toLowerCase() === "z") openZoomDialog(position.block.panel, [row, col]);
  else return;
  event.preventDefault();
}

/**
 * Returns the next cell in the direction `offset`, skipping gaps and continuing into the adjacent heatmap.
 * @param {HeatmapRow} heatmapRow
 * @param {CellPosition} origin
 * @param {[number, number]} offset
 * @returns {CellPosition}
 */
function findNeighbor({ layout }, origin, [rowOffset, colOffset]) {
  const { block } = origin;
  for (const distance of [1, 2]) {
    const [row, col] = [origin.row + rowOffset * distance, origin.col + colOffset * distance];
    const isInside = row >= 0 && col >= 0 && row < block.grid.rowCount && col < block.grid.colCount;
    if (isInside && block.grid.getOffset(row, col) >= 0) return { block, row, col };
  }
  const alignedBlocks = layout.blocks.filter(
    (other) => other.panel.address && (rowOffset ? other.left === block.left : other.ys[0] === block.ys[0]),
  );
  const next = alignedBlocks[alignedBlocks.indexOf(block) + rowOffset + colOffset];
  if (!next) return origin;
  const [lastRow, lastCol] = [next.grid.rowCount - 1, next.grid.colCount - 1];
  const row = rowOffset ? (rowOffset > 0 ? 0 : lastRow) : Math.min(origin.row, lastRow);
  const col = colOffset ? (colOffset > 0 ? 0 : lastCol) : origin.col;
  return next.grid.getOffset(row, col) >= 0 ? { block: next, row, col } : { block: next, row: 0, col: 0 };
}

/**
 * @param {HeatmapRow} heatmapRow
 * @param {CellPosition | null} position
 */
function editCellInline(heatmapRow, position) {
  const { trace } = session;
  const cell = position && getCellAt(position);
  if (!position || !trace || !cell?.address || !isEditable(trace, cell)) return;
  const style = { ...getCellRangeStyle(position.block, [position.row, position.col], undefined, 22), minWidth: "72px" };
  const input = h("input", {
    class: "cell-input",
    style,
    value: trace.getValue(cell),
    "aria-label": formatCellAddress(cell),
  });
  const initialText = input.value;
  // The input is read-only from the time that Enter submits its text, so that the text is applied only once.
  input.addEventListener("blur", () => {
    if (!input.readOnly && input.value !== initialText) applyTypedValue(input, cell);
    input.remove();
  });
  input.addEventListener("keydown", async (event) => {
    if (input.readOnly || !["Enter", "Escape"].includes(event.key)) return;
    input.readOnly = true;
    if (event.key === "Enter" && input.value !== initialText && !(await applyTypedValue(input, cell)))
      input.readOnly = false;
    else if (input.isConnected) heatmapRow.element.focus({ preventScroll: true });
  });
  heatmapRow.element.append(input);
  input.focus();
  input.select();
}
