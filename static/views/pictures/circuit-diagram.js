// Draws a circuit in a horizontal and a vertical orientation. The style sheet shows the one that fits.

import { createButtonAttributes, createSvgElement } from "../../lib/dom.js";
import { formatToWidth } from "../../lib/numbers.js";
import { selectCell } from "../../state/selection.js";
import { state } from "../../state/store.js";
import { formatCellAddress } from "../../api/trace.js";
import { isValueVisible, overlayState } from "../../components/heatmaps/overlays.js";
import { isFraction } from "../../components/heatmaps/panels.js";
import { FRACTION_SCALE, createLinearScale, getCellColors } from "../../components/heatmaps/color-scale.js";
import { toMathItalic, measureTextWidth } from "../../components/text.js";

/**
 * @typedef {import("../../api/trace.js").Trace} Trace
 * @typedef {import("./circuits.js").Circuit} Circuit
 * @typedef {import("./circuits.js").Point} Point
 * @typedef {{key: string, symbol: string, name: string, index: number[], timeStep?: number, suffix?: string}} ValueNode
 */

const [NODE_WIDTH, HEADER_HEIGHT, ROW_HEIGHT] = [64, 20, 17];
const NODE_HEIGHT = HEADER_HEIGHT + 2 * ROW_HEIGHT;
const [OPERATOR_RADIUS, ARROW_LENGTH, CORNER_RADIUS] = [11, 7, 9];
/** The x and y scale factors of the vertical diagram, needed because the boxes do not rotate with it. */
const VERTICAL_SCALE = [1.08, 0.86];

/**
 * Creates the horizontal and the vertical SVG diagram of `circuit`, with the values of `nodes`.
 * @param {Trace} trace
 * @param {Circuit} circuit
 * @param {ValueNode[]} nodes
 * @param {string} activation the label for φ
 */
export function createCircuitDiagrams(trace, circuit, nodes, activation) {
  const getCell = (/** @type {ValueNode} */ { name, index }, /** @type {string} */ kind) => ({
    address: `${name}.${kind}`,
    index,
  });
  const createScale = (/** @type {"value" | "gradient"} */ palette, /** @type {string} */ kind) =>
    createLinearScale(palette, [nodes.map((node) => trace.getValue(getCell(node, kind)))]);
  const [valueScale, deltaScale] = [createScale("value", "value"), createScale("gradient", "delta")];
  const unused = Object.entries(circuit.valueNodes).filter(([key]) => !nodes.some((node) => node.key === key));

  return [false, true].map((isVertical) => {
    /** @type {(point: number[]) => Point} */
    const transformPoint = ([x, y]) => (isVertical ? [y * VERTICAL_SCALE[0], x * VERTICAL_SCALE[1]] : [x, y]);
    const createGroupAt = (
      /** @type {number[]} */ point,
      /** @type {string} */ name,
      /** @type {SVGElement[]} */ ...children
    ) => createSvgElement("g", { class: name, transform: `translate(${transformPoint(point)})` }, children);
    /** @type {Map<string, Point>} The half width and half height of each wire target. */
    const halfSizes = new Map([
      ...Object.values(circuit.valueNodes).map(
        (point) => /** @type {const} */ ([`${point}`, /** @type {Point} */ ([NODE_WIDTH / 2, NODE_HEIGHT / 2])]),
      ),
      ...circuit.operators.map(
        ([x, y]) => /** @type {const} */ ([`${x},${y}`, /** @type {Point} */ ([OPERATOR_RADIUS, OPERATOR_RADIUS])]),
      ),
    ]);
    const wires = circuit.wires
      .filter((text) => !unused.some(([, point]) => text.endsWith(` ${point}`)))
      .flatMap((text) => {
        const vertices = text.split(" ");
        const points = vertices
          .filter((vertex) => vertex !== "~")
          .map((vertex) => transformPoint(vertex.split(",").map(Number)));
        return createWire(points, text.endsWith("~") ? null : (halfSizes.get(vertices[vertices.length - 1]) ?? [0, 0]));
      });
    const valueNodes = nodes.map((node) =>
      createGroupAt(
        circuit.valueNodes[node.key],
        "value-node",
        createSvgElement("rect", {
          x: -NODE_WIDTH / 2,
          y: -NODE_HEIGHT / 2,
          width: NODE_WIDTH,
          height: NODE_HEIGHT,
          rx: 6,
        }),
        createSymbolText(node.symbol, (HEADER_HEIGHT - NODE_HEIGHT) / 2 - 1, node.timeStep, node.suffix),
        createValueButton(
          trace,
          getCell(node, "value"),
          node.timeStep,
          isFraction(trace.getTensor(node.name)) ? FRACTION_SCALE : valueScale,
          isVertical,
        ),
        createValueButton(trace, getCell(node, "delta"), node.timeStep, deltaScale, isVertical),
      ),
    );
    const boxes = circuit.functions.map(([x, y, label, gate]) =>
      createGroupAt([x, y], "function", ...createFunctionBox(label === "φ" ? activation : label, gate, isVertical)),
    );
    const operators = circuit.operators.map(([x, y, sign]) => {
      const strokes = createSvgElement("path", {
        d: "M-5.5,0H5.5M0,-5.5V5.5",
        transform: sign === "×" && "rotate(45)",
      });
      return createGroupAt([x, y], "operator", createSvgElement("circle", { r: OPERATOR_RADIUS }), strokes);
    });
    const junctions = circuit.junctions.map((point) =>
      createGroupAt(point, "junction", createSvgElement("circle", { r: 3 })),
    );
    const [width, height] = transformPoint(circuit.size);
    const frame = {
      class: `circuit ${isVertical ? "vertical" : "horizontal"}`,
      viewBox: `0 0 ${width} ${height}`,
      width,
    };
    return createSvgElement("svg", frame, wires, junctions, boxes, operators, valueNodes);
  });
}

