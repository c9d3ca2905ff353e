// The verdict: the first wrong array, its first wrong element, the cause, and heatmaps of the difference.

import { createButton, h } from "../../lib/dom.js";
import { formatNumber } from "../../lib/numbers.js";
import { selectCell } from "../../state/selection.js";
import { countElements, formatCellAddress, decodeArray, reshapeArray, ravelIndex } from "../../api/trace.js";
import { t, translatePlural } from "../../lib/i18n.js";
import { createPanel } from "../../components/heatmaps/panels.js";
import { createLinearScale } from "../../components/heatmaps/color-scale.js";
import { setUserArrays, getUserArrays } from "./user-arrays.js";
import { downloadGiven, removeInitialStates } from "./prepare.js";

/**
 * @typedef {import("../../api/trace.js").Trace} Trace
 * @typedef {ApiResponse<"check">} CheckResult
 * @typedef {CheckResult["arrays"][string]} ArrayResult
 */

/** @param {CheckResult["convention"]} convention */
const createConventionNote = (convention) => convention && h("p", { class: "convention" }, convention.message);

/**
 * The verdict when every array matches, with the bugs that a match does not rule out.
 * @param {CheckResult} result
 * @param {Trace} trace
 */
function createOkVerdict({ arrays, convention, caveats }, trace) {
  const count = Object.keys(arrays).length;
  const title = count === 1 ? t("Your array is correct") : t("All {count} of your arrays are correct", { count });
  const randomizeValues = () => downloadGiven({ parameters: true, initial_states: true });
  const items = caveats.map(({ kind, message }) =>
    h(
      "li",
      { "data-kind": kind },
      message,
      " ",
      kind === "neutral_values" &&
        createButton(t("Randomize them and download given.npz"), randomizeValues, { class: "link" }),
    ),
  );
  const unknownNames = Object.keys(getUserArrays()).filter((name) => !trace.hasArray(name));
  const isPartial = unknownNames.length > 0 || caveats.some(({ kind }) => kind !== "not_given");
  const partialTitle = translatePlural(
    "{count} array matches, but a bug could still be hidden",
    "{count} arrays match, but a bug could still be hidden",
    count,
  );
  return h(
    "div",
    { class: `diagnosis ${isPartial ? "partial" : "correct"}` },
    h("h2", {}, isPartial ? partialTitle : `✓ ${title}`),
    createConventionNote(convention),
    h(
      "ul",
      { class: "caveats" },
      items,
      unknownNames.length > 0 &&
        h(
          "li",
          {},
          translatePlural(
            "{count} array has no address, so it is not checked.",
            "{count} arrays have no address, so they are not checked.",
            unknownNames.length,
          ),
        ),
    ),
  );
}

/**
 * @param {CheckResult} result
 * @param {Trace} trace
 */
export function createVerdict(result, trace) {
  const { ok, first_wrong, cause, arrays, convention } = result;
  if (ok || !cause) return createOkVerdict(result, trace);
  const unexplained = Object.keys(arrays).filter((address) => !arrays[address].ok && !cause.explains.includes(address));
  const evidence = unexplained.length
    ? t("This doesn't explain {address}. Fix it, then check again.", { address: unexplained[0] })
    : t("This explains every wrong array that you submitted.");
  // Time-major arrays or column vectors are a convention, and must not hide the bug that comes after them.
  const transposedArrays = Object.entries(arrays).flatMap(([address, { transposed, mine, shape }]) =>
    transposed && mine ? [[address, reshapeArray(decodeArray(mine), shape)]] : [],
  );
  const transposeArrays = () => setUserArrays({ ...getUserArrays(), ...Object.fromEntries(transposedArrays) });
  return h(
    "div",
    { class: "diagnosis wrong" },
    h("h2", {}, t("First wrong array:"), " ", h("code", {}, first_wrong)),
    h("p", { class: "cause", "data-kind": cause.kind }, cause.message),
    cause.kind !== "unknown" && h("p", { class: "hint" }, evidence),
    createConventionNote(convention),
    cause.kind === "missing_initial_state" &&
      createButton(t("My network always starts from 0"), () => removeInitialStates(trace), { class: "small" }),
    transposedArrays.length > 0 &&
      createButton(t("My code only orders its axes differently: transpose them"), transposeArrays, { class: "small" }),
    cause.kind !== "unknown" &&
      !cause.searched_all &&
      h("p", { class: "hint" }, t("This network is too large to test for every known bug.")),
  );
}

/**
 * The first wrong element of `array`, with its actual and expected values; null if there is none.
 * @param {string} address
 * @param {ArrayResult} array
 */
export function createFirstMismatch(address, array) {
  const { cell: index, step, axes, shape, wrong_cells: wrong = 0 } = array;
  if (!index || !array.mine) return null;
  const cell = formatCellAddress({ address, index });
  const [actual, expected] = [array.mine, array.true].map((encoded) => decodeArray(encoded)[ravelIndex(index, shape)]);
  // JSON has one null for both, so the server cannot tell NaN from ∞.
  const numbers = {
    actual: Number.isFinite(actual) ? formatNumber(actual, 6) : t("NaN or ∞"),
    expected: formatNumber(expected, 6),
  };
  const location = [
    axes[0] === "batch" && shape[0] > 1 && t("sample {number}", { number: index[0] + 1 }),
    step != null && t("time step {number}", { number: step + 1 }),
  ].filter(Boolean);
  return h(
    "p",
    { class: "first-mismatch" },
    t("Wrong elements: {wrong} of {count}. The first is", { wrong, count: countElements(shape) }),
    " ",
    h("code", {}, cell),
    location.length > 0 && ` (${location.join(", ")})`,
    t(": yours is {actual}, expected {expected}.", numbers),
    " ",
    createButton(t("Explain the expected value"), () => selectCell(cell, { reveal: true }), { class: "link" }),
  );
}

/**
 * Heatmaps of the actual and expected arrays on one scale, and of their difference on its own, for the sample with
 * the first wrong element. There are none if the array has the wrong shape.
 * @param {Trace} trace
 * @param {string} address
 * @param {ArrayResult} array
 * @returns {import("../../components/heatmaps/layout.js").PanelGroup[]}
 */
export function createComparisonGroups(trace, address, array) {
  if (!array.mine || !array.difference) return [];
  const outlines = array.cell ? [{ className: "selected", first: array.cell }] : [];
  // The response's array, not the trace's: under a δ convention, the two differ by its scale.
  const data = decodeArray(array.true);
  const panel = { ...createPanel(trace, address, array.cell?.[0] ?? 0), address: undefined, outlines, data };
  const [actual, difference] = [decodeArray(array.mine), decodeArray(array.difference)];
  const palette = /\.(delta|grad)$/.test(address) ? "gradient" : "value";
  const scale = createLinearScale(palette, [actual, data]);
  // Padding is drawn as numbers here, since the bug may be in the user's padded elements.
  const basePanel = { ...panel, title: undefined, length: undefined, hasOwnRange: true, scale };
  const differencePanel = {
    ...basePanel,
    data: difference,
    scale: array.wrong_cells ? createLinearScale(palette, [difference]) : scale,
  };
  const panels = [
    { ...basePanel, symbol: t("Yours"), data: actual },
    { ...basePanel, symbol: t("Expected") },
    { ...differencePanel, symbol: t("Yours − expected") },
  ];
  const band = panel.sample === undefined ? t("All samples") : t("Sample {number}", { number: panel.sample + 1 });
  return [{ bands: [band], columns: panels.map((panel) => [panel]) }];
}
