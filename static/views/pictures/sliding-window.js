// A kernel over an array. This one figure explains an output, the input's δ or the kernel gradient.

import { createButton, replaceChildren, h } from "../../lib/dom.js";
import { formatNumber } from "../../lib/numbers.js";
import { selectCell } from "../../state/selection.js";
import { getCurrentSample } from "../../state/session.js";
import { formatCellAddress, decodeArray, unravelIndex } from "../../api/trace.js";
import { t } from "../../lib/i18n.js";
import { createPanel, getSampleValues } from "../../components/heatmaps/panels.js";
import { getMaxAbs, createLinearScale } from "../../components/heatmaps/color-scale.js";
import { formatMathSymbol } from "../../components/text.js";
import { getWindowCells, createWindowOutlines } from "./outlines.js";
import { getTimeStepLabels } from "./time-steps.js";

/**
 * @typedef {import("./layer-figure.js").LayerFigure} LayerFigure
 * @typedef {import("../../api/trace.js").Cell} Cell
 * @typedef {import("../../components/heatmaps/cell-grid.js").Panel} Panel
 * @typedef {[symbol: string, title: string, palette: "value" | "gradient"]} PanelStyle
 *
 * @typedef {object} WindowConfig
 * @property {string[]} resultAddresses the explained array, then same-shaped arrays whose cells also select its cells
 * @property {string} sourceAddress the array that the kernel slides over
 * @property {PanelStyle} source
 * @property {PanelStyle} kernel
 * @property {string} remainderLabel the label of the result's terms that are outside the window
 * @property {string} caption
 */

/**
 * @param {LayerFigure} figure
 * @returns {WindowConfig}
 */
function getWindowConfig({ name: figureName, layer: { name, type, input } }) {
  if (figureName === "rotated") {
    return {
      resultAddresses: [`${input}.delta`],
      sourceAddress: `${name}.z.delta`,
      source: ["∂L/∂z", t("padded and dilated"), "gradient"],
      kernel: ["W", t("rotated by 180°"), "value"],
      remainderLabel: t("from other layers"),
      caption: t(
        "Point at a cell of ∂L/∂x. δ (outlined) is zero-padded, and dilated if the stride is above 1. The kernel, rotated by 180°, then slides over it with stride 1.",
      ),
    };
  }
  const inputConfig = {
    sourceAddress: `${input}.value`,
    source: /** @type {PanelStyle} */ (["x", t("input"), "value"]),
  };
  if (figureName === "kernel") {
    return {
      ...inputConfig,
      resultAddresses: [`${name}.W.grad`, `${name}.W.value`],
      kernel: ["∂L/∂z", t("not rotated"), "gradient"],
      remainderLabel: t("from other samples"),
      caption: t(
        "Point at a cell of ∂L/∂W. δ slides over the input: a weight's gradient is the sum of every input that it multiplied, times the δ of that output. Stride and dilation swap roles.",
      ),
    };
  }
  const poolingTitle = { max_pool: t("1 at the argmax"), avg_pool: t("uniform weights") }[type];
  return {
    ...inputConfig,
    resultAddresses: poolingTitle ? [`${name}.a.value`] : [`${name}.z.value`, `${name}.a.value`],
    kernel: poolingTitle ? ["w", poolingTitle, "value"] : ["W", t("this filter"), "value"],
    remainderLabel: t("bias"),
    caption: t("Point at an output, or select one, to see the window that it was computed from."),
  };
}

/** @param {LayerFigure} figure */
export function renderFigure(figure) {
  const config = getWindowConfig(figure);
  const [address] = config.resultAddresses;
  const index = figure.getActiveIndex(config.resultAddresses) ?? findMaxAbsIndex(figure.trace, address);
  const cell = { address, index };
  figure.maskUntilVisible(cell);
  figure.fetchData("pictures/sliding", { ...figure.baseQuery, cell: formatCellAddress(cell) }, (response) => {
    replaceChildren(figure.caption, config.caption);
    replaceChildren(figure.body, createSumEquation(config, cell, response));
    figure.renderHeatmaps(createGroups(figure, config, cell, response));
    figure.outlineCells(getWindowCells(config.sourceAddress, response));
  });
}

