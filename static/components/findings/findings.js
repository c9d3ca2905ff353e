// The findings bar: each training problem with its location and remedies, and the outcome of the applied remedy.

import { createLatestTaskRunner } from "../../api/transport.js";
import { createButton, replaceChildren, h } from "../../lib/dom.js";
import { CONFLICT, isEqual, revertChange } from "../../lib/paths.js";
import { selectCell } from "../../state/selection.js";
import { session } from "../../state/session.js";
import { getCurrentEntry, updateRequest, subscribe, state } from "../../state/store.js";
import { isDarkTheme } from "../theme.js";
import { t } from "../../lib/i18n.js";
import { createRemedyControls, createStatus, createVerdictBadge, fetchRemedies, remedyCache } from "./remedies.js";

/**
 * @typedef {import("../../api/trace.js").Trace} Trace
 * @typedef {import("./remedies.js").Remedy} Remedy
 * @typedef {import("./remedies.js").Finding} Finding
 * @typedef {{finding: Finding, remedy: Remedy, before: Trace, after: StepRequest, documentId: number}} AppliedRemedy
 *   `after` is the changed request
 */

/** @type {Record<string, string>} */
const FINDING_LABELS = {
  overflow: t("Overflow"),
  exploding: t("Exploding gradient"),
  vanishing: t("Vanishing gradient"),
  saturated: t("Saturated units"),
  dead: t("Dead ReLUs"),
  copies: t("Identical units"),
};

/** @type {AppliedRemedy | null} */
let applied = null;

/**
 * Mounts the findings bar in `root`, and returns its render function.
 * @param {HTMLElement} root
 * @returns {(trace: Trace) => void}
 */
export function mountFindings(root) {
  const [runLatestComparison, runLatestTrials] = [createLatestTaskRunner(), createLatestTaskRunner()];
  let loadRemedies = () => {};
  // An edit cancels the trials, which would delay it. If it is rejected, the previous trace stays, so they restart.
  subscribe("step", () => {
    runLatestTrials(async () => {}, console.error);
    updateButtons(root);
  });
  subscribe("evaluated", () => loadRemedies());
  /** @type {unknown[]} */
  let renderedInputs = [];
  root.classList.add("findings");

  /** @param {Trace} trace */
  function renderFindings(trace) {
    const visibleRemedy = applied?.after === trace.request ? applied : null;
    const inputs = [trace, applied, isDarkTheme()];
    if (inputs.every((input, index) => input === renderedInputs[index])) return;
    renderedInputs = inputs;
    const [details, hadFocus] = [h("div"), root.contains(document.activeElement)];
    const dismissOutcome = () => {
      applied = null;
      renderFindings(trace);
    };
    /** @type {Finding[]} */
    const findings = /** @type {import("./remedies.js").Finding[]} */ (trace.response.findings);
    const containers = findings.map(() => h("div", { class: "remedies" }));
    loadRemedies = () => {
      if (trace === session.trace && findings.length) showRemedies(containers, trace, runLatestTrials);
    };
    loadRemedies();
    replaceChildren(
      root,
      applied &&
        isRemedyRevertible(applied) &&
        createRemedyCard(
          applied.remedy.label,
          dismissOutcome,
          visibleRemedy ? [createRemedyOutcome(visibleRemedy, findings), details] : [],
        ),
      findings.map((finding, index) => createFindingRow(finding, containers[index])),
    );
    updateButtons(root);
    if (hadFocus && !root.contains(document.activeElement)) root.querySelector("button")?.focus();
    runLatestComparison(
      async (signal) =>
        visibleRemedy &&
        (await import("../charts/remedy-comparison.js")).renderRemedyComparison(details, visibleRemedy, signal),
      (error) => replaceChildren(details, h("p", { class: "error" }, error.message)),
    );
  }
  return renderFindings;
}

/** Returns the current request without the last remedy's change, or CONFLICT if a later edit changed the same field. */
function revertRemedy() {
  return applied ? revertChange(applied.before.request, applied.after, state.step) : CONFLICT;
}

/**
 * Whether the request still contains the remedy's change. Its evidence is shown only until the next edit.
 * @param {AppliedRemedy} remedy
 */
