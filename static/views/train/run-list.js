// The table of stored runs, including those on other data, which the charts do not show.

import { createButton, replaceChildren, h } from "../../lib/dom.js";
import { formatNumber, formatCount } from "../../lib/numbers.js";
import { describeLayers, listDifferingSettings, formatChoice } from "../../state/request-labels.js";
import { t, translatePlural } from "../../lib/i18n.js";
import { MAX_RUN_COUNT } from "./storage.js";

const MAX_SETTING_COUNT = 4;

/**
 * @param {HTMLElement} root
 * @param {import("./trainer.js").Trainer} trainer
 */
export function mountRunList(root, trainer) {
  const [hint, body] = [h("span", { class: "hint" }), h("tbody")];
  const titles = [t("Network"), t("Updates"), t("Loss"), t("Actions")].map((title) => h("th", { scope: "col" }, title));
  root.append(
    h("header", {}, h("h2", {}, t("Saved runs")), hint),
    h("table", { class: "numbers train-runs" }, h("thead", {}, h("tr", {}, titles)), body),
  );

  return () => {
    const { runs, hasStorageError } = trainer.runStore;
    root.hidden = !runs.length;
    hint.textContent = hasStorageError
      ? t("The browser's storage is blocked or full, so new runs last only until a reload.")
      : translatePlural(
          "This browser keeps the {count} most recently used run, or fewer if they are large.",
          "This browser keeps the {count} most recently used runs, or fewer if they are large.",
          MAX_RUN_COUNT,
        );
    const labels = describeRuns(runs);
    const rows = runs.map((run, rowIndex) => {
      const { index, metrics } = run.lastCheckpoint;
      const createLink = (/** @type {string} */ text, /** @type {() => unknown} */ action) =>
        createButton(text, action, {
          class: "link",
          "data-key": `${text} ${run.header.id}`,
          disabled: Boolean(trainer.job),
        });
      return h(
        "tr",
        { "aria-current": String(run === trainer.run) },
        h("th", { scope: "row" }, `${rowIndex + 1}. ${labels[rowIndex]}`),
        h("td", {}, run.firstIndex ? `${formatCount(run.firstIndex)}–${formatCount(index)}` : formatCount(index)),
        h("td", {}, formatNumber(metrics.loss)),
        h(
          "td",
          {},
          createLink(t("Open"), () => trainer.selectCheckpoint(run, run.lastCheckpoint)),
          createLink(t("Delete"), () => trainer.removeRun(run)),
        ),
      );
    });
    replaceChildren(body, rows.reverse());
  };
}

/**
 * Each run's data and layers, and its settings that differ from those of runs with the same data and layers.
 * @param {import("./run.js").Run[]} runs
 */
function describeRuns(runs) {
  const titles = runs.map(
    ({ request: step }) => `${step.data ? formatChoice(step.data.task) : t("own data")} · ${describeLayers(step)}`,
  );
  return runs.map(({ request: step }, index) => {
    const similarSteps = runs.filter((_, other) => titles[other] === titles[index]).map((run) => run.request);
    return [titles[index], ...listDifferingSettings([step, ...similarSteps])[0].slice(0, MAX_SETTING_COUNT)].join(
      " · ",
    );
  });
}
