// The card that submits arrays: a file, or one pasted array with its address.

import { callApi, createLatestTaskRunner } from "../../api/transport.js";
import { createButton, getById, replaceChildren, h } from "../../lib/dom.js";
import { showNotification } from "../../state/notifications.js";
import { state } from "../../state/store.js";
import { decodeArray, reshapeArray, getShape } from "../../api/trace.js";
import { t, translatePlural } from "../../lib/i18n.js";
import { openFilePicker } from "../../components/file-transfer.js";
import { formatShape } from "../../lib/numbers.js";
import { createAddressOptions, listTypicalAddresses } from "./addresses.js";
import { setUserArrays, getUserArrays, setRefusedFile } from "./user-arrays.js";
import { areArraysOutdated } from "./prepare.js";

/** @typedef {import("../../api/trace.js").Trace} Trace */

const MAX_PREVIEW_LENGTH = 400;

/** @param {string[]} notes */
const createNotes = (notes) => notes.map((note) => h("p", { class: "hint" }, note));

/**
 * Reads a file or pasted text as nested lists by name. NaN and ±∞ are kept: they are results to check.
 * @param {Blob} source
 * @param {AbortSignal} signal
 * @returns {Promise<{arrays: import("./user-arrays.js").UserArrays, notes: string[]}>}
 */
async function readArrays(source, signal) {
  const filename = source instanceof File ? source.name : undefined;
  const { arrays, notes = [] } = await callApi("read", {
    body: source,
    parameters: { allow_non_finite: true, encoding: "base64", filename },
    signal,
  });
  const entries = Object.entries(/** @type {Record<string, EncodedArray>} */ (/** @type {unknown} */ (arrays))).map(
    ([name, encoded]) => [name, reshapeArray(decodeArray(encoded), (encoded.shape || "1").split(",").map(Number))],
  );
  return { arrays: Object.fromEntries(entries), notes };
}

/** The arrays that a single new array is added to. Outdated arrays are dropped: they would be reported as wrong. */
const getCurrentArrays = () => (areArraysOutdated(state.step) ? {} : getUserArrays());

/**
 * @param {unknown} _key
 * @param {unknown} value
 */
const quoteNonFinite = (_key, value) => (typeof value === "number" && !Number.isFinite(value) ? String(value) : value);

/**
 * @param {HTMLElement} root while it is visible, a file can be dropped anywhere in the main column
 * @param {() => void} onSubmit
 */
function createFileInput(root, onSubmit) {
  const runLatest = createLatestTaskRunner();
  const status = h("div", { role: "status" });

  /** @param {File | undefined} file */
  function readFile(file) {
    if (!file) return;
    runLatest(
      async (signal) => {
        const { arrays, notes } = await readArrays(file, signal);
        const [previousArrays, outdatedBy] = [getUserArrays(), state.view.check?.outdatedBy];
        // Named arrays come from a new run of the code, and replace the previous ones. An unnamed array is added.
        const isUnnamed = Object.keys(arrays).join() === "data";
        setUserArrays(isUnnamed ? { ...getCurrentArrays(), [file.name]: arrays.data } : arrays);
        if (!isUnnamed && Object.keys(previousArrays).length) {
          showNotification(t("{file} replaced your arrays.", { file: file.name }), {
            label: t("Undo"),
            action: () => setUserArrays(previousArrays, { outdatedBy }),
          });
        }
        const count = Object.keys(arrays).length;
        replaceChildren(
          status,
          createNotes([
            translatePlural("Read {count} array from {file}.", "Read {count} arrays from {file}.", count, {
              file: file.name,
            }),
            ...notes,
          ]),
        );
        onSubmit();
      },
      (error) => {
        replaceChildren(status, h("p", { class: "error" }, `${file.name}: ${error.message}`));
        setRefusedFile(file.name);
        status.scrollIntoView({ block: "nearest" });
      },
    );
  }

  for (const type of ["dragenter", "dragover", "dragleave", "drop"]) {
    getById("main").addEventListener(type, (event) => {
      const transfer = /** @type {DragEvent} */ (event).dataTransfer;
      if (root.hidden || !transfer?.types.includes("Files")) return;
      event.preventDefault(); // otherwise the page would import the file as data or weights
      root.classList.toggle("dragging", type === "dragover");
      if (type === "drop") readFile(transfer.files[0]);
    });
  }
  const chooseButton = createButton(t("Choose a file"), () => openFilePicker(readFile));
  return h("div", {}, h("div", { class: "drop-zone" }, t("Drop mine.npz here"), chooseButton), status);
}