function isRemedyRevertible({ after, documentId }) {
  if (after === session.trace?.request) return true;
  const reverted = revertRemedy();
  return documentId === getCurrentEntry().documentId && reverted !== CONFLICT && !isEqual(reverted, state.step);
}

/**
 * Disables the buttons that would overwrite a pending or rejected edit.
 * @param {HTMLElement} root
 */
function updateButtons(root) {
  const isStale = state.step !== session.trace?.request;
  root.querySelectorAll("button[data-verdict]").forEach((button) => button.toggleAttribute("disabled", isStale));
  root.querySelector(".undo-remedy")?.toggleAttribute("disabled", revertRemedy() === CONFLICT);
}

/**
 * Fills each container with its finding's remedies, which are fetched first unless they are cached.
 * @param {HTMLElement[]} containers one for each finding of `trace`
 * @param {Trace} trace
 * @param {ReturnType<typeof createLatestTaskRunner>} runLatest
 */
function showRemedies(containers, trace, runLatest) {
  const fillContainers = (/** @type {(index: number) => HTMLElement[]} */ createContent, isBusy = false) =>
    containers.forEach(
      (container, index) => (replaceChildren(container, createContent(index)).ariaBusy = String(isBusy)),
    );
  const createControls = (/** @type {Finding} */ finding) =>
    createRemedyControls(finding, (remedy) => {
      const { documentId } = getCurrentEntry();
      applied = { finding, remedy, before: trace, after: { ...trace.request, ...remedy.change }, documentId };
      updateRequest(applied.after);
    });
  const findings = remedyCache.get(trace.request);
  if (findings) {
    fillContainers((index) => createControls(findings[index]));
    return containers.forEach(updateButtons);
  }
  const refreshRemedies = () => showRemedies(containers, trace, runLatest);
  fillContainers(() => [createStatus(t("Trying remedies…"))], true);
  runLatest(
    (signal) => fetchRemedies(trace.request, signal).then(refreshRemedies),
    (error) =>
      fillContainers(() => [
        createStatus(t("The remedies could not be tried. {reason}", { reason: error.message })),
        createButton(t("Try the remedies again"), refreshRemedies, { class: "small" }),
      ]),
  );
}

/**
 * @param {Finding} finding
 * @param {HTMLElement} remedies
 */
function createFindingRow({ kind, message, cell }, remedies) {
  const revealButton = createButton(t("Show the cell"), () => selectCell(String(cell), { reveal: true }), {
    class: "link",
    "data-key": kind,
  });
  return h(
    "div",
    { class: "finding", "data-kind": kind, role: "group", "aria-label": FINDING_LABELS[kind] },
    h("p", {}, h("b", {}, FINDING_LABELS[kind]), " ", message, " ", revealButton),
    remedies,
  );
}

/**
 * @param {string} label
 * @param {() => void} dismissCard
 * @param {HTMLElement[]} content
 */
function createRemedyCard(label, dismissCard, content) {
  const header = h(
    "header",
    {},
    h("h2", {}, label),
    createButton(t("Undo"), () => updateRequest(revertRemedy()), { class: "small picker undo-remedy" }),
    createButton(t("Keep"), dismissCard, { class: "small" }),
  );
  return h("section", { class: "card remedy-outcome", "aria-label": label }, header, content);
}

/**
 * @param {AppliedRemedy} applied
 * @param {Finding[]} findings those of the request with the remedy applied
 */
function createRemedyOutcome({ finding, remedy: { trial }, before }, findings) {
  const remaining = findings.find(({ kind }) => kind === finding.kind);
  const verdict = remaining?.message ?? t("{finding}: no longer found.", { finding: FINDING_LABELS[finding.kind] });
  const newFindings = findings
    .filter(({ kind }) => !before.response.findings.some((earlier) => earlier.kind === kind))
    .map(({ kind }) => t("New finding: {finding}.", { finding: FINDING_LABELS[kind] }));
  return h(
    "dl",
    {},
    h("dt", {}, t("Before the remedy")),
    h("dd", {}, finding.message),
    h("dt", {}, t("After the remedy")),
    h("dd", {}, [verdict, ...newFindings].join(" ")),
    h("dt", {}, t("Trial")),
    h(
      "dd",
      { class: trial.verdict === "helpful" && "effective" },
      createVerdictBadge(trial.verdict),
      " ",
      trial.summary,
    ),
  );
}
