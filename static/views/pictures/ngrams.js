// Each filter's maximum activation over time, and the tokens in its window there.

import { createButton, replaceChildren, h } from "../../lib/dom.js";
import { formatNumber } from "../../lib/numbers.js";
import { selectCell } from "../../state/selection.js";
import { getCurrentSample } from "../../state/session.js";
import { t } from "../../lib/i18n.js";
import { getTimeStepLabels } from "./time-steps.js";

/** The number of tokens shown on each side of an n-gram, and from each end of a long one. */
const CONTEXT_TOKEN_COUNT = 8;

/** @param {import("./layer-figure.js").LayerFigure} figure */
export function renderFigure(figure) {
  const address = `${figure.layer.name}.a.value`;
  const sample = getCurrentSample();
  figure.maskUntilVisible({ address, index: [sample, 0, 0] });
  figure.fetchData("pictures/ngrams", figure.baseQuery, (ngrams) => {
    const names = getTimeStepLabels(figure.trace, "input.a", sample);
    const rows = ngrams.map(({ step, value, tokens }, filter) => {
      const cell = `${address}[${sample},${step},${filter}]`;
      const isInactive = value === 0 && figure.trace.getTensorByAddress(address).activation === "relu";
      return h(
        "tr",
        {},
        h("th", { scope: "row" }, filter + 1),
        h(
          "td",
          {},
          createButton(formatNumber(value), () => selectCell(cell), { class: "link", "data-key": cell }),
        ),
        h("td", { class: "excerpt" }, isInactive ? t("inactive on this sample") : createExcerpt(names, tokens)),
      );
    });
    const headings = [t("Filter"), t("Max activation"), t("Tokens at the argmax")];
    const head = h(
      "tr",
      {},
      headings.map((name) => h("th", { scope: "col" }, name)),
    );
    const table = h("table", { class: "numbers" }, h("thead", {}, head), h("tbody", {}, rows));
    replaceChildren(figure.body, h("div", { class: "table-scroll figure-ngrams" }, table));
    replaceChildren(
      figure.caption,
      t(
        "A filter depends only on its window, so it detects an n-gram. Max pooling over time keeps this activation and discards its position.",
      ),
    );
  });
}

/**
 * @param {string[]} names
 * @param {number[]} tokens
 */
function createExcerpt(names, tokens) {
  const windowSteps = new Set(tokens);
  const ends = [tokens[0] ?? 0, tokens.at(-1) ?? 0];
  const isInContext = (/** @type {number} */ step) => ends.some((end) => Math.abs(step - end) <= CONTEXT_TOKEN_COUNT);
  return names.flatMap((name, step) => {
    if (isInContext(step)) return [h(windowSteps.has(step) ? "mark" : "span", {}, name), " "];
    return step === 0 || isInContext(step - 1) ? ["… "] : [];
  });
}
