// The computation graph of each recurrent cell, as data. Time runs along x; circuit-diagram.js also transposes it.

import { t } from "../../lib/i18n.js";

/**
 * @typedef {[number, number]} Point
 * @typedef {object} Circuit
 * @property {Point} size
 * @property {Record<string, Point>} valueNodes the position of each tensor's value and δ; "h'" is the previous state
 * @property {[...Point, string, string?][]} functions a function or a matrix, and the name of the gate that it computes
 * @property {[...Point, "×" | "+"][]} operators
 * @property {string[]} wires each lists its vertices, with an arrow at the last; a final "~" omits the arrow
 * @property {Point[]} junctions where wires branch or join
 */

const [STATE_Y, PRODUCT_Y, GATE_Y, ACTIVATION_Y, PREACTIVATION_Y, BUS_Y] = [42, 102, 164, 226, 288, 350];

/**
 * Creates a column for each gate: from the bus, through its pre-activation and activation function, to its value.
 * @param {[string, number, string, number?][]} columns each gate's symbol, x, name and the y at which its wire starts
 */
function createGateColumns(columns) {
  return {
    valueNodes: Object.fromEntries(
      columns.flatMap(([gate, x]) => [
        [`z_${gate}`, [x, PREACTIVATION_Y]],
        [gate, [x, GATE_Y]],
      ]),
    ),
    functions: columns.map(
      ([gate, x, name]) =>
        /** @type {Circuit["functions"][0]} */ ([x, ACTIVATION_Y, gate === "g" ? "tanh" : "σ", name]),
    ),
    wires: columns.flatMap(([, x, , from = BUS_Y]) => [
      `${x},${from} ${x},${PREACTIVATION_Y}`,
      `${x},${PREACTIVATION_Y} ${x},${GATE_Y}`,
    ]),
  };
}

/** @returns {Circuit} */
function createRnnCircuit() {
  return {
    size: [660, 230],
    valueNodes: { "h'": [40, STATE_Y], z: [305, STATE_Y], h: [505, STATE_Y], x: [215, 188], a: [505, 160] },
    functions: [
      [135, STATE_Y, "W_h"],
      [215, 112, "W_x"],
      [405, STATE_Y, "φ"],
    ],
    operators: [[215, STATE_Y, "+"]],
    wires: ["40,42 215,42", "215,188 215,42", "215,42 305,42", "305,42 505,42", "505,42 650,42", "505,42 505,160"],
    junctions: [],
  };
}

/**
 * @param {boolean} isResetAfter whether the reset gate is applied after W_hg
 * @returns {Circuit}
 */
function createGruCircuit(isResetAfter) {
  const columns = createGateColumns([
    ["r", 175, t("reset gate"), 342],
    ["u", 375, t("update gate"), 342],
    ["g", 535, t("candidate"), 372],
  ]);
  return {
    size: [750, 402],
    valueNodes: { "h'": [40, STATE_Y], x: [40, 372], ...columns.valueNodes, h: [645, STATE_Y], a: [645, GATE_Y] },
    functions: [
      ...columns.functions,
      [290, isResetAfter ? PRODUCT_Y : PREACTIVATION_Y, "W_hg"],
      [455, PRODUCT_Y, "1 −"],
    ],
    operators: [
      [290, GATE_Y, "×"],
      [375, STATE_Y, "×"],
      [535, PRODUCT_Y, "×"],
      [535, STATE_Y, "+"],
    ],
    wires: [
      ...["40,42 375,42", "375,42 535,42", "535,42 645,42", "645,42 740,42", "645,42 645,164"],
      ...["105,42 105,372 ~", "40,372 535,372 ~", "105,342 375,342 ~", ...columns.wires],
      ...["290,42 290,164", "175,164 290,164", "290,164 290,335 ~", "290,349 290,372 ~"],
      ...["375,164 375,42", "375,102 535,102", "535,164 535,102", "535,102 535,42"],
    ],
    junctions: [
      [105, STATE_Y],
      [290, STATE_Y],
      [105, 342],
      [105, 372],
      [175, 342],
      [290, 372],
      [375, PRODUCT_Y],
    ],
  };
}

/** @returns {Circuit} */
function createLstmCircuit() {
  const columns = createGateColumns([
    ["f", 160, t("forget gate")],
    ["i", 265, t("input gate")],
    ["g", 370, t("candidate")],
    ["o", 475, t("output gate")],
  ]);
  return {
    size: [770, 386],
    valueNodes: {
      "c'": [40, STATE_Y],
      "h'": [40, BUS_Y],
      x: [40, 270],
      ...columns.valueNodes,
      c: [475, STATE_Y],
      h: [685, BUS_Y],
      a: [685, ACTIVATION_Y],
    },
    functions: [...columns.functions, [595, PRODUCT_Y, "tanh"]],
    operators: [
      [160, STATE_Y, "×"],
      [370, PRODUCT_Y, "×"],
      [370, STATE_Y, "+"],
      [595, GATE_Y, "×"],
    ],
    wires: [
      ...["40,42 160,42", "160,42 370,42", "370,42 475,42", "475,42 762,42"],
      ...["40,350 475,350 ~", "40,270 100,270 100,350 ~", ...columns.wires],
      ...["160,164 160,42", "265,164 265,102 370,102", "370,164 370,102", "370,102 370,42"],
      ...["595,42 595,164", "475,164 595,164", "595,164 595,350 685,350", "685,350 762,350", "685,350 685,226"],
    ],
    junctions: [
      [100, BUS_Y],
      [160, BUS_Y],
      [265, BUS_Y],
      [370, BUS_Y],
      [595, STATE_Y],
    ],
  };
}

/**
 * Creates the circuit of a recurrent layer's cell.
 * @param {LayerSpec} layer
 */
export function createCircuit({ type, cell, reset }) {
  const cellType = cell ?? type;
  return cellType === "lstm"
    ? createLstmCircuit()
    : cellType === "gru"
      ? createGruCircuit(reset === "after")
      : createRnnCircuit();
}
