// The whole request as JSON, to read, copy or edit.

import { validateRequest } from "../api/operations.js";
import { ApiError } from "../api/transport.js";
import { createButton, h, openModal } from "../lib/dom.js";
import { setAtPath } from "../lib/paths.js";
import { amendEdit, updateRequest, state } from "../state/store.js";
import { t } from "../lib/i18n.js";

export function openJsonEditor() {
  const textarea = h(
    "textarea",
    { class: "code", rows: 22, spellcheck: "false", "aria-label": t("Request JSON") },
    state.drafts[""]?.text ?? formatJson(state.step),
  );
  // The draft of the whole request has the empty path. Only Apply uses it, and any edit of the request ends it.
  const setDraft = (/** @type {string | undefined} */ text) =>
    amendEdit({ drafts: setAtPath(state.drafts, [""], text && { path: [], text, status: "verified" }) });
  textarea.addEventListener("input", () => setDraft(textarea.value || undefined));
  const discardDraft = () => {
    setDraft(undefined);
    textarea.value = formatJson(state.step);
    error.textContent = "";
  };
  const error = h("p", { class: "error", role: "alert" });
  const applyJson = async () => {
    try {
      const request = JSON.parse(textarea.value);
      await validateRequest(Object(request));
      updateRequest(request);
      dialog.close();
    } catch (cause) {
      const { message } = /** @type {Error} */ (cause);
      error.textContent = cause instanceof ApiError ? message : t("JSON syntax error: {reason}", { reason: message });
    }
  };
  const description = h("p", { class: "muted" }, t("This is the body of POST /api/step."));
  const dialog = openModal(
    t("Request JSON"),
    description,
    textarea,
    error,
    h(
      "footer",
      {},
      createButton(t("Discard the typed text"), discardDraft),
      createButton(t("Apply"), applyJson, { class: "primary" }),
    ),
  );
}

/**
 * JSON with a line for each layer and each row of numbers.
 * @param {unknown} value
 * @returns {string}
 */
function formatJson(value, indent = "") {
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  const isList = Array.isArray(value);
  const entries = Object.entries(value).map(
    ([key, child]) => (isList ? "" : `${JSON.stringify(key)}: `) + formatJson(child, `${indent}  `),
  );
  const [start, end] = isList ? "[]" : "{}";
  const isFlat = Object.values(value).every((child) => child === null || typeof child !== "object");
  const line = entries.join(", ");
  if (isFlat || (line.length < 60 && !line.includes("\n"))) return start + line + end;
  return `${start}\n${indent}  ${entries.join(`,\n${indent}  `)}\n${indent}${end}`;
}