/**
 * Creates a wire with rounded corners, whose arrow ends at the edge of its target.
 * @param {Point[]} points
 * @param {Point | null} target the target's half width and half height, or null for no arrow
 */
function createWire(points, target) {
  /** @type {(from: Point, to: Point, distance: number) => Point} */
  const moveToward = ([x, y], to, distance) => [
    x + Math.sign(to[0] - x) * distance,
    y + Math.sign(to[1] - y) * distance,
  ];
  const [before, last] = points.slice(-2);
  const margin = target?.[before[0] === last[0] ? 1 : 0] ?? 0;
  const bends = points
    .slice(1, -1)
    .map(
      (bend, index) =>
        `L${moveToward(bend, points[index], CORNER_RADIUS)}Q${bend} ${moveToward(bend, points[index + 2], CORNER_RADIUS)}`,
    );
  const end = target ? moveToward(last, before, margin + ARROW_LENGTH) : last;
  const line = createSvgElement("path", { class: "wire", d: `M${points[0]}${bends.join("")}L${end}` });
  if (!target) return [line];
  const [dx, dy] = before[0] === last[0] ? [4, 0] : [0, 4];
  const head = `M${moveToward(last, before, margin)}L${end[0] + dx},${end[1] + dy}L${end[0] - dx},${end[1] - dy}Z`;
  return [line, createSvgElement("path", { class: "arrow", d: head })];
}

/**
 * @param {string} label
 * @param {string | undefined} gate
 * @param {boolean} isVertical
 */
function createFunctionBox(label, gate, isVertical) {
  const isMatrix = label.startsWith("W");
  const width = isMatrix ? 40 : Math.max(30, measureTextWidth(label, 12) + 12);
  const labelAttributes = isVertical ? { y: -21 } : { x: width / 2 + 4, class: "start" };
  return [
    createSvgElement("rect", { x: -width / 2, y: -12, width, height: 24, rx: 5 }),
    isMatrix ? createSymbolText(label, -1) : createSvgElement("text", {}, label),
    ...(gate ? [createSvgElement("g", { class: "gate-name" }, createSvgElement("text", labelAttributes, gate))] : []),
  ];
}

/**
 * @param {string} symbol such as "z_f"
 * @param {number} y
 * @param {number} [timeStep] appended to the subscript
 */
function createSymbolText(symbol, y, timeStep, suffix = "") {
  const [letter, symbolSubscript] = symbol.split("_");
  const subscript = [symbolSubscript && toMathItalic(symbolSubscript), timeStep !== undefined && timeStep + 1]
    .filter(Boolean)
    .join(",");
  const subscriptSpan = createSvgElement("tspan", { class: "subscript", dy: 4 }, subscript);
  return createSvgElement(
    "text",
    { class: "symbol", y },
    toMathItalic(letter),
    subscriptSpan,
    createSvgElement("tspan", { class: "subscript", dy: -4 }, suffix),
  );
}

/**
 * Creates a button that shows the value of `cell` and selects it.
 * @param {Trace} trace
 * @param {import("../../api/trace.js").Cell} cell
 * @param {number | undefined} timeStep
 * @param {import("../../components/heatmaps/color-scale.js").ColorScale} scale
 * @param {boolean} isVertical
 */
function createValueButton(trace, cell, timeStep, scale, isVertical) {
  const [address, value, isVisible] = [formatCellAddress(cell), trace.getValue(cell), isValueVisible(cell, timeStep)];
  const isDelta = cell.address.endsWith(".delta");
  const tint = isVisible ? `color-mix(in srgb, ${getCellColors(scale, value).fill} 45%, var(--card))` : "";
  const text = (isDelta ? "δ " : "") + (isVisible ? formatToWidth(value, isDelta ? 7 : 8) : "?");
  const { progress } = overlayState;
  const classes = {
    selected: address === state.view.cell,
    operand: overlayState.operands.some((other) => formatCellAddress(other) === address),
    active: progress?.address === cell.address && (progress.timeStep === null || progress.timeStep === timeStep),
  };
  const selectValue = () => {
    overlayState.quiz?.revealed.add(address);
    selectCell(address, { keepTime: true });
  };
  const top = HEADER_HEIGHT - NODE_HEIGHT / 2 + (isDelta ? ROW_HEIGHT - 1 : 0);
  return createSvgElement(
    "g",
    {
      class: ["number", ...Object.entries(classes).flatMap(([name, isSet]) => (isSet ? [name] : []))].join(" "),
      ...createButtonAttributes(`${text}, ${address}`, selectValue),
      "data-cell": address,
      "data-key": `${address} ${isVertical}`,
    },
    createSvgElement("rect", {
      x: 2 - NODE_WIDTH / 2,
      y: top,
      width: NODE_WIDTH - 4,
      height: ROW_HEIGHT - 2,
      rx: 3.5,
      style: { fill: tint },
    }),
    createSvgElement("text", { y: top + ROW_HEIGHT / 2 - 1 }, text),
  );
}
