// The import dialog: parses a file or text, previews the result, and changes the state only on confirmation.

import { validateRequest } from "../api/operations.js";
import { callApi, createLatestTaskRunner } from "../api/transport.js";
import { createButton, replaceChildren, h, openModal } from "../lib/dom.js";
import { showNotification } from "../state/notifications.js";
import { session } from "../state/session.js";
import { updateRequest, openDocument, state } from "../state/store.js";
import { t } from "../lib/i18n.js";
import { proposeData } from "./data.js";
import { openFilePicker } from "../components/file-transfer.js";
import { openSavedState, checkFileSize, parseSavedFile } from "./files.js";
import { FormState } from "./form.js";
import { prepareImage } from "./image.js";
import { proposeWeights } from "./weights.js";

/** @import { ParseResult, Proposal } from "./types.js" */

const DEBOUNCE_MS = 200;

/** @type {((file: File) => void) | null} Passes a file to the open dialog. */
let dialogFileHandler = null;

/** @param {File} file */
export async function importDroppedFile(file) {
  try {
    const saved = !dialogFileHandler && (await parseSavedFile(file));
    if (saved) return await openSavedState(saved);
    if (!dialogFileHandler) openImportDialog();
    dialogFileHandler?.(file);
  } catch (error) {
    showNotification(/** @type {Error} */ (error).message);
  }
}

