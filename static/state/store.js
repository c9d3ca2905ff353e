// The page's state, its undo history and its event topics. Data flows state → trace → views.

import { rebaseDrafts } from "./drafts.js";
import { setAtPath } from "../lib/paths.js";

/**
 * @typedef {import("./drafts.js").Drafts} Drafts
 * @typedef {{step: StepRequest, view: View}} State What a link or a saved file holds.
 *
 * @typedef {object} HistoryEntry
 * @property {number} id increases with the time of creation
 * @property {number} documentId the id of the entry that opened this lesson, link or file
 * @property {State & {drafts: Drafts}} state
 * @property {string} [browserKey] the key of the browser's history entry that mirrors it; undefined before the first write
 *
 * @typedef {object} EditOptions
 * @property {Partial<View>} [view] accompanying changes to the view
 * @property {Drafts} [drafts] the drafts after the edit; by default, those of the fields that it leaves unchanged
 * @property {string} [typing] consecutive edits with the same key share one history entry
 * @property {"layers" | "data"} [keep] lets the server repair the rest of the request around this part
 * @property {(repaired: StepRequest) => boolean} [accepts] false for a repair that would reverse the edit
 * @property {import("../api/trace.js").Trace | null} [trace] gives the shapes for pending drafts; by default, the last trace
 * @property {"drafts" | "repair"} [amendment] set if this is no new edit, but completes the last one
 *
 * @typedef {object} Topics The payload of each topic of `publish` and `subscribe`.
 * @property {EditOptions} step the request changed
 * @property {Partial<View>} view these keys of the view changed
 * @property {void} trace `session.trace` is new
 * @property {void} evaluated an evaluation ended, and `session.errors` holds its errors
 * @property {void} history the current entry of the timeline changed
 * @property {void} theme
 * @property {void} overlays the heatmaps' overlays changed
 * @property {import("../api/trace.js").Cell | null} hover the cell under the pointer
 * @property {{cell?: string, layer?: string}} reveal asks the step view to scroll there
 */

const MAX_HISTORY_LENGTH = 200;
/** View keys that describe the editor, and so follow Undo and Redo. */
const EDITOR_VIEW_KEYS = /** @type {const} */ (["open", "transposed"]);

/** @type {HistoryEntry["state"]} Read it freely; change it only through this module. Its parts are replaced, never mutated. */
export const state = { step: { layers: [] }, view: { name: "step" }, drafts: {} };

/** @type {{entries: HistoryEntry[], index: number}} Undo, Redo, Back and Forward all move `index`. */
export const timeline = { entries: [], index: -1 };

const events = new EventTarget();

/** @type {string | undefined} */
let typingKey;

/**
 * @template {keyof Topics} Topic
 * @param {Topic} topic
 * @param {(detail: Topics[Topic]) => void} listener
 */
export function subscribe(topic, listener) {
  events.addEventListener(topic, (event) => listener(/** @type {CustomEvent} */ (event).detail));
}

/**
 * @template {keyof Topics} Topic
 * @param {Topic} topic
 * @param {Topics[Topic]} [detail]
 */
export function publish(topic, detail) {
  events.dispatchEvent(new CustomEvent(topic, { detail }));
}

export const getCurrentEntry = () => timeline.entries[timeline.index];

/**
 * Changes the request, as an undoable edit.
 * @param {StepRequest} request
 * @param {EditOptions} [editOptions]
 */
export function updateRequest(request, editOptions = {}) {
  if (!isTyping(editOptions.typing)) appendEntry(getCurrentEntry().documentId);
  typingKey = editOptions.typing;
  setState(
    {
      step: request,
      view: mergeView(state.view, editOptions.view ?? {}),
      drafts: editOptions.drafts ?? rebaseDrafts(state, request),
    },
    editOptions,
  );
}

/**
 * Opens another document (a lesson, a link or a file), as an undoable edit.
 * @param {State} nextState
 */
export function openDocument({ step: request, view }) {
  appendEntry();
  endTyping();
  setState({ step: request, view, drafts: {} }, {});
}

/**
 * Completes the last edit within its history entry.
 * @param {{step?: StepRequest, drafts?: Drafts}} changes
 * @param {EditOptions["amendment"]} [amendment]
 */
export function amendEdit(changes, amendment = "drafts") {
  setState(changes, changes.step && changes.step !== state.step ? { amendment } : null);
}

/**
 * Changes the view alone. A key set to undefined is dropped.
 * @param {Partial<View>} changes
 */
export function updateView(changes) {
  setState({ view: mergeView(state.view, changes) }, null);
  publish("view", changes);
}

/**
 * Whether the next edit with this `typing` key continues the current history entry.
 * @param {string | undefined} key
 */
export const isTyping = (key) => key !== undefined && key === typingKey;

export function endTyping() {
  typingKey = undefined;
}

export const canUndo = () => timeline.index > 0;
export const canRedo = () => timeline.index < timeline.entries.length - 1;
export const undoEdit = () => canUndo() && goToEntry(timeline.entries[timeline.index - 1]);
export const redoEdit = () => canRedo() && goToEntry(timeline.entries[timeline.index + 1]);

/**
 * Makes `entry` the current one. If the timeline lacks it, it is inserted by its id.
 * @param {HistoryEntry} entry
 */
export function goToEntry(entry) {
  const isSameDocument = entry.documentId === getCurrentEntry()?.documentId;
  if (!timeline.entries.includes(entry)) timeline.entries = [...timeline.entries, entry].sort((a, b) => a.id - b.id);
  timeline.index = timeline.entries.indexOf(entry);
  endTyping();
  // Within one document, the view is kept, with whatever the user has entered there since.
  const { view } = entry.state;
  const editorView = Object.fromEntries(EDITOR_VIEW_KEYS.map((key) => [key, view[key]]));
  setState({ ...entry.state, view: isSameDocument ? mergeView({ ...view, ...state.view }, editorView) : view }, {});
}

/** @param {number} [documentId] by default, the entry starts a new document */
function appendEntry(documentId) {
  const id = Math.max(Date.now(), (timeline.entries.at(-1)?.id ?? 0) + 1);
  const earlierEntries = timeline.entries.slice(0, timeline.index + 1).slice(1 - MAX_HISTORY_LENGTH);
  timeline.entries = [...earlierEntries, { id, documentId: documentId ?? id, state: { ...state } }];
  timeline.index = earlierEntries.length;
}

/**
 * @param {Partial<HistoryEntry["state"]>} changes
 * @param {EditOptions | null} editOptions null if the request is unaffected
 */
function setState(changes, editOptions) {
  Object.assign(state, changes);
  if (timeline.index < 0) return;
  getCurrentEntry().state = { ...state };
  if (editOptions) publish("step", editOptions);
  publish("history");
}

/**
 * @param {View} view
 * @param {Partial<View>} changes
 * @returns {View}
 */
function mergeView(view, changes) {
  return Object.entries(changes).reduce((merged, [key, value]) => setAtPath(merged, [key], value), view);
}
