// Pooling's forward and backward pass: the argmax positions, and δ upsampled to the input's shape.

import { replaceChildren } from "../../lib/dom.js";
import { getCurrentSample } from "../../state/session.js";
import { decodeArray, unravelIndex } from "../../api/trace.js";
import { t } from "../../lib/i18n.js";
import { createPanel } from "../../components/heatmaps/panels.js";
import { FRACTION_SCALE, getMaxAbs } from "../../components/heatmaps/color-scale.js";
import { formatMathSymbol } from "../../components/text.js";

/** More outlines than this would hide the input, so the argmax mask gets a separate heatmap. */
const MAX_OUTLINED_ARGMAX_COUNT = 100;

/** @param {import("./layer-figure.js").LayerFigure} figure */
export function renderFigure(figure) {
  const { trace, layer } = figure;
  const sample = getCurrentSample();
  figure.maskUntilVisible({ address: `${layer.input}.delta`, index: [] });
  figure.fetchData("pictures/upsampling", figure.baseQuery, ({ delta, wins }) => {
    const x = {
      ...createPanel(trace, `${layer.input}.value`, sample),
      symbol: formatMathSymbol("x"),
      title: t("input"),
    };
    const a = createPanel(trace, `${layer.name}.a.value`, sample, x.scale);
    const deltaA = createPanel(trace, `${layer.name}.a.delta`, sample);
    /** The panels of a column share one shape, so `values` is stored at the sample's offset in a full batch. */
    const createInputShapedPanel = (/** @type {ArrayLike<number>} */ values) => {
      const data = new Float64Array(x.data.length);
      data.set(values, sample * values.length);
      return { ...x, address: undefined, title: undefined, data };
    };
    const argmaxMask = createInputShapedPanel(wins ? decodeArray(wins).map(Math.sign) : []);
    const argmaxOffsets = [...argmaxMask.data.keys()].filter((offset) => argmaxMask.data[offset]);
    const isOutlined = argmaxOffsets.length <= MAX_OUTLINED_ARGMAX_COUNT;
    if (isOutlined)
      x.outlines = argmaxOffsets.map((offset) => ({ className: "argmax", first: unravelIndex(offset, x.shape) }));
    const deltaX = { ...createInputShapedPanel(decodeArray(delta)), symbol: formatMathSymbol("∂L/∂x") };
    deltaX.scale = deltaA.scale = { palette: "gradient", limit: Math.max(deltaA.scale.limit, getMaxAbs(deltaX.data)) };
    const maskColumns = isOutlined ? [] : [[{ ...argmaxMask, symbol: "", title: t("argmax"), scale: FRACTION_SCALE }]];
    figure.renderHeatmaps([
      { bands: [t("Forward"), t("Backward")], columns: [[x, deltaX], ...maskColumns, [a, deltaA]] },
    ]);
    replaceChildren(
      figure.caption,
      wins
        ? t(
            "Each window's argmax is marked. In the backward pass it receives all of its output's δ, and the other cells receive 0. In a tie, the first maximum is used.",
          )
        : t("In the backward pass, each output's δ is divided equally among the cells that it averaged."),
    );
  });
}
