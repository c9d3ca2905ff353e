// The "Train" view: training controls, the curves of the runs, and checkpoint selection.

import { createButton, replaceChildren, h } from "../../lib/dom.js";
import { formatNumber, formatCount } from "../../lib/numbers.js";
import { session } from "../../state/session.js";
import { updateView, subscribe, state } from "../../state/store.js";
import { restoreInitialParameters } from "../../state/initial-parameters.js";
import { t } from "../../lib/i18n.js";
import { isDarkTheme } from "../../components/theme.js";
import { mountCharts } from "./charts.js";
import { mountRunList } from "./run-list.js";
import { createStatus } from "./status.js";
import { Trainer } from "./trainer.js";

const DEFAULT_UPDATE_COUNT = 500;
const MIN_RENDER_INTERVAL_MS = 120;
/** A loss that spans more than this ratio gets a logarithmic axis, unless `view.train.log` is set. */
const LOG_SCALE_MIN_RATIO = 1000;

/** @param {View["train"]} changes */
const updateTrainOptions = (changes) => updateView({ train: { ...state.view.train, ...changes } });

/** @param {HTMLElement} root */
export function mount(root) {
  const trainer = new Trainer(() => scheduleRender());
  const [controls, checkpointControls, charts] = ["controls", "checkpoint", "charts"].map((part) =>
    h("div", { class: `train-${part}` }),
  );
  const message = h("div", { class: "train-message", role: "status" });
  const logCheckbox = h("input", {
    type: "checkbox",
    onchange: () => updateTrainOptions({ log: logCheckbox.checked }),
  });
  const runList = h("section", { class: "card", hidden: true });
  root.append(h("section", { class: "card" }, controls, checkpointControls, message), charts, runList);

  const [renderControls, renderCheckpointControls] = [
    mountControls(controls, trainer),
    mountCheckpointControls(checkpointControls, trainer),
  ];
  const renderRunList = mountRunList(runList, trainer);
  const renderCharts = mountCharts(
    charts,
    h("label", { class: "check" }, logCheckbox, t("Log scale")),
    (index) => trainer.run && trainer.selectCheckpoint(trainer.run, trainer.run.findNearestCheckpoint(index)),
  );
  /** @type {unknown[]} */
  let renderedInputs = [];
  let renderTimer = 0;
  let renderIntervalMs = MIN_RENDER_INTERVAL_MS;

  function scheduleRender() {
    renderControls();
    // Only the lines of a stream are throttled; the end of a job, or a wait, is rendered at once.
    const isStreaming = trainer.job && !trainer.job.isWaiting;
    if (isStreaming && renderTimer) return;
    clearTimeout(renderTimer);
    renderTimer = setTimeout(render, isStreaming ? renderIntervalMs : 0);
  }

  function render() {
    renderTimer = 0;
    if (root.hidden || !trainer.isLoaded) return;
    if (state.view.train?.start) {
      // A lesson starts training when it opens. The key is cleared, so that a reload does not train again.
      trainer.start(state.step, state.view.train.steps ?? DEFAULT_UPDATE_COUNT);
      updateTrainOptions({ start: undefined });
    }
    const { run, earlierRuns, selectedCheckpoint, job, error, runStore } = trainer;
    const isLogScale = isLogarithmic(run ? [run, ...earlierRuns] : []);
    renderControls();
    const runIds = [runStore.runs, earlierRuns].map((runs) => runs.map(({ header }) => header.id).join());
    const chartInputs = [run, ...runIds, job, job?.index, selectedCheckpoint, isLogScale, isDarkTheme()];
    const inputs = [...chartInputs, job?.isWaiting, state.step, session.trace, error, runStore.hasStorageError];
    const firstChangedIndex = inputs.findIndex((input, index) => input !== renderedInputs[index]);
    if (firstChangedIndex < 0) return;
    renderedInputs = inputs;
    const startTime = performance.now();
    logCheckbox.checked = isLogScale;
    renderCheckpointControls();
    replaceChildren(message, createStatus(trainer));
    renderRunList();
    if (firstChangedIndex >= chartInputs.length) return;
    renderCharts(run && { trainer, run, isLogScale });
    // Long curves are drawn less often, so that Stop stays responsive.
    renderIntervalMs = Math.max(MIN_RENDER_INTERVAL_MS, 3 * (performance.now() - startTime));
  }

  return render;
}

/** @param {import("./run.js").Run[]} runs the runs in the loss chart */
function isLogarithmic(runs) {
  if (typeof state.view.train?.log === "boolean") return state.view.train.log;
  const losses = runs.flatMap(({ metrics }) => metrics.flatMap(({ loss }) => loss ?? []));
  const [minLoss, maxLoss] = losses.reduce(
    ([low, high], loss) => [Math.min(low, loss), Math.max(high, loss)],
    [Infinity, 0],
  );
  return minLoss > 0 && maxLoss > LOG_SCALE_MIN_RATIO * minLoss;
}

