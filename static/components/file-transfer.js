// Downloads, the file picker and the clipboard.

import { createButton, h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";

/**
 * @param {Blob | string} content
 * @param {string} name
 */
export function downloadFile(content, name) {
  const href = URL.createObjectURL(new Blob([content]));
  h("a", { href, download: name.replace(/[\\/:*?\x22<>|]/g, "_") }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {(file: File) => unknown} onSelect */
export function openFilePicker(onSelect) {
  const picker = h("input", { type: "file", onchange: () => picker.files?.[0] && onSelect(picker.files[0]) });
  picker.click();
}

/**
 * A read-only textarea with `text`, and a button that copies it.
 * @param {string} label
 * @param {string} text
 * @param {Attributes} attributes of the textarea
 */
export function createCopyableText(label, text, attributes) {
  const textarea = h("textarea", { class: "code", readonly: true, "aria-label": label, ...attributes }, text);
  const copyButton = createButton(t("Copy"), copyText, { class: "primary", "aria-live": "polite" });
  async function copyText() {
    textarea.select();
    try {
      await navigator.clipboard.writeText(text);
      copyButton.textContent = t("Copied");
    } catch {
      copyButton.textContent = t("Press Ctrl+C"); // A page served over plain HTTP has no clipboard.
    }
  }
  return { textarea, copyButton };
}