/**
 * @param {HTMLSelectElement} addressSelect
 * @param {() => void} onSubmit
 * @param {(isInvalid: boolean) => void} onPasteRead
 */
function createPasteInput(addressSelect, onSubmit, onPasteRead) {
  const runLatest = createLatestTaskRunner();
  const preview = h("div", { role: "status" });
  const textArea = h("textarea", {
    class: "code",
    rows: 3,
    spellcheck: "false",
    placeholder: "[[ 0.12 -0.5 ]\n [ 0.03  1.25]]",
    "aria-label": t("Your array, as your program prints it"),
    oninput: readText,
  });

  function readText() {
    replaceChildren(preview);
    runLatest(
      async (signal) => {
        if (!textArea.value.trim()) return onPasteRead(false);
        const { arrays, notes } = await readArrays(new Blob([textArea.value]), signal);
        onPasteRead(false);
        const [array, ...otherArrays] = Object.values(arrays);
        const previewText = JSON.stringify(otherArrays.length ? arrays : array, quoteNonFinite)
          .replaceAll(/"(NaN|-?Infinity)"/g, "$1")
          .replaceAll(",", ", ");
        const submitArrays = () => {
          setUserArrays({ ...getCurrentArrays(), ...(otherArrays.length ? arrays : { [addressSelect.value]: array }) });
          textArea.value = "";
          replaceChildren(preview);
          onSubmit();
        };
        replaceChildren(
          preview,
          !otherArrays.length &&
            createNotes([t("Parsed with shape {shape}:", { shape: formatShape(getShape(array)) })]),
          h(
            "code",
            {},
            previewText.length > MAX_PREVIEW_LENGTH ? `${previewText.slice(0, MAX_PREVIEW_LENGTH)}…` : previewText,
          ),
          createNotes(notes),
          h("div", { class: "buttons" }, createButton(t("Check these numbers"), submitArrays, { class: "primary" })),
        );
      },
      (error) => {
        replaceChildren(preview, h("p", { class: "error" }, error.message));
        onPasteRead(true);
      },
    );
  }

  return h("div", { class: "paste" }, h("label", {}, t("Or paste one array, as"), addressSelect), textArea, preview);
}

/**
 * The card is updated in place, so that an edit of the network keeps the pasted text.
 * @param {HTMLElement} root
 * @param {() => void} onSubmit
 * @param {(isInvalid: boolean) => void} onPasteRead
 */
export function createArrayInputCard(root, onSubmit, onPasteRead) {
  const addressSelect = h("select");
  const element = h(
    "section",
    { class: "card" },
    h("header", {}, h("h2", {}, t("2. Submit its results"))),
    h(
      "div",
      { class: "array-inputs" },
      createFileInput(root, onSubmit),
      createPasteInput(addressSelect, onSubmit, onPasteRead),
    ),
  );
  /** @param {Trace} trace */
  function updateAddresses(trace) {
    const defaultAddress = listTypicalAddresses(trace).find((address) => address.endsWith(".grad"));
    replaceChildren(
      addressSelect,
      createAddressOptions(trace, trace.hasArray(addressSelect.value) ? addressSelect.value : defaultAddress),
    );
  }
  return { element, updateAddresses };
}
