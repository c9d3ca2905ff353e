// The container of an open figure, with what all figures share: options, data fetching and the mask for hidden values.

import { createLatestTaskRunner } from "../../api/transport.js";
import { replaceChildren, h, createSelect } from "../../lib/dom.js";
import { fetchAnalysis } from "../../state/prefetch.js";
import { getCurrentSample, session } from "../../state/session.js";
import { updateView, state } from "../../state/store.js";
import { isDarkTheme } from "../../components/theme.js";
import { parseCellAddress } from "../../api/trace.js";
import { t } from "../../lib/i18n.js";
import { isValueVisible, updateOverlays } from "../../components/heatmaps/overlays.js";
import { HeatmapGrid } from "../../components/heatmaps/heatmap-grid.js";

/**
 * @typedef {import("../../api/trace.js").Trace} Trace
 * @typedef {import("../../api/trace.js").Layer} Layer
 * @typedef {import("../../api/trace.js").Cell} Cell
 */

export class LayerFigure {
  controls = h("div", { class: "figure-controls" });
  /** Content other than heatmaps, shown above them. */
  body = h("div", { class: "figure-body" });
  caption = h("p", { class: "hint" });
  #gridContainer = h("div");
  #error = h("p", { class: "error", role: "alert" });
  #mask = h("p", { class: "figure-mask", hidden: true }, t("The values in this figure are not shown yet."));
  #content = h("div", { class: "figure-content" }, this.body, this.#gridContainer, this.#mask);
  trace = /** @type {Trace} */ ({});
  layer = /** @type {Layer} */ ({});
  /** @type {Cell | null} */
  #hovered = null;
  /** @type {Cell | undefined} */
  #lastSelected;
  /** @type {HeatmapGrid | undefined} */
  #heatmapGrid;
  #runLatest = createLatestTaskRunner();
  /** @type {Map<string, unknown[]>} */
  #inputs = new Map();
  #hasOutlines = false;
  #renderContent;

