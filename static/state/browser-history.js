// Mirrors the store's timeline in the browser's history, so that Back is Undo, Forward is Redo, and a reload loses nothing.

import { decodeFragment, deserializeState, encodeFragment, serializeState } from "./serialization.js";
import { showNotification } from "./notifications.js";
import { setSessionData, popSessionData } from "../lib/storage.js";
import { publish, getCurrentEntry, goToEntry, subscribe, openDocument, state, timeline } from "./store.js";

/**
 * @typedef {import("./store.js").HistoryEntry} HistoryEntry
 * @typedef {(lessonId: string | null) => import("./store.js").State} GetLessonState null asks for the default lesson
 */

/** A state with longer JSON than this lives in the history entry alone. */
const MAX_URL_STATE_LENGTH = 400_000;
/** Characters of sessionStorage for the timeline across a reload. Entries beyond that remain reachable with Back. */
const MAX_STORED_TIMELINE_LENGTH = 2_000_000;
/** Browsers limit how often history may be written. */
const WRITE_DELAY_MS = 300;

const initialQuery = location.search;

/** @type {Set<string>} Destinations of the traversals that this module started. */
const ownTraversalKeys = new Set();
let isTraversing = false;
let writeTimer = 0;
/** Incremented to cancel a write or a read that is in progress. */
let version = 0;

/** "" without the Navigation API. Undo then rewrites the current browser entry, and Back still finds the others by id. */
const getBrowserKey = () => window.navigation?.currentEntry?.key ?? "";

/**
 * Opens the state in the URL, and keeps the URL up to date from then on.
 * @param {GetLessonState} getLessonState
 */
export async function connectBrowserHistory(getLessonState) {
  history.scrollRestoration = "manual";
  subscribe("history", synchronizeHistory);
  addEventListener("popstate", () => {
    // An entry from before a language switch has another query.
    if (location.search !== initialQuery)
      history.replaceState(history.state, "", location.pathname + initialQuery + location.hash);
    if (!ownTraversalKeys.delete(getBrowserKey())) openBrowserEntry(getLessonState);
  });
  addEventListener("pagehide", saveTimeline);
  addEventListener("pageshow", ({ persisted }) => persisted && popSessionData());
  await openBrowserEntry(getLessonState, restoreTimeline());
}

/**
 * @param {GetLessonState} getLessonState
 * @param {HistoryEntry} [reloadedEntry] may be newer than `history.state`
 */
async function openBrowserEntry(getLessonState, reloadedEntry) {
  const ownVersion = cancelWrite();
  const previousDocumentId = getCurrentEntry()?.documentId;
  let isLessonUrl = false;
  try {
    const entry = reloadedEntry ?? findBrowserEntry();
    if (entry) goToEntry(entry);
    else {
      const fields = new URLSearchParams(location.hash.slice(1));
      const encodedState = fields.get("s");
      isLessonUrl = encodedState === null;
      const nextState =
        encodedState === null ? getLessonState(fields.get("lesson")) : await decodeFragment(encodedState);
      if (ownVersion !== version) return;
      openInPlace(nextState);
    }
  } catch (error) {
    showNotification(/** @type {Error} */ (error).message);
    openInPlace(timeline.index < 0 ? getLessonState(null) : state);
  }
  if (getCurrentEntry().documentId === previousDocumentId) return;
  publish("reveal", { layer: state.view.focus, cell: isLessonUrl ? undefined : state.view.cell });
}

/** The timeline's entry for the browser's current one; undefined for a URL that is new to this tab. */
function findBrowserEntry() {
  if (!history.state) return undefined;
  const { id = Date.now(), documentId = id, drafts = {} } = history.state;
  const entry = timeline.entries.find((candidate) => candidate.id === id);
  return Object.assign(entry ?? { id, documentId, state: { ...deserializeState(history.state), drafts } }, {
    browserKey: getBrowserKey(),
  });
}

/**
 * Opens a document for which the browser has already created an entry.
 * @param {import("./store.js").State} nextState
 */
function openInPlace(nextState) {
  isTraversing = true;
  openDocument(nextState);
  isTraversing = false;
  getCurrentEntry().browserKey = getBrowserKey();
  history.replaceState(serializeEntry(), "");
  synchronizeHistory();
}

/** Moves the browser to the current entry, creating it if it is new, and schedules writing the state there. */
async function synchronizeHistory() {
  const ownVersion = cancelWrite();
  if (isTraversing) return;
  const key = timeline.entries.slice(0, timeline.index + 1).findLast((entry) => entry.browserKey)?.browserKey;
  const isReachable = (/** @type {NavigationHistoryEntry} */ entry) => entry.key === key && entry.sameDocument;
  if (key && key !== getBrowserKey() && navigation.entries().some(isReachable)) {
    isTraversing = true;
    ownTraversalKeys.add(key);
    await navigation.traverseTo(key).finished?.catch(() => ownTraversalKeys.delete(key));
    isTraversing = false;
    if (ownVersion !== version) return synchronizeHistory();
  }
  const entry = getCurrentEntry();
  if (entry.browserKey === undefined) history.pushState(serializeEntry(), "");
  else if (history.state?.id !== entry.id) history.replaceState(serializeEntry(), "");
  entry.browserKey = getBrowserKey();
  writeTimer = setTimeout(async () => {
    const { step: request, view } = state;
    const fragment = JSON.stringify([request, view]).length > MAX_URL_STATE_LENGTH ? "#" : await encodeFragment(state);
    if (ownVersion === version) history.replaceState(serializeEntry(), "", fragment);
  }, WRITE_DELAY_MS);
}

function cancelWrite() {
  clearTimeout(writeTimer);
  return (version += 1);
}

function serializeEntry() {
  const { id, documentId } = getCurrentEntry();
  return { ...serializeState(state), drafts: state.drafts, id, documentId };
}

/** Stores the entries nearest to the current one. A reload takes `history.state` as it was when the reload began. */
function saveTimeline() {
  if (timeline.index < 0) return;
  const getDistance = (/** @type {HistoryEntry} */ entry) => Math.abs(timeline.entries.indexOf(entry) - timeline.index);
  const parts = [];
  let length = 0;
  for (const entry of timeline.entries.toSorted((a, b) => getDistance(a) - getDistance(b))) {
    const json = JSON.stringify(entry);
    length += json.length;
    if (parts.length && length > MAX_STORED_TIMELINE_LENGTH) break;
    parts.push(json);
  }
  setSessionData(`{"browserKey": ${JSON.stringify(getBrowserKey())}, "entries": [${parts}]}`);
}

/**
 * Restores the saved timeline if the browser's current entry belongs to it.
 * @returns {HistoryEntry | undefined} after a reload, the entry that was current
 */
function restoreTimeline() {
  /** @type {{browserKey?: string, entries?: HistoryEntry[]}} */
  const { browserKey, entries = [] } = JSON.parse(popSessionData() ?? "{}");
  const [timing] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  const isReload = timing?.type === "reload" && browserKey === getBrowserKey();
  if (isReload || entries.some(({ id }) => id === history.state?.id))
    timeline.entries = entries.toSorted((a, b) => a.id - b.id);
  return isReload ? entries[0] : undefined;
}
