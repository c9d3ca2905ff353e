// The views of the middle column. Each is a module that is loaded when it is first opened.

import { h } from "../lib/dom.js";
import { session } from "../state/session.js";
import { subscribe, state } from "../state/store.js";
import { t } from "../lib/i18n.js";
import * as stepView from "../views/step/view.js";

/**
 * @typedef {(trace: import("../api/trace.js").Trace) => void} Render
 * Called, while its view is open, after each new trace and each change of the view's state or the theme.
 * @typedef {{mount: (root: HTMLElement) => Render}} ViewModule
 */

/** @type {{name: string, label: string, load: () => ViewModule | Promise<ViewModule>}[]} */
export const VIEWS = [
  { name: "step", label: t("One step"), load: () => stepView },
  { name: "flow", label: t("Gradient flow"), load: () => import("../views/flow/view.js") },
  { name: "train", label: t("Train"), load: () => import("../views/train/view.js") },
  { name: "check", label: t("Check my backprop"), load: () => import("../views/check/view.js") },
];

export const getCurrentView = () => VIEWS.find(({ name }) => name === state.view.name) ?? VIEWS[0];

/** @param {HTMLElement} root */
export function mountViews(root) {
  /** @type {Map<string, {element: HTMLElement, render?: Render}>} */
  const mountedViews = new Map();

  async function renderCurrentView() {
    if (!session.trace) return;
    const { name, load } = getCurrentView();
    let view = mountedViews.get(name);
    if (!view) {
      view = { element: h("div", { class: "view", "data-view": name }) };
      mountedViews.set(name, view);
      root.append(view.element);
      const module = load();
      view.render = (module instanceof Promise ? await module : module).mount(view.element);
    }
    const currentName = getCurrentView().name;
    for (const [viewName, { element }] of mountedViews) element.hidden = viewName !== currentName;
    if (name === currentName) view.render?.(session.trace);
  }

  subscribe("trace", renderCurrentView);
  subscribe("view", renderCurrentView);
  subscribe("theme", renderCurrentView);
}
