// A chain of time steps or layers with the gradient norm at each: boxes and arrows if they fit, otherwise bars.

import { createButtonAttributes, createSvgElement } from "../../lib/dom.js";
import { formatNumber, formatToWidth, getTickInterval } from "../../lib/numbers.js";
import { t } from "../../lib/i18n.js";
import { layOutTokens } from "../../components/heatmaps/axis-labels.js";
import { truncateText, measureTextWidth } from "../../components/text.js";

/**
 * @typedef {object} ChainNode A time step or a layer.
 * @property {string} name
 * @property {string} shortName the tick under its bar
 * @property {string} [caption] the text above its box
 * @property {boolean} [isBranchStart] whether its input is not the previous node, as at the start of a second branch
 * @property {boolean} [isTruncated] whether truncated BPTT stops δ at this node
 * @property {number | null} norm the norm of δ; null until the player has computed it
 * @property {boolean} isCurrent
 * @property {() => void} onSelect
 *
 * @typedef {{width: number, title?: string, reverse?: boolean, normLabel: string, axisLabel: string, tokens?: string[]}} ChainOptions
 */

const MIN_BOX_PITCH = 52;
const BAR_AREA_HEIGHT = 62;
const TOKEN_FONT_SIZE = 12;

/**
 * Creates the SVG diagram of `nodes`.
 * @param {ChainNode[]} nodes
 * @param {ChainOptions} options
 */
export function createChainDiagram(nodes, options) {
  const gutter = options.width < 520 ? 62 : 96;
  const pitch = Math.min(150, (options.width - gutter) / nodes.length);
  const logNorms = nodes.map(({ norm }) => Math.log10(norm ?? 0)).filter(Number.isFinite);
  const maxLog = Math.max(...logNorms);
  const minLog = Math.min(...logNorms, maxLog - 1);
  /** Maps a norm to [0, 1], on a log scale. */
  const normalizeNorm = (/** @type {number} */ norm) =>
    norm === 0 ? 0 : Number.isFinite(norm) ? (Math.log10(norm) - minLog) / (maxLog - minLog) : 1;
  const drawNodes = pitch >= MIN_BOX_PITCH ? drawBoxes : drawBars;
  const { height, elements } = drawNodes(nodes, options, gutter, pitch, normalizeNorm, [10 ** minLog, 10 ** maxLog]);
  return createSvgElement(
    "svg",
    { width: options.width, height, class: "chain", role: "group", "aria-label": options.normLabel },
    elements,
  );
}

/**
 * @param {number} x
 * @param {number} y
 * @param {string} text
 */
function createLabel(x, y, text, className = "muted start") {
  return createSvgElement("text", { x, y, class: className }, text);
}

/**
 * Draws `tokens` over or under columns that are `pitch` apart. Returns the labels and their height.
 * @param {string[]} tokens
 * @param {number} gutter
 * @param {number} pitch
 * @param {number} top
 * @param {"start" | "end"} anchor which end of a rotated token is next to its column
 */
function drawTokens(tokens, gutter, pitch, top, anchor) {
  const { ticks, rotatedHeight } = layOutTokens(tokens, pitch, TOKEN_FONT_SIZE);
  const labels = ticks.map(({ index, text }) => {
    const x = gutter + pitch * (index + 0.5);
    if (!rotatedHeight) return createLabel(x, top + 7, text, "token");
    const y = anchor === "start" ? top + rotatedHeight : top;
    return createSvgElement("text", { x, y, class: `token ${anchor}`, transform: `rotate(-90 ${x} ${y})` }, text);
  });
  return { labels, height: ticks.length && Math.max(14, rotatedHeight) };
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} y
 * @param {number} thickness
 * @param {string} className
 */
function createArrow(from, to, y, thickness, className) {
  const headBase = to - Math.sign(to - from) * Math.min(5 + thickness / 2, Math.abs(to - from) / 2);
  const [shaftHalfWidth, headHalfWidth] = [thickness / 2, thickness / 2 + 2.5];
  return createSvgElement("path", {
    class: className,
    d: `M${from} ${y - shaftHalfWidth}H${headBase}V${y - headHalfWidth}L${to} ${y}L${headBase} ${y + headHalfWidth}V${y + shaftHalfWidth}H${from}Z`,
  });
}

/**
 * @param {ChainNode[]} nodes
 * @param {ChainOptions} options
 * @param {number} gutter
 * @param {number} pitch
 * @param {(norm: number) => number} normalizeNorm
 */
