// Plays the pass, one array and time step per frame. The order is fetched once for each trace.

import { callApi, createLatestTaskRunner } from "../../api/transport.js";
import { createButton, createEquation, replaceChildren, h } from "../../lib/dom.js";
import { showNotification } from "../../state/notifications.js";
import { keepVisible } from "../../components/scroll.js";
import { session } from "../../state/session.js";
import { updateView, state } from "../../state/store.js";
import { t } from "../../lib/i18n.js";
import { updateOverlays, overlayState } from "../../components/heatmaps/overlays.js";
import { getArrayExtents } from "../../components/heatmaps/heatmap-grid.js";
import { getActiveDiagramExtents } from "../pictures/tabs.js";

/**
 * @typedef {import("../../api/trace.js").Trace} Trace
 * @typedef {{phase: string, address: string, description: string, mathml: string[], time: number | null}} Frame
 */

const FRAME_DURATION_MS = 1300;
const TIME_STEP_FRAME_DURATION_MS = 550;

export const PHASE_LABELS = { forward: t("Forward"), loss: t("Loss"), backward: t("Backward"), update: t("Update") };

/** The frames of one trace, in the order of computation. */
class FrameSequence {
  /** @type {Frame[]} */
  frames = [];
  /** @type {Map<string, number>} */
  #frameIndexByArray = new Map();

  /** @param {ApiResponse<"order">} stages */
  constructor(stages) {
    for (const { phase, arrays, times } of stages.filter((stage) => stage.phase !== "given")) {
      for (const time of times ?? [null]) {
        for (const array of arrays) {
          const frameIndex = this.frames.push({ phase, time, ...array }) - 1;
          this.#frameIndexByArray.set(`${array.address}@${time}`, frameIndex).set(array.address, frameIndex);
        }
      }
    }
  }

