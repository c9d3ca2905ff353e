// DOM helpers. Strings always become text nodes, so user text is never parsed as HTML.

import { t } from "./i18n.js";

/** @typedef {Node | string | number | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes] `onclick` and the like add listeners; `style` is an object; false and null are omitted
 * @param {...(Child | Child[])} children
 */
export function h(tag, attributes = {}, ...children) {
  return initializeElement(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {...(Child | Child[])} children
 */
export function createSvgElement(tag, attributes = {}, ...children) {
  return initializeElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {(Child | Child[])[]} children
 */
function initializeElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value === false || value === null || value === undefined) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : value);
  }
  return replaceChildren(element, ...children);
}

/**
 * Replaces an element's children. If one with a `data-key` had the focus, the new child with that key gets it.
 * @template {Element} E
 * @param {E} element
 * @param {...(Child | Child[])} children
 */
export function replaceChildren(element, ...children) {
  const focusedKey = element.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  const nodes = children.flat().filter((child) => child !== false && child !== null && child !== undefined);
  element.replaceChildren(...nodes.map((child) => (typeof child === "number" ? String(child) : child)));
  if (focusedKey) findByKey(element, focusedKey)?.focus({ preventScroll: true });
  return element;
}

/**
 * @param {Element} root
 * @param {string} key
 * @returns {HTMLElement | null}
 */
export function findByKey(root, key) {
  return root.querySelector(`[data-key="${CSS.escape(key)}"]`);
}

/** @param {string} id */
export function getById(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {Attributes} [attributes]
 */
export function createButton(label, onclick, attributes = {}) {
  return h(
    "button",
    { type: "button", onclick, "data-key": label, "aria-label": attributes.title, ...attributes },
    label,
  );
}

/**
 * @param {[string, string][]} options each one's value and label
 * @param {string} value
 * @param {(value: string) => unknown} onchange
 * @param {Attributes} [attributes]
 */
export function createSelect(options, value, onchange, attributes = {}) {
  const optionElements = options.map(([key, label]) => h("option", { value: key, selected: key === value }, label));
  const element = h("select", attributes, optionElements);
  element.addEventListener("change", () => onchange(element.value));
  return element;
}

/**
 * The attributes that make an SVG shape an accessible button.
 * @param {string} name
 * @param {() => void} onActivate
 */
export function createButtonAttributes(name, onActivate) {
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    onActivate();
  };
  return { role: "button", tabindex: 0, "aria-label": name, "data-key": name, onclick: onActivate, onkeydown };
}

/**
 * A button, and the menu that drops down from it.
 * @param {string} label
 * @param {string} id
 */
export function createDropdown(label, id, className = "") {
  const menu = h("div", { class: `menu ${className}`, popover: "", id });
  const opener = h("button", { type: "button", class: "opens-menu", popovertarget: id }, label);
  menu.addEventListener("beforetoggle", () => {
    const { bottom, right } = opener.getBoundingClientRect();
    Object.assign(menu.style, { top: `${bottom + 4}px`, right: `${Math.max(8, innerWidth - right)}px` });
  });
  return { opener, menu };
}

/**
 * An equation, in fragments between which the line can wrap.
 * @param {string[]} fragments MathML from the server, which builds it from its own symbols alone
 */
export function createEquation(fragments) {
  const element = h("span", { class: "equation" });
  element.innerHTML = fragments.join("");
  return element;
}

/**
 * Opens a modal dialog, which is removed when it closes.
 * @param {string} title
 * @param {...(Child | Child[])} children
 */
export function openModal(title, ...children) {
  const closeButton = createButton("×", () => element.close(), { class: "icon", title: t("Close") });
  const element = h("dialog", { "aria-label": title }, h("header", {}, h("h2", {}, title), closeButton), ...children);
  element.addEventListener("close", () => element.remove());
  document.body.append(element);
  element.showModal();
  return element;
}
