// A shared parameter's gradient: each time step's contribution, above the cumulative sum.

import { createButton, replaceChildren } from "../../lib/dom.js";
import { countElements, decodeArray } from "../../api/trace.js";
import { t } from "../../lib/i18n.js";
import { createLinearScale } from "../../components/heatmaps/color-scale.js";
import { formatMathSymbol } from "../../components/text.js";
import { createRange } from "./time-steps.js";
import { setFigureOption } from "./layer-figure.js";

/** @param {import("./layer-figure.js").LayerFigure} figure */
export function renderFigure(figure) {
  const { trace, layer } = figure;
  const names = [...trace.tensors.values()]
    .filter((tensor) => tensor.layer === layer.name && tensor.grad)
    .toSorted((first, second) => Number(second.family === "W_h") - Number(first.family === "W_h"))
    .map(({ name }) => name.slice(layer.name.length + 1));
  const tensor = trace.getTensor(`${layer.name}.${figure.getOption("parameter", names)}`);
  const createParameterSelect = () => figure.createOptionSelect("parameter", t("Parameter"), names, String);
  figure.maskUntilVisible({ address: `${tensor.name}.grad`, index: tensor.shape.map(() => 0) });
  if (!figure.controls.hasChildNodes()) replaceChildren(figure.controls, createParameterSelect());
  figure.fetchData(
    "pictures/shares",
    { parameter: tensor.name, first: figure.getOption("first", createRange(trace.timeStepCount)) },
    (response) => {
      replaceChildren(figure.controls, createParameterSelect(), createPager(response));
      replaceChildren(
        figure.caption,
        t(
          "All time steps share this parameter, so its gradient is the sum of one contribution per time step. The contributions cover the whole batch and use one color scale; the last cumulative sum is the gradient.",
        ),
      );
      figure.renderHeatmaps([
        { bands: [t("Contribution"), t("Cumulative")], columns: createColumns(tensor, response) },
      ]);
    },
  );
}

/** @param {ApiResponse<"pictures/shares">} response */
function createPager({ steps, page, first }) {
  if (steps <= page && !first) return [];
  const createPageButton = (
    /** @type {string} */ sign,
    /** @type {string} */ title,
    /** @type {number} */ firstStep,
    disabled = false,
  ) => createButton(sign, () => setFigureOption("first", firstStep), { class: "small", title, disabled });
  return [
    createPageButton("‹", t("Earlier steps"), Math.max(0, first - page), first === 0),
    t("Steps {first}–{last} of {steps}", { first: first + 1, last: Math.min(steps, first + page), steps }),
    createPageButton("›", t("Later steps"), first + page, first + page >= steps),
  ];
}

/**
 * @param {import("../../api/trace.js").Tensor} tensor
 * @param {ApiResponse<"pictures/shares">} response
 * @returns {import("../../components/heatmaps/cell-grid.js").Panel[][]}
 */
function createColumns({ name, symbol, axes, shape }, response) {
  const [contributions, sums] = [decodeArray(response.shares), decodeArray(response.sums)];
  const [contributionScale, sumScale] = [
    createLinearScale("gradient", [contributions]),
    createLinearScale("gradient", [sums]),
  ];
  const elementCount = countElements(shape);
  return createRange(contributions.length / elementCount).map((index) => {
    const timeStep = response.first + index + 1;
    const sliceStep = (/** @type {Float64Array} */ values) =>
      values.subarray(index * elementCount, (index + 1) * elementCount);
    const caption =
      timeStep === response.steps
        ? { symbol: formatMathSymbol(`∂L/∂${symbol}`), address: `${name}.grad` }
        : { symbol: formatMathSymbol(`t ≤ ${timeStep}`) };
    return [
      {
        axes,
        shape,
        symbol: formatMathSymbol(`t = ${timeStep}`),
        data: sliceStep(contributions),
        scale: contributionScale,
      },
      { axes, shape, ...caption, data: sliceStep(sums), scale: sumScale },
    ];
  });
}
