// A new network from the state_dict of a flat nn.Sequential. The user states everything that the file does not record.

import { validateRequest } from "../api/operations.js";
import { ApiError, callApi } from "../api/transport.js";
import { h } from "../lib/dom.js";
import { state } from "../state/store.js";
import { t } from "../lib/i18n.js";
import { createTable } from "./form.js";
import { createSequentialForm } from "./sequential-form.js";

/** @type {WeakMap<object, string | null>} */
const fileErrors = new WeakMap();

/**
 * Returns the reason why no choice can turn `arrays` into a network, or null if there is none.
 * @param {Record<string, NestedArray>} arrays
 * @param {AbortSignal} signal
 */
export async function fetchFileError(arrays, signal) {
  if (!fileErrors.has(arrays)) {
    const message = await callApi("infer", { body: { arrays }, signal }).then(
      () => null,
      (error) => {
        if (!(error instanceof ApiError) || error.status !== 422) throw error;
        return error.code === "unsupported" || error.code === "limit_exceeded" ? error.message : null;
      },
    );
    fileErrors.set(arrays, message);
  }
  return fileErrors.get(arrays) ?? null;
}

/**
 * @param {import("./types.js").ParseResult} parseResult
 * @param {import("./form.js").FormState} formState
 * @param {AbortSignal} signal
 * @returns {Promise<import("./types.js").Proposal>}
 */
export async function proposeNetwork({ arrays }, formState, signal) {
  const fileError = await fetchFileError(arrays, signal);
  if (fileError) return { form: [], notes: [fileError] };
  const { form, options, errors } = await createSequentialForm(arrays, formState, signal);
  if (errors.length) return { form, notes: errors };
  try {
    const { step: request, notes } = await callApi("infer", { body: { arrays, ...options }, signal });
    const requestWithData = await tryCurrentData(request, signal);
    const dataNote = requestWithData
      ? t("The data in the editor is compatible, so it is kept.")
      : t("The data is random numbers until you import yours.");
    form.push(createLayerTable(request.layers));
    return { form, notes: [...notes, dataNote], step: requestWithData ?? request, view: { name: "step" } };
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    return { form, notes: [error.message] };
  }
}

/**
 * The new network with the editor's custom data, or null if that request is invalid.
 * @param {StepRequest} network
 * @param {AbortSignal} signal
 */
async function tryCurrentData({ layers, params, loss }, signal) {
  const { input, target, lengths, labels } = state.step;
  if (!input) return null;
  const request = { layers, params, loss, input, target, lengths, labels };
  return validateRequest(request, signal).then(
    () => request,
    () => null,
  );
}

/** @param {LayerSpec[]} layers */
function createLayerTable(layers) {
  const rows = layers.map(({ name, type, units, filters, activation }) => [
    h("code", {}, name ?? ""),
    type,
    String(units ?? filters ?? ""),
    activation ?? "",
  ]);
  return createTable(t("Network"), [[t("Name"), t("Type"), t("Units"), t("Activation")]], rows, "matching");
}
