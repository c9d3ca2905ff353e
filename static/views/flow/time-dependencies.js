// The "Time dependencies" panel: the heatmap of ‖δₜ,ₖ‖, and the row under the pointer as colored tokens and a curve.

import { drawCharts } from "../../components/charts/chart.js";
import { createTimeStepAxis } from "../../components/charts/delta-norms.js";
import { createLogChart } from "../../components/charts/log-chart.js";
import { formatToken } from "../../components/heatmaps/axis-labels.js";
import { getCellColors } from "../../components/heatmaps/color-scale.js";
import { hitTest } from "../../components/heatmaps/layout.js";
import { getCellRangeStyle } from "../../components/heatmaps/overlays.js";
import { formatMathSymbol } from "../../components/text.js";
import { h, replaceChildren } from "../../lib/dom.js";
import { t } from "../../lib/i18n.js";
import { formatNumber } from "../../lib/numbers.js";
import { fetchDeltaNorms } from "../../state/analysis-cache.js";
import {
  createDependencyHeatmaps,
  createDependencyScale,
  fetchTimeDependencies,
  getFirstRowLayout,
} from "./dependency-heatmaps.js";
import { createCard, createPicker, getFlowOptions, updateFlowOptions } from "./panel.js";

/** @type {import("./panel.js").PanelLoader} */
export async function loadTimeDependenciesPanel({ trace, sample, signal }) {
  const { steps: sequences, source } = await fetchDeltaNorms(trace.request, sample, signal);
  const names = sequences.map(({ tensor }) => tensor);
  const tensor = names.find((name) => name === getFlowOptions().tensor) ?? source ?? names[0];
  const matrix = await fetchTimeDependencies(trace.request, sequences[names.indexOf(tensor)], sample, signal);
  const symbol = `‖${formatMathSymbol(`∂L${matrix.lossSteps.length ? "_t" : ""}/∂${trace.getTensor(tensor).symbol}`)}‖`;
  return () => {
    const initialRow = matrix.lossSteps.findIndex((timeStep) => timeStep === getFlowOptions().row);
    const { elements, selectRow, outline } = createRowViewer(matrix, initialRow < 0 ? matrix.lastLossRow : initialRow);
    const onPointer = (/** @type {PointerEvent} */ { clientX, clientY }) => {
      const [{ left, top }, layout] = [container.getBoundingClientRect(), getFirstRowLayout()];
      const cell = layout && hitTest(layout, clientX - left, clientY - top);
      if (cell) selectRow(cell.row);
    };
    const attributes = { class: "dependency-heatmap", onpointermove: onPointer, onpointerdown: onPointer };
    const container = h("div", attributes, createDependencyHeatmaps([{ ...matrix, symbol }]), outline);
    const hint =
      matrix.rows.length > 1
        ? t("Each row is the loss at a time step t, and each column a time step k. Point at a row to plot it.")
        : t("There is one loss for the whole sequence, so there is one row.");
    const tensorPicker = createPicker(t("Tensor"), names, tensor, (name) => updateFlowOptions({ tensor: name }));
    return [
      createCard(t("Gradient of the loss at step t with respect to step k"), hint, [tensorPicker], container, elements),
    ];
  };
}

/**
 * Shows one row of `matrix` as colored tokens and as a curve. Its slider selects a row without a pointer.
 * @param {import("./dependency-heatmaps.js").TimeDependencies} matrix
 * @param {number} initialRow
 */
function createRowViewer(matrix, initialRow) {
  const { rows, lossSteps, tokens } = matrix;
  const [scale, xAxis] = [createDependencyScale([matrix]), createTimeStepAxis(tokens)];
  const [readout, tokenList, outline] = [h("b"), h("ol", { class: "token-list" }), h("i", { class: "row-outline" })];
  const attributes = { type: "range", min: 0, max: rows.length - 1, "aria-label": t("Time step of the loss") };
  const slider = h("input", { ...attributes, oninput: () => selectRow(slider.valueAsNumber) });
  let selectedRow = -1;

  /** @param {number} row */
  function renderRow(row) {
    selectedRow = row;
    const name = lossSteps.length ? t("The loss at step {step}", { step: lossSteps[row] + 1 }) : t("The loss");
    slider.value = String(row);
    slider.ariaValueText = name;
    replaceChildren(readout, name);
    replaceChildren(tokenList, Array.from(rows[row], createTokenItem));
    return createLogChart(t("Gradient norm of one loss by time step"), [{ name, y: rows[row] }], xAxis, "‖δ‖", {
      height: 210,
    });
  }

  /**
   * @param {number} norm
   * @param {number} timeStep
   */
  function createTokenItem(norm, timeStep) {
    // The underline has the cell's color. The background is paler, so that the token is legible on every color.
    const color = getCellColors(scale, norm).fill;
    const style = { background: `color-mix(in srgb, ${color} 45%, transparent)`, borderBottomColor: color };
    const text = tokens ? formatToken(tokens[timeStep]) : timeStep + 1;
    return h("li", { ...(norm === 0 ? { class: "zero-gradient" } : { style }), title: formatNumber(norm) }, text);
  }

  /** @param {number} row */
  function selectRow(row) {
    const block = getFirstRowLayout()?.blocks[0];
    const style = block && getCellRangeStyle(block, [row, 0], [row, block.grid.colCount - 1], 3);
    if (style) Object.assign(outline.style, style, { display: "block" });
    if (row === selectedRow) return;
    renderRow(row);
    drawCharts();
  }

  const control = h("div", { class: "row-picker" }, readout, rows.length > 1 && slider);
  return { elements: [control, tokenList, renderRow(initialRow)], selectRow, outline };
}