/**
 * The elements are updated in place: replacing Stop between pointerdown and pointerup would lose the click.
 * @param {HTMLElement} root
 * @param {Trainer} trainer
 */
function mountControls(root, trainer) {
  const updateCountInput = h("input", { type: "number", min: 1, required: true, "data-key": "train/steps" });
  updateCountInput.addEventListener(
    "input",
    () => updateCountInput.validity.valid && updateTrainOptions({ steps: updateCountInput.valueAsNumber }),
  );
  /** @type {(() => void) | undefined} */
  let resolveEvaluation;
  subscribe("evaluated", () => resolveEvaluation?.());
  const startTraining = async (/** @type {() => StepRequest} */ getRequest) => {
    // The last edit may still be amended by a pending draft or a repair, which would interrupt the run.
    if (document.body.dataset.status === "running")
      await new Promise((resolve) => (resolveEvaluation = () => resolve(undefined)));
    if (updateCountInput.reportValidity()) await trainer.start(getRequest(), updateCountInput.valueAsNumber);
  };
  const toggleTraining = () => (trainer.job ? trainer.stop() : startTraining(() => trainer.getNextRequest()));
  updateCountInput.addEventListener("keydown", ({ key }) => key === "Enter" && trainer.isLoaded && toggleTraining());
  const mainButton = createButton(t("Start training"), toggleTraining, {
    class: "primary",
    "data-key": "train/start",
    disabled: true,
  });
  const restartButton = createButton(
    t("Train from the start"),
    () => startTraining(() => restoreInitialParameters(state.step)),
    { hidden: true },
  );
  const progress = h("progress", { "aria-label": t("Progress"), hidden: true });
  root.append(mainButton, restartButton, h("label", { class: "check" }, t("Updates"), updateCountInput), progress);
  /** @type {unknown} */
  let displayedUpdateCount;

  return () => {
    const { job } = trainer;
    const canContinue = !job && Boolean(trainer.getNextRequest().step_index);
    const label = job ? t("Stop") : canContinue ? t("Keep training") : t("Start training");
    if (mainButton.textContent !== label) mainButton.textContent = label;
    mainButton.disabled = !trainer.isLoaded;
    restartButton.hidden = !canContinue;
    progress.hidden = !job;
    if (job) progress.value = (job.index - job.startIndex) / (job.endIndex - job.startIndex);
    const updateCount = Number.isInteger(state.view.train?.steps) ? state.view.train?.steps : DEFAULT_UPDATE_COUNT;
    if (updateCount !== displayedUpdateCount && document.activeElement !== updateCountInput)
      updateCountInput.value = String((displayedUpdateCount = updateCount));
  };
}

/**
 * Shows the metrics of the latest step during a job, and otherwise those of the selected or the last checkpoint.
 * @param {HTMLElement} root
 * @param {Trainer} trainer
 */
function mountCheckpointControls(root, trainer) {
  const readout = h("p", { class: "train-readout" });
  const slider = h("input", { type: "range", min: 0, "aria-label": t("Checkpoint"), "data-key": "train/checkpoint" });
  slider.addEventListener("input", () => {
    const { run } = trainer;
    if (run) trainer.selectCheckpoint(run, run.checkpoints[slider.valueAsNumber], "checkpoint");
  });
  const openButton = createButton(t("Open checkpoint"), () => updateView({ name: "step" }), { class: "small" });
  root.append(readout, slider, openButton);
  root.hidden = true; // until the stored runs are loaded

  return () => {
    const { run, selectedCheckpoint, job } = trainer;
    root.hidden = !run;
    if (!run) return;
    const checkpoint = trainer.getDisplayedCheckpoint(run);
    const { step, loss, accuracy } = job?.run === run ? run.metrics[job.index - run.firstIndex] : checkpoint.metrics;
    const createReadoutItem = (/** @type {string} */ name, /** @type {string} */ value) =>
      h("span", {}, name, " ", h("b", {}, value));
    replaceChildren(
      readout,
      !selectedCheckpoint &&
        job?.run !== run &&
        h("span", {}, t("Run {number}:", { number: trainer.runStore.getNumber(run) })),
      createReadoutItem(t("Training step"), formatCount(step)),
      createReadoutItem(t("Loss"), loss === null ? t("overflowed") : formatNumber(loss)),
      // Three digits would round 99.96% up to 100%.
      accuracy !== undefined &&
        createReadoutItem(t("Accuracy"), `${formatNumber(100 * accuracy, accuracy > 0.999 ? 6 : 3)}%`),
    );
    slider.hidden = Boolean(job);
    openButton.hidden = !selectedCheckpoint;
    slider.max = String(run.checkpoints.length - 1);
    slider.value = String(run.checkpoints.indexOf(checkpoint));
    slider.setAttribute("aria-valuetext", String(checkpoint.index));
  };
}
