// Scrolling a target into the part of the page that the sticky toolbar and the inspector's bottom sheet leave uncovered.
// `scrollIntoView` ignores both, and in an iframe it also scrolls the embedding page.

import { getById } from "../lib/dom.js";
import { subscribe } from "../state/store.js";

/**
 * @typedef {{top: number, bottom: number}} Extent A vertical range in viewport coordinates.
 * @typedef {() => (Extent | undefined)[]} ScrollTarget Returns the extents to show; a later one has priority over an earlier one.
 */

const MARGIN_PX = 8;

/** @type {ScrollTarget | null} */
let pinnedTarget = null;
/** The scroller's `scrollHeight` when `pinnedTarget` was last scrolled into view. */
let pinnedScrollHeight = 0;

const layoutObserver = new ResizeObserver(() => scrollToPinnedTarget());

// Input in the header or the inspector keeps the target: opening the editor or the bottom sheet must not hide it.
for (const type of ["pointerdown", "keydown", "wheel"]) {
  const handleInput = (/** @type {Event} */ { target }) =>
    (target instanceof Element && target.closest("#header, #inspector")) || unpinTarget();
  addEventListener(type, handleInput, { capture: true, passive: true });
}
subscribe("step", unpinTarget);
subscribe("view", (changes) => "name" in changes && unpinTarget());
addEventListener("scroll", unpinHiddenTarget, { capture: true, passive: true });

/**
 * Scrolls `target` into view, and again after each layout change (a figure that loads late, a taller toolbar, the inspector
 * opening) until the user scrolls away, uses the view, opens another view or changes the request.
 * @param {ScrollTarget} target
 */
export function keepVisible(target) {
  pinnedTarget = target;
  scrollToPinnedTarget();
  for (const element of document.querySelectorAll("#main, #views, #inspector, .toolbar"))
    layoutObserver.observe(element);
}

/**
 * The extent that aligns `element` with the top of the uncovered area.
 * @param {Element | undefined} element
 * @returns {Extent | undefined}
 */
export function getTopAlignedExtent(element) {
  return element && { top: element.getBoundingClientRect().top, bottom: Infinity };
}

/**
 * Scrolls `scroller` by the smallest distance that shows each of `extents` inside `bounds`, in order.
 * An extent that is taller than `bounds` is aligned with the top.
 * @param {Element} scroller
 * @param {(Extent | undefined)[]} extents
 * @param {Extent} [bounds]
 */
export function scrollExtentsIntoView(scroller, extents, bounds = scroller.getBoundingClientRect()) {
  let distance = 0;
  for (const { top, bottom } of extents.filter((extent) => extent !== undefined)) {
    if (top - distance >= bounds.top && bottom - distance <= bounds.bottom) continue;
    const [alignedTop, alignedBottom] = [top - bounds.top - MARGIN_PX, bottom - bounds.bottom + MARGIN_PX];
    distance = Math.min(alignedTop, Math.max(alignedBottom, distance));
  }
  if (distance) scroller.scrollBy(0, distance);
}

/** Returns the element that scrolls the views, and its uncovered extent. */
function getScrollport() {
  const [main, inspector] = [getById("main"), getById("inspector")];
  const isScrollContainer = getComputedStyle(main).overflowY !== "visible";
  const { top, bottom } = isScrollContainer ? main.getBoundingClientRect() : { top: 0, bottom: innerHeight };
  const toolbarHeight = document.querySelector(".toolbar")?.clientHeight ?? 0;
  const sheetHeight = getComputedStyle(inspector).position === "fixed" ? inspector.offsetHeight : 0;
  const bounds = { top: top + toolbarHeight, bottom: bottom - sheetHeight };
  return { scroller: isScrollContainer ? main : document.documentElement, bounds };
}

function scrollToPinnedTarget() {
  if (!pinnedTarget) return;
  const { scroller, bounds } = getScrollport();
  scrollExtentsIntoView(scroller, pinnedTarget(), bounds);
  pinnedScrollHeight = scroller.scrollHeight;
}

function unpinTarget() {
  pinnedTarget = null;
}

/** Covers scrolling that sends no input event to the page, such as find-in-page or a screen reader's. */
function unpinHiddenTarget() {
  const extent = pinnedTarget?.().findLast(Boolean);
  if (!extent) return;
  const { scroller, bounds } = getScrollport();
  // A layout change, not the user, moved the target: `layoutObserver` runs later in this frame and scrolls back to it.
  if (scroller.scrollHeight !== pinnedScrollHeight) return;
  if (extent.bottom < bounds.top || extent.top > bounds.bottom) unpinTarget();
}
