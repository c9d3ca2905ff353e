// The output size formula, evaluated for one layer.

import { createEquation, replaceChildren, h } from "../../lib/dom.js";
import { formatCount } from "../../lib/numbers.js";
import { t, translatePlural } from "../../lib/i18n.js";

/** @param {import("./layer-figure.js").LayerFigure} figure */
export function renderFigure(figure) {
  figure.fetchData(
    "pictures/size",
    figure.baseQuery,
    ({ axes, mathml: [generalFormula, ...formulas], parameters, dense_parameters: denseCount }) => {
      /** @type {Record<string, string>} */
      const names = { row: t("Output rows"), col: t("Output columns"), time: t("Output steps") };
      const createRow = (/** @type {string} */ name, /** @type {string} */ formula, note = "") =>
        h(
          "div",
          {},
          h("span", { class: "eyebrow" }, name),
          createEquation([formula]),
          note && h("p", { class: "hint" }, note),
        );
      const rows = axes.map(({ axis, dropped }, index) =>
        createRow(
          names[axis],
          formulas[index],
          dropped ? t("Trailing positions dropped: {count}", { count: dropped }) : "",
        ),
      );
      replaceChildren(
        figure.body,
        h("div", { class: "figure-output-size" }, createRow(t("General formula"), generalFormula), rows),
      );
      replaceChildren(
        figure.caption,
        t("n is the input size, p the total padding, d the dilation, k the kernel size and s the stride."),
        " ",
        parameters > 0 &&
          translatePlural(
            "This layer has {count} parameter; a dense layer between the same input and output would have {dense}.",
            "This layer has {count} parameters; a dense layer between the same input and output would have {dense}.",
            parameters,
            { dense: formatCount(denseCount) },
          ),
      );
    },
  );
}
