// The "Check my backprop" view: it compares the user's arrays with the engine's, and shows the first wrong one.

import { callApi, createLatestTaskRunner } from "../../api/transport.js";
import { createButton, replaceChildren, h } from "../../lib/dom.js";
import { session } from "../../state/session.js";
import { subscribe, state } from "../../state/store.js";
import { t } from "../../lib/i18n.js";
import { HeatmapGrid } from "../../components/heatmaps/heatmap-grid.js";
import { createArrayInputCard } from "./array-input.js";
import { createArrayList } from "./array-list.js";
import { getUserArrays, setRefusedFile, getStorageLocation } from "./user-arrays.js";
import { areArraysOutdated } from "./prepare.js";
import { createComparisonGroups, createVerdict, createFirstMismatch } from "./result.js";
import { renderStarterCard } from "./starter-code.js";

/**
 * @typedef {import("../../api/trace.js").Trace} Trace
 * @typedef {object} CheckQuery
 * @property {Trace} trace
 * @property {import("./user-arrays.js").UserArrays} arrays
 * @property {ApiResponse<"check"> | null} result
 * @property {HTMLElement | null} status
 * @property {string} [selectedAddress] `view.check.shown` when it was last rendered
 */

const STORAGE_WARNINGS = {
  state: "",
  memory: t("Your arrays are too large to store in the URL. After a reload, submit them again."),
  lost: t("Your arrays were too large to store in the URL. Submit them again."),
};

/** @param {HTMLElement} root */
export function mount(root) {
  const runLatest = createLatestTaskRunner();
  const heatmapGrid = new HeatmapGrid();
  const [status, mismatch] = [h("div", { role: "status", tabindex: -1 }), h("div")];
  const details = h("section", { class: "card", hidden: true }, mismatch, heatmapGrid.element);
  const [list, starter] = [h("section", { class: "card", hidden: true }), h("section", { class: "card" })];
  const warning = h("p", { class: "warning" });
  let isPasteInvalid = false;
  const showVerdict = () => {
    status.focus({ preventScroll: true });
    root.scrollIntoView();
  };
  const arrayInput = createArrayInputCard(root, showVerdict, (isInvalid) => {
    if (isInvalid === isPasteInvalid) return;
    isPasteInvalid = isInvalid;
    renderResult();
  });
  replaceChildren(root, status, warning, details, list, starter, arrayInput.element);

  /** @type {CheckQuery | undefined} */
  let lastQuery;
  subscribe("theme", () => renderResult());
  subscribe("evaluated", () => !root.hidden && (session.error || lastQuery?.trace === session.trace) && renderResult());

  /**
   * The reason why a verdict on the current arrays would be misleading, or null.
   * @param {Trace} trace
   */
  function getSuspensionReason(trace) {
    const file = state.view.check?.refusedFile;
    if (!Object.keys(getUserArrays()).length) return null;
    if (session.error) return [h("p", {}, t("The edited network can't be run, so there is no verdict."))];
    if (isPasteInvalid) return [h("p", {}, t("The pasted text can't be read, so there is no verdict."))];
    if (typeof file === "string")
      return [
        h("p", {}, t("{file} can't be read, so there is no verdict on it.", { file })),
        createButton(t("Check my previous arrays"), () => setRefusedFile(), { class: "small" }),
      ];
    if (areArraysOutdated(trace.request))
      return [h("p", {}, t("Your arrays are from the previous numbers. Run your code on the new given.npz."))];
    return null;
  }

  function renderResult() {
    if (!lastQuery) return;
    const { trace, arrays } = lastQuery;
    const suspension = getSuspensionReason(trace);
    const result = suspension ? null : lastQuery.result;
    const content = suspension ? h("div", { class: "diagnosis suspended" }, suspension) : lastQuery.status;
    if (status.firstChild !== content) replaceChildren(status, content);
    lastQuery.selectedAddress = state.view.check?.shown;
    const addresses = Object.keys(result?.arrays ?? {});
    const candidates = [lastQuery.selectedAddress, result?.first_wrong, addresses.at(-1)];
    const address = candidates.find((candidate) => candidate && addresses.includes(candidate)) ?? "";
    const array = result?.arrays[address];
    list.hidden = Object.keys(arrays).length === 0;
    replaceChildren(list, createArrayList(trace, result, address));
    details.hidden = !array?.mine;
    replaceChildren(mismatch, array && [h("header", {}, h("h2", {}, address)), createFirstMismatch(address, array)]);
    heatmapGrid.render(address, array ? createComparisonGroups(trace, address, array) : []);
  }

  /** @param {CheckQuery} query */
  function runCheck(query) {
    const { trace, arrays } = query;
    const matchedArrays = Object.entries(arrays).filter(([address]) => trace.hasArray(address));
    const body = { step: trace.request, mine: Object.fromEntries(matchedArrays) };
    const finishCheck = (/** @type {HTMLElement | null} */ content) => {
      query.status = content;
      root.dataset.checking = "false";
      renderResult();
    };
    root.dataset.checking = "true";
    query.status = h("div", { class: "diagnosis" }, h("h2", {}, t("Checking your arrays…")));
    replaceChildren(status, query.status);
    runLatest(
      async (signal) => {
        if (matchedArrays.length)
          query.result = await callApi("check", { body, parameters: { encoding: "base64" }, signal });
        finishCheck(query.result && createVerdict(query.result, trace));
      },
      (error) => {
        const retryButton = createButton(t("Check again"), () => runCheck(query), { class: "small" });
        finishCheck(h("div", { class: "diagnosis wrong" }, h("p", {}, error.message), retryButton));
      },
    );
  }

  return (/** @type {Trace} */ trace) => {
    replaceChildren(warning, STORAGE_WARNINGS[getStorageLocation()] || null);
    if (trace !== lastQuery?.trace) {
      renderStarterCard(starter, trace);
      arrayInput.updateAddresses(trace);
    }
    if (trace !== lastQuery?.trace || getUserArrays() !== lastQuery.arrays) {
      runCheck((lastQuery = { trace, arrays: getUserArrays(), result: null, status: null }));
    } else if (root.dataset.checking === "false") {
      const isAnotherArrayShown = state.view.check?.shown !== lastQuery.selectedAddress;
      renderResult();
      if (isAnotherArrayShown) details.scrollIntoView({ block: "nearest" });
    }
  };
}
