// A finding's remedies. The server tests each by training, so they are fetched after the step has rendered.

import { callApi } from "../../api/transport.js";
import { createButton, h } from "../../lib/dom.js";
import { t } from "../../lib/i18n.js";

/**
 * @typedef {Required<ApiResponse<"remedies">[number]>} Finding
 * @typedef {Finding["remedies"][number]} Remedy
 * @typedef {Finding["withheld"][number]} WithheldRemedy
 * @typedef {Remedy["trial"]} Trial
 * @typedef {Trial["before"]} Measurement
 */

const DEBOUNCE_MS = 300;

/** @type {WeakMap<StepRequest, Finding[]>} The response of /api/remedies for each request, shared by the views. */
export const remedyCache = new WeakMap();

/**
 * Stores the findings of `request`, with their remedies, in `remedyCache`. Sends nothing if `signal` aborts within
 * DEBOUNCE_MS.
 * @param {StepRequest} request
 * @param {AbortSignal} signal
 */
export async function fetchRemedies(request, signal) {
  await new Promise((resolve) => setTimeout(resolve, DEBOUNCE_MS));
  signal.throwIfAborted();
  remedyCache.set(request, /** @type {Finding[]} */ (await callApi("remedies", { body: { step: request }, signal })));
}

/**
 * Creates a button for each offered remedy, and a collapsed list of every trial's result.
 * @param {Finding} finding
 * @param {(remedy: Remedy) => void} applyRemedy
 */
export function createRemedyControls({ remedies, withheld }, applyRemedy) {
  if (!remedies.length && !withheld.length) return [createStatus(t("No standard remedy applies."))];
  const buttons = remedies.map((remedy) =>
    createButton(remedy.label, () => applyRemedy(remedy), {
      class: "small",
      "data-verdict": remedy.trial.verdict,
      "aria-description": remedy.trial.summary,
    }),
  );
  const results = [
    ...remedies.map(({ label, trial }) => createResultItem(label, trial.verdict, trial.summary)),
    ...withheld.map(({ label, trial, reason }) => createResultItem(label, trial?.verdict ?? "untried", reason)),
  ];
  const counts = { offered: remedies.length, total: results.length };
  const summary = withheld.every(({ trial }) => trial)
    ? t("Trial results: {offered} of {total} offered", counts)
    : t("Not all could be tried: {offered} of {total} offered", counts);
  return [...buttons, h("details", { class: "trials" }, h("summary", {}, summary), h("ul", {}, results))];
}

/** @param {string} text */
export function createStatus(text) {
  return h("span", { class: "muted", role: "status" }, text);
}

/** @param {Trial["verdict"] | "untried"} verdict */
export function createVerdictBadge(verdict) {
  const labels = {
    helpful: t("Effective"),
    neutral: t("No clear improvement"),
    ineffective: t("Ineffective"),
    harmful: t("Harmful"),
    untried: t("Not tried"),
  };
  return h("span", { class: "trial-verdict", "data-verdict": verdict }, labels[verdict]);
}

/**
 * @param {string} label
 * @param {Trial["verdict"] | "untried"} verdict
 * @param {string} summary
 */
function createResultItem(label, verdict, summary) {
  return h("li", {}, createVerdictBadge(verdict), " ", h("strong", {}, label), h("br"), summary);
}
