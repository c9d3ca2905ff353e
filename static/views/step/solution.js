// The worked solution: every computation of a small network's step, for reading or printing.

import { callApi } from "../../api/transport.js";
import { createButton, createEquation, replaceChildren, h, openModal } from "../../lib/dom.js";
import { formatNumber } from "../../lib/numbers.js";
import { t } from "../../lib/i18n.js";
import { formatArithmetic } from "../../components/arithmetic.js";
import { PHASE_LABELS } from "./player.js";

/**
 * Opens a dialog with the worked solution of `trace`.
 * @param {import("../../api/trace.js").Trace} trace
 */
export async function openSolutionDialog(trace) {
  const body = h("div", { class: "solution" }, t("Computing…"));
  openModal(t("Worked solution"), body).classList.add("wide", "printable");
  try {
    const stages = await callApi("solution", { body: { step: trace.request } });
    const titles = /** @type {Record<string, string>} */ ({ given: t("Given"), ...PHASE_LABELS });
    const sections = stages.map((stage, index) => [
      stage.phase !== stages[index - 1]?.phase && h("h3", {}, titles[stage.phase]),
      h(
        "section",
        {},
        h("p", {}, stage.description),
        stage.phase !== "given" && createEquation(stage.mathml),
        h("ul", {}, stage.cells.map(createSolutionItem)),
      ),
    ]);
    const conclusion = t("The loss is {before}, and {after} after the update.", {
      before: formatNumber(trace.response.loss, 9),
      after: formatNumber(trace.response.loss_after, 9),
    });
    replaceChildren(
      body,
      createButton(t("Print"), () => print(), { class: "primary no-print" }),
      sections.flat(),
      h("p", {}, h("b", {}, conclusion)),
    );
  } catch (error) {
    replaceChildren(body, h("p", { class: "error" }, /** @type {Error} */ (error).message));
  }
}

/** @param {ApiResponse<"solution">[number]["cells"][number]} explanation */
function createSolutionItem({ cell, value, terms }) {
  const expression = formatArithmetic(terms);
  const result = formatNumber(value, 6);
  return h(
    "li",
    {},
    h("code", {}, cell),
    expression && expression !== formatNumber(value, 4) ? ` = ${expression} = ` : " = ",
    h("b", {}, result),
  );
}
