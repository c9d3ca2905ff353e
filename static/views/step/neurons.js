// A small dense network as neurons and edges, with each unit's value and δ.

import { createButtonAttributes, createSvgElement } from "../../lib/dom.js";
import { formatNumber, formatToWidth } from "../../lib/numbers.js";
import { selectCell } from "../../state/selection.js";
import { state } from "../../state/store.js";
import { formatCellAddress } from "../../api/trace.js";
import { t } from "../../lib/i18n.js";
import { wrapNames } from "../../components/heatmaps/axis-labels.js";
import { isValueVisible, overlayState } from "../../components/heatmaps/overlays.js";
import { getSampleValues } from "../../components/heatmaps/panels.js";
import { createLinearScale, getCellColors } from "../../components/heatmaps/color-scale.js";
import { truncateText } from "../../components/text.js";

/**
 * @typedef {import("../../api/trace.js").Trace} Trace
 * @typedef {import("../../api/trace.js").Cell} Cell
 */

const MAX_UNIT_COUNT = 6;
const MIN_COLUMN_PITCH = 74;
const RADIUS = 19;
/** The distance from a neuron's center to its name. */
const NAME_OFFSET = RADIUS + 8;
const [NAME_FONT_SIZE, NAME_LINE_HEIGHT] = [11, 13];
const [MIN_NAME_WIDTH, MAX_NAME_WIDTH] = [62, 170];

/**
 * Whether every layer is dense with at most MAX_UNIT_COUNT units, and the diagram fits in `width` pixels.
 * @param {Trace} trace
 * @param {number} width
 */
export function isSmallAndDense(trace, width) {
  const isSmallDenseLayer = (/** @type {{name: string, axes: string[]}} */ { name, axes }) =>
    axes.length === 2 &&
    trace.hasArray(`${name}.W.value`) &&
    Math.max(...trace.getTensor(`${name}.W`).shape) <= MAX_UNIT_COUNT;
  return trace.layers.every(isSmallDenseLayer) && width / (trace.layers.length + 1.6) >= MIN_COLUMN_PITCH;
}

/**
 * Wraps the names of the input's and the output's units, and returns them with the columns' positions between them.
 * @param {Trace} trace
 * @param {number} width
 */
function layOutColumns(trace, width) {
  const gapCount = trace.layers.length;
  const unitNames = ["input.a", trace.response.output].map((name) => trace.getUnitNames(name) ?? []);
  const freeWidth = (width - gapCount * MIN_COLUMN_PITCH - 2 * NAME_OFFSET) / (unitNames[0].length ? 2 : 1);
  const nameWidth = Math.max(MIN_NAME_WIDTH, Math.min(MAX_NAME_WIDTH, freeWidth));
  const [inputs, outputs] = unitNames.map((names) => wrapNames(names, nameWidth, NAME_FONT_SIZE));
  const evenPitch = width / (gapCount + 1.6);
  const left = Math.max(0.5 * evenPitch, inputs.width + NAME_OFFSET);
  const right = Math.max(1.1 * evenPitch, outputs.width + NAME_OFFSET);
  return { inputNames: inputs.lines, outputNames: outputs.lines, left, pitch: (width - left - right) / gapCount };
}

/**
 * Draws `lines` of text, centered vertically on `y`.
 * @param {number} x
 * @param {number} y
 * @param {{text: string, className: string}[]} lines
 */
function drawLines(x, y, lines) {
  return lines.map(({ text, className }, index) =>
    createSvgElement("text", { x, y: y + (index - (lines.length - 1) / 2) * NAME_LINE_HEIGHT, class: className }, text),
  );
}

/**
 * Creates the SVG diagram of `sample`, `width` pixels wide.
 * @param {Trace} trace
 * @param {number} sample
 * @param {number} width
 */
