// The receptive field of one output time step, layer by layer down to the input tokens.

import { replaceChildren, h, createSvgElement } from "../../lib/dom.js";
import { selectCell } from "../../state/selection.js";
import { getCurrentSample } from "../../state/session.js";
import { t, translatePlural } from "../../lib/i18n.js";
import { truncateText, measureTextWidth } from "../../components/text.js";
import { MAX_OUTLINE_COUNT, getTimeStepLabels, createRange } from "./time-steps.js";

/** @typedef {ApiResponse<"pictures/field">[number]} Level */

const [GUTTER, TOP_MARGIN, LEVEL_HEIGHT, FONT_SIZE] = [78, 14, 50, 12];
const [MIN_PITCH, MAX_PITCH] = [16, 64];

/** @param {import("./layer-figure.js").LayerFigure} figure */
export function renderFigure(figure) {
  const { trace, layer } = figure;
  const sample = getCurrentSample();
  const length = trace.getTensor(`${layer.name}.a`).lengths?.[sample] ?? 1;
  const arrays = ["a.value", "a.delta", "z.value", "z.delta"].map((array) => `${layer.name}.${array}`);
  const [, time, unit] = figure.getActiveIndex(arrays) ?? [sample, Math.floor(length / 2), 0];
  const selectTimeStep = (/** @type {number} */ timeStep) => selectCell(`${arrays[0]}[${sample},${timeStep},${unit}]`);
  if (figure.hasChanged("slider", sample)) {
    const slider = h("input", { type: "range", min: 1, max: length, "data-key": "step" });
    slider.addEventListener("input", () => selectTimeStep(slider.valueAsNumber - 1));
    replaceChildren(figure.controls, h("label", { class: "slider" }, t("Output time step"), slider));
  }
  for (const slider of figure.controls.querySelectorAll("input")) slider.valueAsNumber = time + 1;
  figure.fetchData("pictures/field", { ...figure.baseQuery, time }, (levels) => {
    const names = getTimeStepLabels(trace, "input.a", sample);
    const fieldSteps = levels[levels.length - 1].steps;
    const summary = translatePlural(
      "The receptive field of time step {step} of “{layer}” covers {covered} of {count} input step.",
      "The receptive field of time step {step} of “{layer}” covers {covered} of {count} input steps.",
      names.length,
      { step: time + 1, layer: layer.name, covered: fieldSteps.length },
    );
    const diagram = createDependencyGraph(levels, names, figure.body.clientWidth, selectTimeStep);
    const scroller = h("div", { class: "figure-scroll", role: "img", tabindex: 0, "aria-label": summary }, diagram);
    replaceChildren(figure.body, h("div", { class: "figure-levels" }, createLevelLabels(levels), scroller));
    const { x, width } = /** @type {SVGGElement} */ (diagram.querySelector(".links")).getBBox();
    scroller.scrollLeft = x + (width - scroller.clientWidth) / 2;
    replaceChildren(figure.caption, summary, " ", t("Depth, stride and dilation widen the receptive field."));
    const { shape } = trace.getTensor("input.a");
    const units = shape.length > 2 ? createRange(shape[2]).map((unitIndex) => [unitIndex]) : [[]];
    const cells =
      fieldSteps.length * units.length > MAX_OUTLINE_COUNT
        ? []
        : fieldSteps.flatMap((timeStep) => units.map((rest) => [sample, timeStep, ...rest]));
    figure.outlineCells(cells.map((index) => ({ address: "input.a.value", index })));
  });
}

/** @param {Level[]} levels */
function createLevelLabels(levels) {
  const names = levels.map(({ layer }, row) =>
    createSvgElement(
      "text",
      { y: TOP_MARGIN + row * LEVEL_HEIGHT },
      layer === "input" ? t("input") : truncateText(layer, GUTTER - 6, FONT_SIZE),
    ),
  );
  return createSvgElement("svg", { width: GUTTER, height: getDiagramHeight(levels), "aria-hidden": "true" }, names);
}

/** @param {Level[]} levels */
function getDiagramHeight(levels) {
  return TOP_MARGIN + (levels.length - 1) * LEVEL_HEIGHT + 32;
}

/**
 * @param {Level[]} levels from the output to the input
 * @param {string[]} names
 * @param {number} availableWidth
 * @param {(timeStep: number) => void} selectTimeStep
 */
function createDependencyGraph(levels, names, availableWidth, selectTimeStep) {
  const maxLength = Math.max(...levels.map((level) => level.length));
  const tokenPitch = Math.max(MIN_PITCH, ...names.map((name) => measureTextWidth(name, FONT_SIZE) + 6));
  const pitch = Math.max(tokenPitch, Math.min(MAX_PITCH, (availableWidth - GUTTER) / maxLength));
  const rows = new Map(levels.map((level, row) => [level.layer, { ...level, y: TOP_MARGIN + row * LEVEL_HEIGHT }]));
  // Shorter levels are centered over the longest.
  const getX = (/** @type {Level} */ level, /** @type {number} */ timeStep) =>
    (timeStep + 0.5 + (maxLength - level.length) / 2) * pitch;
  const [links, dots] = [createSvgElement("g", { class: "links" }), createSvgElement("g")];
  for (const level of rows.values()) {
    for (const [name, pairs] of Object.entries(level.links)) {
      const inputLevel = rows.get(name) ?? level;
      const lines = pairs.map(
        ([from, to]) => `M${getX(level, from)},${level.y}L${getX(inputLevel, to)},${inputLevel.y}`,
      );
      links.append(createSvgElement("path", { d: lines.join("") }));
    }
    const [fieldSteps, isTop, isInput] = [new Set(level.steps), level.y === TOP_MARGIN, level.layer === "input"];
    for (const timeStep of createRange(level.length)) {
      const [cx, className] = [getX(level, timeStep), fieldSteps.has(timeStep) ? "in-field" : ""];
      const attributes = isTop
        ? { class: `${className} selectable`, r: 7.5, onclick: () => selectTimeStep(timeStep) }
        : { class: className, r: 5 };
      dots.append(createSvgElement("circle", { cx, cy: level.y, ...attributes }));
      if (isInput)
        dots.append(createSvgElement("text", { x: cx, y: level.y + 19, class: `token ${className}` }, names[timeStep]));
    }
  }
  const size = { width: Math.floor(maxLength * pitch), height: getDiagramHeight(levels) };
  return createSvgElement("svg", { class: "figure-receptive-field", ...size }, links, dots);
}
