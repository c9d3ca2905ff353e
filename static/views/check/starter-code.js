// The card with the download of given.npz, and the Python code that loads it and saves the user's arrays.

import { createButton, replaceChildren, h } from "../../lib/dom.js";
import { t } from "../../lib/i18n.js";
import { createCopyableText } from "../../components/file-transfer.js";
import { formatShape } from "../../lib/numbers.js";
import { listTypicalAddresses } from "./addresses.js";
import { createReplacementOptions, downloadGiven } from "./prepare.js";

/** @typedef {import("../../api/trace.js").Trace} Trace */

const MAX_ROW_COUNT = 20;
/** @type {Record<string, string>} */
const VARIABLE_NAMES = { "input.a": "x", "loss.target": "y" };

/**
 * Commented-out lines that concatenate and split the gate matrices, since most hand-written cells stack them.
 * @param {Trace} trace
 */
function createStackedGateLines(trace) {
  const gates = [...trace.tensors.keys()].flatMap((name) => {
    const match = /^(.*)\.W_x(\w)$/.exec(name);
    return match ? [match] : [];
  });
  return [...Map.groupBy(gates, (match) => match[1])].flatMap(([cell, matches]) => {
    const [order, prefix] = [matches.map((match) => match[2]).join(""), JSON.stringify(`${cell}.W_x`)];
    return [
      `# ${t("If you stack the gates, put their letters in your order, and do the same for W_h and b_:")}`,
      `# W_x = np.concatenate([given[${prefix} + q + ".value"] for q in "${order}"])`,
      `# mine |= {${prefix} + q + ".grad": a for q, a in zip("${order}", np.split(dW_x, ${order.length}))}`,
    ];
  });
}

/** @param {Trace} trace */
function createStarterCode(trace) {
  const createShapeComment = (/** @type {string} */ address) => {
    const { shape, axes } = trace.getTensorByAddress(address);
    return `# ${formatShape(shape)} (${axes.join(", ")})`;
  };
  const usedVariables = new Set();
  const givenTensors = [...trace.tensors.values()].filter(({ source }) => source !== "computed");
  const loadLines = givenTensors.map(({ name }) => {
    let variable = VARIABLE_NAMES[name] ?? name.replace(/[^\w\p{Script=Han}]/gu, "_").replace(/^(?=\d)/, "_");
    while (usedVariables.has(variable)) variable += "_";
    usedVariables.add(variable);
    const cast = name === "input.a" && !trace.hasArray("input.a.delta") ? ".astype(int)" : "";
    return `${variable} = given[${JSON.stringify(`${name}.value`)}]${cast}  ${createShapeComment(`${name}.value`)}`;
  });
  const lengthNames = [...trace.tensors.values()]
    .filter(({ role, lengths, shape }) => role === "input" && lengths?.some((length) => length < shape[1]))
    .map(({ layer }) => (layer === "input" ? "lengths" : "decoder_lengths"));
  const { type = "half_squared_error", reduction = "mean" } = trace.request.loss ?? {};
  return [
    "import numpy as np",
    "",
    'given = np.load("given.npz")',
    ...loadLines,
    ...[...new Set(lengthNames)].map((name) => `${name} = given["${name}"]`),
    "",
    `# ${t("Your forward and backward pass goes here. The loss is {type}, reduced by {reduction}.", { type, reduction })}`,
    "",
    `mine = {  # ${t("Put your arrays in place of None, as many as you have.")}`,
    ...listTypicalAddresses(trace).map(
      (address) => `    ${JSON.stringify(address)}: None,  ${createShapeComment(address)}`,
    ),
    "}",
    ...createStackedGateLines(trace),
    'np.savez("mine.npz", **{name: a for name, a in mine.items() if a is not None})',
    "",
  ].join("\n");
}

/**
 * @param {HTMLElement} card
 * @param {Trace} trace
 */
export function renderStarterCard(card, trace) {
  const code = createStarterCode(trace);
  const rows = Math.min(code.split("\n").length, MAX_ROW_COUNT);
  const { textarea: area, copyButton: copy } = createCopyableText("Python", code, { rows, wrap: "off" });
  replaceChildren(
    card,
    h("header", {}, h("h2", {}, t("1. Run your code on these numbers"))),
    h("p", { class: "muted" }, t("Make the network in the editor match yours, then download its input and weights.")),
    createReplacementOptions(trace),
    h(
      "div",
      { class: "buttons" },
      createButton(t("Download given.npz"), () => downloadGiven(), { class: "primary" }),
    ),
    h("p", { class: "muted" }, t("These lines load that file, and save your arrays as mine.npz.")),
    area,
    h("div", { class: "buttons" }, copy),
  );
}
