// The import, export and share buttons. Their dialogs are loaded on first use.

import { createButton, createDropdown } from "../lib/dom.js";
import { t } from "../lib/i18n.js";

/** The Export menu and Share, for the top bar. */
export function createExportButtons() {
  const { opener, menu } = createDropdown(t("Export"), "export-menu", "export-menu");
  /** @type {[string, keyof typeof import("./export.js")][]} */
  const items = [
    [t("A figure, as PNG or SVG…"), "exportFigure"],
    [t("An array, as CSV…"), "exportCsv"],
    [t("Every array, as .npz"), "exportNpz"],
    [t("Every array, as JSON"), "exportJson"],
    [t("PyTorch script…"), "exportScript"],
    [t("curl command…"), "exportCurl"],
    [t("Save to a file"), "saveFile"],
    [t("Open a saved file…"), "openFile"],
  ];
  for (const [label, name] of items) {
    const runExport = async () => {
      menu.hidePopover();
      (await import("./export.js"))[name]();
    };
    menu.append(createButton(label, runExport, { class: "quiet" }));
  }
  return [
    opener,
    menu,
    createButton(t("Share"), async () => (await import("./share.js")).openShareDialog(), { class: "primary" }),
  ];
}

/** @param {"input" | "weights"} field */
export function createImportButton(field) {
  return createButton(t("Import…"), async () => (await import("./import.js")).openImportDialog(field), {
    class: "link",
    "data-key": `import-${field}`,
    "aria-haspopup": "dialog",
  });
}

/** A file dropped anywhere is imported, unless a part of the page has handled the drop. */
export function acceptDroppedFiles() {
  addEventListener("dragover", (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
  addEventListener("drop", async (event) => {
    const file = event.dataTransfer?.files[0];
    if (!file || event.defaultPrevented) return;
    event.preventDefault();
    (await import("./import.js")).importDroppedFile(file);
  });
}