  /**
   * @param {number} currentIndex
   * @returns {import("../../components/heatmaps/overlays.js").PlaybackProgress}
   */
  getProgress(currentIndex) {
    const { address, time } = this.frames[currentIndex];
    return {
      address,
      timeStep: time,
      isComputed: (array, timeStep) =>
        (this.#frameIndexByArray.get(`${array}@${timeStep}`) ?? this.#frameIndexByArray.get(array) ?? 0) <=
        currentIndex,
    };
  }
}

/** @type {WeakMap<Trace, FrameSequence>} */
const sequenceCache = new WeakMap();
const runLatest = createLatestTaskRunner();
let timer = 0;

/** @param {(sequence: FrameSequence) => void} onLoad */
function loadSequence(onLoad) {
  const { trace } = session;
  const cached = trace && sequenceCache.get(trace);
  if (cached) onLoad(cached);
  else if (trace) {
    const fetchSequence = async (/** @type {AbortSignal} */ signal) => {
      const sequence = new FrameSequence(await callApi("order", { body: { step: trace.request }, signal }));
      sequenceCache.set(trace, sequence);
      onLoad(sequence);
    };
    runLatest(fetchSequence, (error) => showNotification(error.message));
  }
}

/**
 * @param {FrameSequence} sequence
 * @param {number} targetIndex
 */
function seekFrame({ frames }, targetIndex) {
  const frameIndex = Math.max(0, Math.min(targetIndex, frames.length - 1));
  const { time } = frames[frameIndex];
  updateView({ moment: frameIndex, cell: undefined, ...(time === null ? {} : { time }) });
  revealActiveArray();
}

function revealActiveArray() {
  keepVisible(() =>
    overlayState.progress ? (getActiveDiagramExtents() ?? getArrayExtents(overlayState.progress.address)) : [],
  );
}

/** Re-renders once the frames for `view.moment` have loaded. An edit during playback keeps the scroll position. */
function resumePlayer() {
  const wasOpen = overlayState.progress !== null;
  loadSequence(() => {
    updateView({});
    if (!wasOpen && !state.view.cell) revealActiveArray();
  });
}

/** @param {number} frameCount */
function advanceFrames(frameCount) {
  pausePlayback();
  loadSequence((sequence) =>
    seekFrame(sequence, (state.view.moment ?? (frameCount > 0 ? -1 : sequence.frames.length)) + frameCount),
  );
}

function pausePlayback() {
  clearTimeout(timer);
  timer = 0;
}

function togglePlayback() {
  if (timer) {
    pausePlayback();
    updateView({});
    return;
  }
  const playFrame = (/** @type {number} */ frameIndex) =>
    loadSequence((sequence) => {
      const { frames } = sequence;
      const nextIndex = frameIndex >= frames.length ? 0 : frameIndex;
      const durationMs = frames[nextIndex].time === null ? FRAME_DURATION_MS : TIME_STEP_FRAME_DURATION_MS;
      const playNextFrame = () =>
        state.view.moment === undefined || state.view.name !== "step"
          ? pausePlayback()
          : playFrame(state.view.moment + 1);
      timer = nextIndex + 1 < frames.length ? setTimeout(playNextFrame, durationMs) : 0;
      seekFrame(sequence, nextIndex);
    });
  playFrame((state.view.moment ?? -1) + 1);
}

/** @param {string} [phase] if omitted, the player closes and all values are shown */
function seekPhase(phase) {
  pausePlayback();
  if (!phase) updateView({ moment: undefined });
  else
    loadSequence((sequence) =>
      seekFrame(
        sequence,
        sequence.frames.findIndex((frame) => frame.phase === phase),
      ),
    );
}

/** @param {KeyboardEvent} event */
function handleKeyDown(event) {
  const isTyping = event.target instanceof HTMLElement && event.target.matches("input, textarea, select, dialog *");
  if (
    isTyping ||
    event.defaultPrevented ||
    event.altKey ||
    event.ctrlKey ||
    event.metaKey ||
    state.view.name !== "step"
  )
    return;
  if (event.key === "ArrowRight") advanceFrames(1);
  else if (event.key === "ArrowLeft") advanceFrames(-1);
  else if (event.key === "Escape") seekPhase();
  else if (event.key === " " && event.target === document.body) togglePlayback();
  else return;
  event.preventDefault();
}

/**
 * Mounts the player's buttons in `controls` and the current frame's description in `caption`. Returns the render
 * function.
 * @param {HTMLElement} controls
 * @param {HTMLElement} caption
 * @returns {(trace: Trace) => void}
 */
export function mountPlayer(controls, caption) {
  const playButton = createButton("▶", togglePlayback, { class: "primary icon", title: t("Play or pause") });
  const phaseButtons = Object.entries({ ...PHASE_LABELS, "": t("All") }).map(([phase, label]) =>
    createButton(label, () => seekPhase(phase), { "data-phase": phase }),
  );
  const scrubber = h("input", { type: "range", min: 0, "aria-label": t("Playback position") });
  const [descriptionElement, formula] = [h("p"), h("div")];
  scrubber.addEventListener("input", () => advanceFrames(scrubber.valueAsNumber - (state.view.moment ?? 0)));
  addEventListener("keydown", handleKeyDown);
  replaceChildren(
    controls,
    createButton("‹", () => advanceFrames(-1), { class: "icon", title: t("Previous frame") }),
    playButton,
    createButton("›", () => advanceFrames(1), { class: "icon", title: t("Next frame") }),
    h("div", { class: "segments", role: "group", "aria-label": t("Phase") }, phaseButtons),
  );
  replaceChildren(caption, scrubber, descriptionElement, formula);

  return (trace) => {
    const sequence = state.view.moment === undefined ? undefined : sequenceCache.get(trace);
    if (state.view.moment !== undefined && !sequence) resumePlayer();
    const currentIndex = Math.max(
      0,
      Math.min(Math.floor(state.view.moment ?? 0) || 0, (sequence?.frames.length ?? 0) - 1),
    );
    const frame = sequence?.frames[currentIndex];
    playButton.textContent = timer ? "❚❚" : "▶";
    for (const phaseButton of phaseButtons)
      phaseButton.setAttribute("aria-pressed", String(phaseButton.dataset.phase === (frame?.phase ?? "")));
    caption.hidden = !frame;
    if (sequence || overlayState.progress) updateOverlays({ progress: sequence?.getProgress(currentIndex) ?? null });
    if (!sequence || !frame) return;
    scrubber.max = String(sequence.frames.length - 1);
    scrubber.valueAsNumber = currentIndex;
    const { description, time } = frame;
    replaceChildren(
      descriptionElement,
      time === null ? description : t("{description}, at time step {number}", { description, number: time + 1 }),
    );
    replaceChildren(formula, createEquation(frame.mathml));
  };
}