export function createNeuronDiagram(trace, sample, width) {
  const names = ["input", ...trace.layers.map(({ name }) => name)];
  const unitCounts = names.map((name) => trace.getTensor(`${name}.a`).shape[1]);
  const { inputNames, outputNames, left, pitch } = layOutColumns(trace, width);
  const lineCount = Math.max(0, ...[...inputNames, ...outputNames].map(({ length }) => length)) + 1;
  const rowHeight = Math.max(Math.max(...unitCounts) > 4 ? 57 : 66, lineCount * NAME_LINE_HEIGHT + 8);
  const height = Math.max(...unitCounts) * rowHeight + 20;
  /** @type {(column: number, unit: number) => [number, number]} */
  const getCenter = (column, unit) => [
    left + pitch * column,
    (height - 8) / 2 + (unit - (unitCounts[column] - 1) / 2) * rowHeight,
  ];
  const valueScale = createLinearScale(
    "value",
    names.map((name) => getSampleValues(trace, `${name}.a.value`, sample)),
  );
  const { limit } = createLinearScale(
    "value",
    names.slice(1).map((name) => trace.getArray(`${name}.W.value`)),
  );
  const operandAddresses = new Set([...overlayState.operands, ...overlayState.hovered].map(formatCellAddress));
  const getHighlightClass = (/** @type {Cell[]} */ ...cells) =>
    cells.some((cell) => formatCellAddress(cell) === state.view.cell)
      ? "selected"
      : cells.some((cell) => operandAddresses.has(formatCellAddress(cell)))
        ? "operand"
        : "";
  const createSelectHandler = (/** @type {Cell} */ cell) => () => selectCell(formatCellAddress(cell));

  const edges = names.slice(1).flatMap((name, column) =>
    Array.from({ length: unitCounts[column] * unitCounts[column + 1] }, (_, offset) => {
      const cell = {
        address: `${name}.W.value`,
        index: [Math.floor(offset / unitCounts[column]), offset % unitCounts[column]],
      };
      const gradient = { ...cell, address: `${name}.W.grad` };
      const [[x1, y1], [x2, y2], weight] = [
        getCenter(column, cell.index[1]),
        getCenter(column + 1, cell.index[0]),
        trace.getValue(cell),
      ];
      const thickness = 0.7 + (4 * Math.abs(weight)) / (limit || 1);
      const createLine = (/** @type {string} */ className, /** @type {number} */ extraWidth) =>
        createSvgElement("line", { x1, y1, x2, y2, class: className, "stroke-width": thickness + extraWidth });
      const title = createSvgElement("title", {}, `${formatCellAddress(cell)} = ${formatNumber(weight)}`);
      return createSvgElement(
        "g",
        {
          class: `edge ${getHighlightClass(cell, gradient)}`,
          "data-cell": formatCellAddress(cell),
          onclick: createSelectHandler(gradient),
        },
        title,
        createLine("edge-outline", 5),
        createLine(weight < 0 ? "negative" : "positive", 0),
      );
    }),
  );

  const units = names.flatMap((name, column) =>
    Array.from({ length: unitCounts[column] }, (_, unit) => {
      const [x, y] = getCenter(column, unit);
      const [cell, z, delta, target] = [
        `${name}.a.value`,
        `${name}.z.value`,
        `${name}.z.delta`,
        "loss.target.value",
      ].map((address) => ({ address, index: [sample, unit] }));
      const isVisible = isValueVisible(cell);
      const { fill, text } = getCellColors(valueScale, isVisible ? trace.getValue(cell) : 0);
      const targetLabel =
        column === names.length - 1 && t("target {value}", { value: formatNumber(trace.getValue(target)) });
      const inputLines = column === 0 ? (inputNames[unit] ?? []) : [];
      const outputLines = targetLabel
        ? [
            ...(outputNames[unit] ?? []).map((text) => ({ text, className: "start" })),
            { text: targetLabel, className: "muted start" },
          ]
        : [];
      return createSvgElement(
        "g",
        {},
        createSvgElement(
          "g",
          {
            class: `neuron ${getHighlightClass(cell, z, delta)}`,
            ...createButtonAttributes(formatCellAddress(cell), createSelectHandler(cell)),
          },
          createSvgElement("circle", { cx: x, cy: y, r: RADIUS, style: { fill } }),
          createSvgElement(
            "text",
            { x, y, style: { fill: text } },
            isVisible ? formatToWidth(trace.getValue(cell), 5) : "?",
          ),
        ),
        column > 0 &&
          isValueVisible(delta) &&
          createSvgElement(
            "text",
            {
              x,
              y: y - RADIUS - 8,
              class: "delta",
              ...createButtonAttributes(formatCellAddress(delta), createSelectHandler(delta)),
            },
            `δ ${formatNumber(trace.getValue(delta), 2)}`,
          ),
        drawLines(
          x - NAME_OFFSET,
          y,
          inputLines.map((text) => ({ text, className: "end" })),
        ),
        drawLines(x + NAME_OFFSET, y, outputLines),
      );
    }),
  );
  const captions = names.map((name, column) =>
    createSvgElement(
      "text",
      { x: getCenter(column, 0)[0], y: height - 6, class: "muted" },
      truncateText(column ? name : t("input"), pitch - 6, 11),
    ),
  );
  return createSvgElement(
    "svg",
    { width, height, role: "group", "aria-label": t("Neurons and weights") },
    edges,
    units,
    captions,
  );
}
