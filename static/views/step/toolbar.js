// The toolbar above the cards: the player, the time step and sample sliders, the loss and the display options.

import { createButton, createDropdown, replaceChildren, h, createSelect } from "../../lib/dom.js";
import { formatNumber } from "../../lib/numbers.js";
import { getCurrentSample, getCurrentTimeStep, session } from "../../state/session.js";
import { setAtPath } from "../../lib/paths.js";
import { updateRequest, updateView, state } from "../../state/store.js";
import { t } from "../../lib/i18n.js";
import { updateOverlays, overlayState } from "../../components/heatmaps/overlays.js";
import { mountPlayer } from "./player.js";
import { openSolutionDialog } from "./solution.js";

/** @typedef {import("../../api/trace.js").Trace} Trace */

/**
 * Mounts the toolbar in `root`, and returns its render function.
 * @param {HTMLElement} root
 * @returns {(trace: Trace) => void}
 */
export function mountToolbar(root) {
  const [controls, caption] = [
    h("div", { class: "player" }),
    h("div", { class: "frame-caption", "aria-live": "polite" }),
  ];
  const renderPlayer = mountPlayer(controls, caption);
  const loss = h("span", { class: "loss" });
  const { opener: display, menu } = createDropdown(t("Display"), "display-menu");
  const timeSlider = createSlider(t("Time step"), "time", setTimeStep);
  const sampleSlider = createSlider(t("Sample"), "sample", (index) => updateView({ sample: index }));
  const onlyStepControl = h("span");
  const cursors = h("div", { class: "cursors" }, timeSlider.element, onlyStepControl, sampleSlider.element);
  replaceChildren(root, h("div", { class: "toolbar-row" }, controls, loss, display, menu), cursors, caption);
  // Native scrolling, such as to a focused element, reads this through `scroll-padding`.
  new ResizeObserver(() => document.documentElement.style.setProperty("--toolbar", `${root.offsetHeight}px`)).observe(
    root,
  );

  return (trace) => {
    renderPlayer(trace);
    const isLossVisible = overlayState.progress?.isComputed("loss.terms.value") ?? !overlayState.quiz;
    const lossAfterText =
      !overlayState.progress && !overlayState.quiz && ` → ${formatNumber(trace.response.loss_after, 4)}`;
    root.parentElement?.classList.toggle("loss-hidden", !lossAfterText);
    replaceChildren(
      loss,
      t("Loss"),
      " ",
      h("b", {}, isLossVisible ? formatNumber(trace.response.loss, 4) : "?"),
      lossAfterText,
    );
    const token = trace.getTokens(trace.getTensor("input.a"), getCurrentSample())?.[getCurrentTimeStep()];
    timeSlider.setValue(
      getCurrentTimeStep(),
      trace.timeStepCount,
      `t = ${getCurrentTimeStep() + 1}${token ? ` “${token}”` : ""}`,
    );
    sampleSlider.setValue(
      getCurrentSample(),
      trace.batchSize,
      t("{number} of {count}", { number: getCurrentSample() + 1, count: trace.batchSize }),
    );
    const onlyStep = state.step.loss?.only_step ?? null;
    replaceChildren(
      onlyStepControl,
      countLossSteps(trace) > 1 &&
        createCheckbox(t("Only this time step's loss"), onlyStep !== null, (isChecked) =>
          setLossOnlyStep(isChecked ? Math.min(getCurrentTimeStep(), countLossSteps(trace) - 1) : undefined),
        ),
    );
    cursors.hidden = trace.timeStepCount < 2 && trace.batchSize < 2;
    replaceChildren(menu, createDisplayOptions(trace));
  };
}

/** @param {number} timeStep */
function setTimeStep(timeStep) {
  updateView({ time: timeStep });
  const { trace } = session;
  if (trace && typeof state.step.loss?.only_step === "number")
    setLossOnlyStep(Math.min(timeStep, countLossSteps(trace) - 1));
}

/** @param {Trace} trace */
function countLossSteps(trace) {
  return Math.max(0, ...(trace.getTensor("loss.terms").lengths ?? []));
}

/** @param {number | undefined} timeStep */
function setLossOnlyStep(timeStep) {
  updateRequest(setAtPath(state.step, ["loss", "only_step"], timeStep), {
    typing: timeStep === undefined ? undefined : "only_step",
  });
}

/** @param {Trace} trace */
function createDisplayOptions(trace) {
  /** @type {[string, string][]} */
  const modes = [
    ["auto", t("shared, log if needed")],
    ["log", t("shared, log")],
    ["linear", t("shared, linear")],
    ["each", t("per array")],
  ];
  const isGiven = (/** @type {string} */ address) => trace.isGiven(address);
  const setQuizMode = (/** @type {boolean} */ isChecked) => {
    updateOverlays({ quiz: isChecked ? { isGiven, revealed: new Set() } : null });
    updateView({ cell: undefined });
  };
  return [
    h(
      "label",
      { class: "field" },
      h("span", {}, t("Gradient color scale")),
      createSelect(modes, state.view.scale ?? "auto", (scale) => updateView({ scale }), { "data-key": "scale" }),
    ),
    createCheckbox(t("Show the updated weights"), Boolean(state.view.updated), (updated) => updateView({ updated })),
    createCheckbox(t("Hide the values; click to reveal"), overlayState.quiz !== null, setQuizMode),
    createButton(t("Worked solution…"), () => openSolutionDialog(trace)),
  ];
}

/**
 * @param {string} label
 * @param {boolean} checked
 * @param {(checked: boolean) => void} onchange
 */
function createCheckbox(label, checked, onchange) {
  const checkbox = h("input", { type: "checkbox", checked, "data-key": label });
  checkbox.addEventListener("change", () => onchange(checkbox.checked));
  return h("label", { class: "check" }, checkbox, label);
}

/**
 * @param {string} label
 * @param {string} key
 * @param {(position: number) => void} oninput
 */
function createSlider(label, key, oninput) {
  const input = h("input", { type: "range", min: 0, "data-key": key, "aria-label": label });
  const output = h("span", { class: "readout" });
  const element = h("label", { class: "slider" }, h("span", { class: "muted" }, label), input, output);
  input.addEventListener("input", () => oninput(input.valueAsNumber));
  /**
   * @param {number} position
   * @param {number} count
   * @param {string} text
   */
  const setValue = (position, count, text) => {
    element.hidden = count < 2;
    input.max = String(count - 1);
    input.valueAsNumber = position;
    input.setAttribute("aria-valuetext", text);
    output.textContent = text;
  };
  return { element, setValue };
}
