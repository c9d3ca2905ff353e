// The actions of the Export menu.

import { callApi } from "../api/transport.js";
import { createButton, h, openModal, createSelect } from "../lib/dom.js";
import { showNotification } from "../state/notifications.js";
import { session } from "../state/session.js";
import { state } from "../state/store.js";
import { parseCellAddress } from "../api/trace.js";
import { t } from "../lib/i18n.js";
import { createCopyableText, downloadFile } from "../components/file-transfer.js";
import { getExportState } from "./files.js";
import { createFormRow } from "./form.js";

export { openFile, saveFile } from "./files.js";
export { exportFigure } from "./figures.js";

/** A shell rejects an argument much longer than this, and a textarea becomes slow. */
const MAX_TEXT_LENGTH = 100_000;

/** @param {Error} error */
const showError = (error) => showNotification(error.message);

export function exportNpz() {
  const body = { step: getExportState().step };
  callApi("export/npz", { body }).then((file) => downloadFile(file, "trace.npz"), showError);
}

export function exportJson() {
  const body = getExportState().step;
  callApi("step", { body }).then((trace) => downloadFile(JSON.stringify(trace), "trace.json"), showError);
}

export function exportCsv() {
  const { trace } = session;
  if (!trace) return;
  const addresses = [...trace.tensors.keys()]
    .flatMap((name) => ["value", "delta", "grad", "updated"].map((kind) => `${name}.${kind}`))
    .filter((address) => trace.hasArray(address));
  const selected = parseCellAddress(String(state.view.cell)).address;
  const defaultAddress = trace.hasArray(selected) ? selected : `${trace.response.output}.value`;
  const arraySelect = createSelect(
    addresses.map((address) => [address, address]),
    defaultAddress,
    () => {},
  );
  const downloadCsv = () => {
    dialog.close();
    const body = { step: trace.request, array: arraySelect.value };
    callApi("export/csv", { body }).then((file) => downloadFile(file, `${body.array}.csv`), showError);
  };
  const dialog = openModal(
    t("Export an array"),
    createFormRow(t("Array"), arraySelect),
    h("p", { class: "hint" }, t("All samples, at full precision. Indices start at 0.")),
    h("footer", {}, createButton(t("Download CSV"), downloadCsv, { class: "primary" })),
  );
}

export async function exportScript() {
  const file = await callApi("export/pytorch", { body: { step: getExportState().step } }).catch(showError);
  if (!file) return;
  if (file.size > MAX_TEXT_LENGTH) return downloadFile(file, "step.py");
  const { textarea, copyButton } = createCopyableText(t("PyTorch script"), await file.text(), {
    rows: 22,
    wrap: "off",
  });
  openModal(
    t("PyTorch script"),
    h("p", { class: "muted" }, t("It builds this network, and gives the same loss, gradients and update.")),
    textarea,
    h(
      "footer",
      {},
      createButton(t("Download {name}", { name: "step.py" }), () => downloadFile(file, "step.py")),
      copyButton,
    ),
  ).classList.add("wide");
}

export function exportCurl() {
  const json = JSON.stringify(getExportState().step);
  const isInline = json.length <= MAX_TEXT_LENGTH;
  const quoteShellArgument = (/** @type {string} */ text) => `'${text.replaceAll("'", "'\\''")}'`;
  const url = quoteShellArgument(new URL("api/step", location.href).href);
  const command = `curl ${url} -H 'Content-Type: application/json' -d ${isInline ? quoteShellArgument(json) : "@request.json"}`;
  const { textarea, copyButton } = createCopyableText(t("curl command"), command, { rows: 8 });
  const downloadButton = createButton(t("Download {name}", { name: "request.json" }), () =>
    downloadFile(json, "request.json"),
  );
  const description = isInline
    ? t("For sh, bash or zsh. It prints every array as JSON.")
    : t("This request is too long for a command, so the command reads it from request.json.");
  openModal(
    t("curl command"),
    h("p", { class: "muted" }, description),
    textarea,
    h("footer", {}, downloadButton, copyButton),
  );
}