  /**
   * @param {string} name
   * @param {string} label
   * @param {(figure: LayerFigure) => void} renderContent called whenever anything may have changed
   */
  constructor(name, label, renderContent) {
    this.name = name;
    this.label = label;
    this.#renderContent = renderContent;
    const parts = [this.controls, this.#error, this.#content, this.caption];
    this.element = h("div", { class: "figure", "data-figure": name, role: "group", "aria-label": label }, parts);
  }

  /**
   * @param {Trace} trace
   * @param {Layer} layer
   */
  setLayer(trace, layer) {
    [this.trace, this.layer] = [trace, layer];
    this.render();
  }

  render() {
    // While another view is open, the cards keep an older trace.
    if (this.trace === session.trace) this.#renderContent(this);
  }

  /** @param {Cell | null} cell */
  setHoveredCell(cell) {
    this.#hovered = cell;
    if (this.#hasOutlines) this.render();
  }

  /**
   * Whether `inputs`, the trace or the theme changed since the previous call with this `key`.
   * @param {string} key
   * @param {...unknown} inputs
   */
  hasChanged(key, ...inputs) {
    const [previous, current] = [this.#inputs.get(key), [this.trace, isDarkTheme(), ...inputs]];
    this.#inputs.set(key, current);
    return current.some((input, index) => input !== previous?.[index]);
  }

  /**
   * Fetches the figure's data and calls `onResponse`, unless `query`, the trace and the theme are unchanged.
   * @template {Extract<Operation, `pictures/${string}`>} O
   * @param {O} operation
   * @param {Omit<ApiBody<O>, "step">} query
   * @param {(response: ApiResponse<O>) => void} onResponse
   */
  fetchData(operation, query, onResponse) {
    if (!this.hasChanged("query", JSON.stringify(query))) return;
    const finishLoading = (/** @type {string} */ errorMessage) => {
      replaceChildren(this.#error, errorMessage);
      this.#content.hidden = errorMessage !== "";
      this.element.ariaBusy = "false";
    };
    this.element.ariaBusy = "true";
    this.#runLatest(
      async (signal) => {
        const response = await fetchAnalysis(operation, this.trace.request, query, signal);
        finishLoading("");
        onResponse(response);
      },
      (error) => finishLoading(error.message),
    );
  }

  /** The fields that most queries share. */
  get baseQuery() {
    return { layer: this.layer.name, sample: getCurrentSample() };
  }

  /**
   * Returns the index of the hovered, or else last selected, cell of `addresses`, moved to the current sample.
   * @param {string[]} addresses arrays of the same shape
   * @returns {number[] | undefined}
   */
  getActiveIndex(addresses) {
    const isCandidate = (/** @type {Cell | null | undefined} */ cell) =>
      cell && addresses.includes(cell.address) && this.trace.hasCell(cell);
    const selected = parseCellAddress(state.view.cell ?? "");
    if (isCandidate(selected)) this.#lastSelected = selected;
    const index = [this.#hovered, this.#lastSelected].find(isCandidate)?.index;
    const { axes, lengths } = this.trace.getTensorByAddress(addresses[0]);
    if (!index || axes[0] !== "batch") return index;
    const sample = getCurrentSample();
    return index.with(0, sample).with(1, Math.min(index[1], (lengths?.[sample] ?? Infinity) - 1));
  }

  /**
   * Outlines `cells` in the cards' heatmaps. Afterwards, the figure re-renders on hover.
   * @param {Cell[]} cells
   */
  outlineCells(cells) {
    this.#hasOutlines = true;
    updateOverlays({ hovered: cells });
  }

  /**
   * Masks the figure while the player or quiz mode hides `cell`.
   * @param {Cell} cell
   */
  maskUntilVisible(cell) {
    this.#mask.hidden = isValueVisible(cell);
    this.body.inert = this.#gridContainer.inert = !this.#mask.hidden;
  }

  /** @param {Parameters<HeatmapGrid["render"]>[1]} groups */
  renderHeatmaps(groups) {
    if (!this.#heatmapGrid) this.#gridContainer.append((this.#heatmapGrid = new HeatmapGrid()).element);
    this.#heatmapGrid.render(`${this.layer.name}, ${this.label}`, groups);
  }

  /**
   * Returns `view.picture[key]` if it is among `choices`, otherwise the first choice: a link may hold any value.
   * @template {string | number} Choice
   * @param {string} key
   * @param {Choice[]} choices
   */
  getOption(key, choices) {
    return choices.find((choice) => choice === state.view.picture?.[key]) ?? choices[0];
  }

  /**
   * Creates a labeled select for `view.picture[key]`, or returns false if there is only one choice.
   * @template {string | number} Choice
   * @param {string} key
   * @param {string} label
   * @param {Choice[]} choices
   * @param {(choice: Choice) => string} formatChoice
   */
  createOptionSelect(key, label, choices, formatChoice, selectedChoice = this.getOption(key, choices)) {
    const selectChoice = (/** @type {string} */ choiceIndex) => setFigureOption(key, choices[Number(choiceIndex)]);
    /** @type {[string, string][]} */
    const options = choices.map((choice, choiceIndex) => [String(choiceIndex), formatChoice(choice)]);
    const selectedValue = String(choices.indexOf(selectedChoice));
    return (
      choices.length > 1 &&
      h("label", { class: "check" }, label, createSelect(options, selectedValue, selectChoice, { "data-key": key }))
    );
  }

  dispose() {
    this.#runLatest(async () => {}, String); // aborts the pending request
    this.#heatmapGrid?.dispose();
    this.element.remove();
    if (this.#hasOutlines) updateOverlays({ hovered: [] });
  }
}

/**
 * Sets `view.picture[key]` to `value`.
 * @param {string} key
 * @param {string | number} value
 */
export function setFigureOption(key, value) {
  updateView({ picture: { ...state.view.picture, [key]: value } });
}
