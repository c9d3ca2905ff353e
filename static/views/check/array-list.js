// The list of submitted arrays, in the order of computation, each with its result.

import { createButton, h } from "../../lib/dom.js";
import { updateView, state } from "../../state/store.js";
import { countElements, getShape } from "../../api/trace.js";
import { t, translatePlural } from "../../lib/i18n.js";
import { formatShape } from "../../lib/numbers.js";
import { createAddressOptions } from "./addresses.js";
import { setUserArrays, getUserArrays, renameUserArray } from "./user-arrays.js";

/** @typedef {import("../../api/trace.js").Trace} Trace */

const MAX_UNMATCHED_ROW_COUNT = 30;

/** @param {ApiResponse<"check">["arrays"][string]} array */
function describeArrayResult({ ok, mine, transposed, wrong_cells: wrong = 0, shape }) {
  if (ok) return `✓ ${t("correct")}`;
  if (!mine) return `✗ ${t("expected shape {shape}", { shape: formatShape(shape) })}`;
  const wrongCount = wrong > 0 && t("{wrong} of {count} wrong", { wrong, count: countElements(shape) });
  return `✗ ${[transposed && t("transposed"), wrongCount].filter(Boolean).join(", ")}`;
}

/**
 * @param {string} name
 * @param {HTMLElement} label
 * @param {HTMLElement} [status]
 */
function createArrayRow(name, label, status) {
  const removeButton = createButton("×", () => renameUserArray(name), {
    class: "icon quiet",
    title: t("Remove {name}", { name }),
  });
  return h(
    "li",
    {},
    label,
    h("span", { class: "muted" }, formatShape(getShape(getUserArrays()[name]))),
    status ?? h("i"),
    removeButton,
  );
}

/**
 * @param {Trace} trace
 * @param {string} name
 */
function createUnmatchedRow(trace, name) {
  const addressSelect = h(
    "select",
    { "aria-label": t("The address of {name}", { name }), onchange: () => renameUserArray(name, addressSelect.value) },
    h("option", { value: "" }, t("Address…")),
    createAddressOptions(trace),
  );
  return createArrayRow(name, h("code", {}, name), addressSelect);
}

/**
 * @param {Trace} trace
 * @param {ApiResponse<"check"> | null} result
 * @param {string | undefined} selectedAddress the array whose heatmaps are displayed
 */
export function createArrayList(trace, result, selectedAddress) {
  const names = Object.keys(getUserArrays());
  const unmatchedNames = names.filter((name) => !trace.hasArray(name));
  const addresses = result ? Object.keys(result.arrays) : names.filter((name) => trace.hasArray(name));
  const rows = addresses.map((address) => {
    const array = result?.arrays[address];
    const selectArray = () => updateView({ check: { ...state.view.check, shown: address } });
    const label = createButton(address, selectArray, {
      class: "small quiet code",
      "aria-pressed": String(address === selectedAddress),
    });
    return createArrayRow(
      address,
      label,
      array && h("span", { class: array.ok ? "correct" : "wrong" }, describeArrayResult(array)),
    );
  });
  return [
    h(
      "header",
      {},
      h("h2", {}, t("Your arrays")),
      h("span", { class: "muted" }, t("in the order of computation")),
      createButton(t("Remove all"), () => setUserArrays({}), { class: "link" }),
    ),
    unmatchedNames.length > 0 &&
      h(
        "p",
        { class: "warning" },
        translatePlural(
          "{count} array is not checked: its name is not an address in this network.",
          "{count} arrays are not checked: their names are not addresses in this network.",
          unmatchedNames.length,
        ),
      ),
    h(
      "ul",
      { class: "array-list" },
      unmatchedNames.slice(0, MAX_UNMATCHED_ROW_COUNT).map((name) => createUnmatchedRow(trace, name)),
    ),
    h("ul", { class: "array-list" }, rows),
  ];
}