/**
 * Returns the index of the sample's largest magnitude. It is the default cell, since a corner is often all zeros.
 * @param {import("../../api/trace.js").Trace} trace
 * @param {string} address
 */
function findMaxAbsIndex(trace, address) {
  const { axes, shape } = trace.getTensorByAddress(address);
  const values = getSampleValues(trace, address, getCurrentSample());
  const maxAbs = getMaxAbs(values);
  const index = unravelIndex(
    Math.max(
      0,
      values.findIndex((value) => Math.abs(value) === maxAbs),
    ),
    shape,
  );
  return axes[0] === "batch" ? index.with(0, getCurrentSample()) : index;
}

/**
 * @param {WindowConfig} config
 * @param {Cell} cell
 * @param {ApiResponse<"pictures/sliding">} response
 */
function createSumEquation(config, cell, { sum, rest, total }) {
  const createTerm = (/** @type {number | null} */ value, /** @type {string} */ name) =>
    h("span", {}, h("b", {}, formatNumber(value, 4)), " ", h("span", { class: "muted" }, name));
  const link = createButton(formatCellAddress(cell), () => selectCell(formatCellAddress(cell)), {
    class: "link code",
    "data-key": "result",
  });
  const remainder =
    rest === 0 ? [] : ["+", createTerm(rest, config.remainderLabel), "=", h("b", {}, formatNumber(total, 4))];
  return h("p", { class: "figure-sum" }, link, "=", createTerm(sum, t("sum of the products")), remainder);
}

/**
 * @param {LayerFigure} figure
 * @param {WindowConfig} config
 * @param {Cell} cell
 * @param {ApiResponse<"pictures/sliding">} response
 * @returns {import("../../components/heatmaps/layout.js").PanelGroup[]}
 */
function createGroups({ trace, name, layer }, config, cell, response) {
  const sample = getCurrentSample();
  const isImage = response.origins.length === 2;
  const axes = isImage
    ? [config.sourceAddress.endsWith("delta") ? "filter" : "channel", "row", "col"]
    : ["unit", "offset"];
  const decodePanel = (/** @type {PanelStyle} */ [symbol, title, palette], /** @type {EncodedArray} */ array) => {
    const [data, shape] = [decodeArray(array), array.shape.split(",").map(Number)];
    return {
      symbol: formatMathSymbol(symbol),
      title,
      axes,
      shape,
      data,
      scale: createLinearScale(palette, [data]),
      hasOwnRange: true,
    };
  };
  /** @type {Panel} */
  const source = { ...decodePanel(config.source, response.source), outlines: createWindowOutlines(response) };
  if (!isImage) {
    const names = getTimeStepLabels(trace, trace.getTensorByAddress(config.sourceAddress).name, sample);
    Object.assign(source, transposeToTimeMajor(source), {
      stepLabels: response.origins[0].map((position) => names[position] ?? "·"),
    });
  }
  const result = {
    ...createPanel(trace, cell.address, sample),
    ...(cell.address === `${layer.input}.delta` ? { symbol: formatMathSymbol("∂L/∂x") } : {}),
    hasOwnRange: true,
    outlines: [{ className: "operand", first: cell.index }],
  };
  const windowPanel = {
    ...decodePanel([config.source[0], t("in the window"), config.source[2]], response.under),
    scale: source.scale,
  };
  const products = decodePanel(["⊙", t("products"), name === "window" ? "value" : "gradient"], response.products);
  return [
    { bands: [name === "window" ? t("Forward") : t("Backward")], columns: [[source], [result]] },
    { bands: [t("Products")], columns: [[windowPanel], [decodePanel(config.kernel, response.kernel)], [products]] },
  ];
}

/**
 * Transposes a (unit, time) panel to (time, unit), the axis order that gets time step labels.
 * @param {Panel} panel
 */
function transposeToTimeMajor({ data, shape: [units, steps], outlines = [] }) {
  return {
    axes: ["time", "unit"],
    shape: [steps, units],
    data: Float64Array.from(data, (_, position) => data[(position % units) * steps + Math.floor(position / units)]),
    outlines: outlines.map(({ className, first, last }) => ({
      className,
      first: first.toReversed(),
      last: last?.toReversed(),
    })),
  };
}
