// The data section: a built-in dataset with its settings, or custom data.

import { datasetSchemas } from "../api/request-schema.js";
import { formatChoice } from "../state/request-labels.js";
import { createButton, h, createSelect } from "../lib/dom.js";
import { listLayers } from "../state/layer-names.js";
import { materializeDataset, setDataset } from "../state/custom-data.js";
import { session } from "../state/session.js";
import { updateRequest, state } from "../state/store.js";
import { getShape } from "../api/trace.js";
import { t } from "../lib/i18n.js";
import { MAX_TYPED_ELEMENT_COUNT, createArrayInput, formatArray } from "./array-input.js";
import { createFieldRows, createLabeledRow } from "./fields.js";
import { PAD_FIELDS, createPadRows } from "./drawing-pad.js";

const CUSTOM_SOURCE = "custom";

export function createDataForm() {
  const { data } = state.step;
  const tasks = [...datasetSchemas.keys()].map((task) => /** @type {[string, string]} */ ([task, formatChoice(task)]));
  const source = createSelect(
    [[CUSTOM_SOURCE, t("custom data")], ...tasks],
    data?.task ?? CUSTOM_SOURCE,
    selectSource,
    {
      "data-key": "data",
    },
  );
  const sourceRow = createLabeledRow(t("Source"), ["data"], source);
  if (!data) {
    const needsDecoder =
      state.step.decoder_input ||
      state.drafts.decoder_input ||
      listLayers(state.step.layers).some(([, layer]) => layer?.type === "encoder_decoder");
    return [
      sourceRow,
      createArrayRow(t("Input"), "input"),
      h("p", { class: "hint", "data-rows-of": "input" }),
      needsDecoder && createArrayRow(t("Decoder input"), "decoder_input"),
      createArrayRow(t("Target"), "target"),
    ];
  }
  const { properties = {}, description = "" } = datasetSchemas.get(data.task) ?? {};
  const names = Object.keys(properties).filter((name) => name !== "task" && !PAD_FIELDS.includes(name));
  return [
    sourceRow,
    h("p", { class: "hint" }, t(description.split("\n")[0])),
    ...createPadRows(properties),
    ...createFieldRows(properties, ["data"], names, []),
    createButton(t("Edit as custom data"), () => selectSource(CUSTOM_SOURCE), { class: "link" }),
  ];
}

/** @param {string} source */
function selectSource(source) {
  if (source !== CUSTOM_SOURCE)
    updateRequest(setDataset(state.step, source), { keep: source === "random" ? "layers" : "data" });
  else if (session.trace) updateRequest(materializeDataset(state.step, session.trace));
}

/**
 * @param {string} label
 * @param {"input" | "decoder_input" | "target"} field
 */
function createArrayRow(label, field) {
  const value = state.step[field];
  if (!state.drafts[field] && [value].flat(Infinity).length > MAX_TYPED_ELEMENT_COUNT)
    return createLabeledRow(label, [field], h("output", { class: "muted" }, getShape(value).join(" × ")));
  return createArrayInput(label, [field], formatArray(value));
}

/** @param {string[]} axes the input's */
export function getRowsHint(axes) {
  if (axes.length === 2) return t("One row per sample.");
  return axes.includes("time") ? t("One row per time step.") : "";
}