function drawBoxes(nodes, { title, reverse, normLabel, tokens = [] }, gutter, pitch, normalizeNorm) {
  const tokenRow = drawTokens(tokens, gutter, pitch, 4, "start");
  const top = Math.max(title ? 24 : 2, tokenRow.height && tokenRow.height + 10);
  const width = Math.min(pitch - 20, Math.max(38, ...nodes.map(({ name }) => measureTextWidth(name, 11) + 14)));
  const elements = nodes.flatMap(({ name, caption, isBranchStart, isTruncated, norm, isCurrent, onSelect }, index) => {
    const x = gutter + pitch * (index + 0.5);
    const direction = reverse ? -1 : 1;
    const [nearEdge, farEdge] = [x - direction * (width / 2 + 2), x - direction * (pitch - width / 2 - 2)];
    const hasPredecessor = !isBranchStart && nodes[index - direction] !== undefined;
    const box = createSvgElement("rect", { x: x - width / 2, y: top, width, height: 36, rx: 8 });
    return [
      caption !== undefined && createLabel(x, 11, truncateText(caption, pitch - 4, 12), "token"),
      createSvgElement(
        "g",
        { class: isCurrent ? "box current" : "box", ...createButtonAttributes(name, onSelect) },
        box,
        createLabel(x, top + 18, truncateText(name, width - 2, 11), ""),
      ),
      hasPredecessor && createArrow(farEdge, nearEdge, top + 10, 1, "forward"),
      hasPredecessor &&
        !isTruncated &&
        Boolean(norm) &&
        createArrow(nearEdge, farEdge, top + 26, 1 + 6 * normalizeNorm(norm ?? 0), "backward"),
      createLabel(x, top + 51, norm === null ? "" : formatToWidth(norm, Math.floor(pitch / 7)), "muted"),
    ];
  });
  const names = [
    title && createLabel(0, top - 13, truncateText(title, gutter, 11)),
    createLabel(0, top + 10, t("Forward")),
    createLabel(0, top + 26, t("Backward"), "backward start"),
    createLabel(0, top + 51, normLabel),
  ];
  return { height: top + 60, elements: [...names, ...tokenRow.labels, ...elements] };
}

/**
 * @param {ChainNode[]} nodes
 * @param {ChainOptions} options
 * @param {number} gutter
 * @param {number} pitch
 * @param {(norm: number) => number} normalizeNorm
 * @param {[number, number]} range
 */
function drawBars(
  nodes,
  { title, normLabel, axisLabel, tokens = [] },
  gutter,
  pitch,
  normalizeNorm,
  [minNorm, maxNorm],
) {
  const [top, baseline] = [22, 22 + BAR_AREA_HEIGHT];
  const tickInterval = getTickInterval(28 / pitch);
  const tokenRow = drawTokens(tokens, gutter, pitch, baseline + 19, "end");
  const elements = nodes.flatMap(({ name, shortName, norm, isCurrent, onSelect }, index) => {
    const x = gutter + pitch * index;
    const height = norm === 0 || norm === null ? 0 : 4 + (BAR_AREA_HEIGHT - 4) * normalizeNorm(norm);
    const className = norm !== null && !Number.isFinite(norm) ? "overflow" : "backward";
    const area = createSvgElement("rect", {
      x,
      y: top,
      width: pitch,
      height: BAR_AREA_HEIGHT,
      class: isCurrent ? "bar-target current" : "bar-target",
      onclick: onSelect,
    });
    area.append(
      createSvgElement(
        "title",
        {},
        `${name}${tokens[index] ? ` “${tokens[index]}”` : ""}: ${norm === null ? "?" : formatNumber(norm)}`,
      ),
    );
    return [
      area,
      createSvgElement("rect", {
        x: x + pitch * 0.1,
        y: baseline - height,
        width: pitch * 0.8,
        height,
        class: `bar ${className}`,
      }),
      (index + 1) % tickInterval === 0 &&
        x + pitch / 2 < gutter + pitch * nodes.length - 8 &&
        createLabel(x + pitch / 2, baseline + 10, shortName, "muted"),
    ];
  });
  const heading = t("{measure} at each {axis}, on a log scale", { measure: normLabel, axis: axisLabel });
  const scale =
    maxNorm > 0
      ? [
          createLabel(gutter - 6, top + 4, formatNumber(maxNorm, 2), "muted end"),
          createLabel(gutter - 6, baseline - 5, formatNumber(minNorm, 2), "muted end"),
        ]
      : [];
  const fullHeading = title && title !== t("Input") && title !== t("Output") ? `${title}: ${heading}` : heading;
  return {
    height: baseline + 18 + tokenRow.height,
    elements: [
      createLabel(0, 8, fullHeading),
      createLabel(gutter - 6, baseline + 10, axisLabel, "muted end"),
      ...scale,
      ...tokenRow.labels,
      ...elements,
    ],
  };
}