/** @param {string} [destination] a field of the request, or "weights"; by default, inferred from the arrays' names */
export function openImportDialog(destination) {
  /** @type {Blob} */
  let source = new Blob();
  /** @type {Promise<ParseResult> | null} */
  let parsePromise = null;
  /** @type {string | undefined} The header choice that `parsePromise` was requested with. */
  let requestedHeader;
  const runLatest = createLatestTaskRunner();
  const formState = new FormState(updatePreview);
  const textarea = h("textarea", {
    class: "code",
    rows: 4,
    wrap: "off",
    spellcheck: "false",
    "aria-label": t("Text to import"),
    placeholder: t("Paste a printout, Python or MATLAB text, or spreadsheet cells."),
    oninput: () => setSource(new Blob([textarea.value.trim() && textarea.value]), DEBOUNCE_MS),
    onpaste: (/** @type {ClipboardEvent} */ { clipboardData: data }) =>
      data?.files[0] && !data.types.includes("text/plain") && setSourceFile(data.files[0]),
  });
  const [destinationContainer, result, notes] = [
    h("div"),
    h("div"),
    h("ul", { class: "import-notes", "aria-live": "polite" }),
  ];
  const [name, error] = [h("span", { class: "hint" }), h("p", { class: "error", role: "alert" })];
  const importButton = h("button", { type: "button", class: "primary" }, t("Import"));
  const picker = h(
    "div",
    { class: "import-file" },
    createButton(t("Choose a file…"), () => openFilePicker(setSourceFile)),
    name,
  );
  const footer = h(
    "footer",
    {},
    createButton(t("Cancel"), () => dialog.close()),
    importButton,
  );
  const dialog = openModal(
    t("Import data or weights"),
    destinationContainer,
    textarea,
    picker,
    result,
    notes,
    error,
    footer,
  );
  dialog.classList.add("import");
  dialog.addEventListener("close", () => (dialogFileHandler = null));
  dialogFileHandler = setSourceFile;
  setSource(source, 0);
  textarea.focus();

  /** @param {File} file */
  function setSourceFile(file) {
    textarea.value = "";
    setSource(file, 0);
  }

  /**
   * @param {Blob} nextSource
   * @param {number} delayMs
   */
  function setSource(nextSource, delayMs) {
    [source, parsePromise] = [nextSource, null];
    for (const key of formState.values.keys())
      if (!["destination", "transposed"].includes(key)) formState.values.delete(key);
    name.textContent =
      nextSource instanceof File ? nextSource.name : t("Or drop one: CSV, JSON, .npy, .npz, .safetensors, PNG, JPEG");
    importButton.disabled = true;
    updatePreview(delayMs);
  }

  /** @param {ParseResult} [parseResult] */
  function showDestination(parseResult) {
    /** @type {[string, string][]} */
    const options = [
      ["input", t("Input")],
      ["target", t("Target")],
      ["weights", t("Weights")],
    ];
    if (session.trace?.layers.some((layer) => layer.type === "encoder_decoder"))
      options.splice(1, 0, ["decoder_input", t("Decoder input")]);
    const isModel = Object.keys(parseResult?.arrays ?? {}).some((key) => /weight|(^|\.)W/.test(key));
    const destinationSelect = formState.createSelect(
      "destination",
      t("Use as"),
      options,
      destination ?? (isModel ? "weights" : "input"),
    );
    replaceChildren(destinationContainer, destinationSelect.createRow());
    return destinationSelect.value;
  }

  function updatePreview(delayMs = 0) {
    importButton.disabled = true;
    showDestination();
    const renderPreview = async (/** @type {AbortSignal} */ signal) => {
      await new Promise((resolve) => setTimeout(resolve, delayMs));
      signal.throwIfAborted();
      /** @type {Proposal} */
      const preview = { form: [], notes: [] };
      const errorMessage = await buildProposal(preview, signal).catch((cause) => cause.message);
      if (signal.aborted) return;
      const scrollLeft = result.querySelector(".table-scroll")?.scrollLeft ?? 0;
      replaceChildren(result, preview.form);
      result.querySelector(".table-scroll")?.scrollTo({ left: scrollLeft });
      replaceChildren(
        notes,
        preview.notes.map((note) => h("li", {}, note)),
      );
      error.textContent = errorMessage ?? "";
      importButton.disabled = !preview.step;
      importButton.onclick = () => {
        applyProposal(preview);
        dialog.close();
      };
    };
    runLatest(renderPreview, () => {});
  }

  /**
   * Fills `preview` incrementally, so that after an error it still has the controls that can correct it.
   * @param {Proposal} preview
   * @param {AbortSignal} signal
   */
  async function buildProposal(preview, signal) {
    if (!(source instanceof File) && !source.size) return;
    if (!session.trace) throw new Error(t("The current network is invalid. Correct its error first."));
    const saved = await parseSavedFile(source);
    if (saved) {
      await validateRequest(saved.step, signal);
      Object.assign(preview, saved, {
        isSaved: true,
        notes: [t("This is a whole network. It will replace the current one.")],
      });
      return;
    }
    if (source instanceof File) checkFileSize(source);
    const image = await prepareImage(source, formState, session.trace);
    signal.throwIfAborted();
    preview.form.push(...(image?.form ?? []));
    const parseResult = image ? image.postprocessResult(await fetchParseResult(image.file)) : await readSource(preview);
    signal.throwIfAborted();
    preview.notes.push(...(parseResult.notes ?? []));
    const field = showDestination(parseResult);
    const cellError = parseResult.columns?.find((column) => column.error)?.error;
    if (field === "weights" && cellError) throw new Error(cellError);
    const proposal =
      field === "weights"
        ? await proposeWeights(parseResult, formState, session.trace, signal)
        : proposeData(field, parseResult, formState, session.trace);
    preview.form.push(...proposal.form);
    preview.notes.push(...proposal.notes);
    if (proposal.error) throw new Error(proposal.error);
    if (!proposal.step) return;
    const repaired = await callApi("fit", { body: { step: proposal.step }, signal });
    preview.notes.push(...repaired.notes);
    Object.assign(preview, { step: repaired.step, view: proposal.view });
  }

  /**
   * Reads the source, and adds a table's header control to `preview`, also if the read fails.
   * @param {Proposal} preview
   */
  async function readSource(preview) {
    const header = formState.values.get("header") || undefined;
    if (header !== requestedHeader) {
      [parsePromise, requestedHeader] = [null, header];
      for (const key of formState.values.keys()) if (key.includes("-column")) formState.values.delete(key);
    }
    /** @type {[string, string][]} */
    const options = [
      ["true", t("column names")],
      ["false", t("data")],
    ];
    const addControl = (/** @type {string} */ value) =>
      preview.form.push(
        formState
          .createSelect("header", t("First row"), value ? options : [["", t("Choose…")], ...options], value)
          .createRow(),
      );
    try {
      const parseResult = await (parsePromise ??= fetchParseResult(source, header));
      if (parseResult.columns || header) addControl(String(parseResult.header));
      return parseResult;
    } catch (cause) {
      parsePromise = null;
      if (header || /** @type {import("../api/transport.js").ApiError} */ (cause).code === "ambiguous_input")
        addControl(header ?? "");
      throw cause;
    }
  }
}

/** @param {Proposal} proposal */
function applyProposal({ step: request = state.step, view, isSaved }) {
  if (isSaved && view) return openDocument({ step: request, view });
  const clearedView = Object.fromEntries(Object.keys(state.view).map((key) => [key, undefined]));
  updateRequest(request, { view: view && { ...clearedView, ...view } });
}

/**
 * @param {Blob} source
 * @param {string} [header] "true" or "false"; without it, the server detects a header
 * @returns {Promise<ParseResult>}
 */
function fetchParseResult(source, header) {
  const filename = source instanceof File ? source.name : undefined;
  return callApi("read", {
    body: source,
    parameters: { partial: true, filename, header: header ? header === "true" : undefined },
  });
}
