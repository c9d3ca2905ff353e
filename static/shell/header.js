// The top bar: the lesson, the views, language and theme.

import { createButton, getById, replaceChildren, h } from "../lib/dom.js";
import { encodeFragment } from "../state/serialization.js";
import { setPreference } from "../lib/storage.js";
import { updateView, subscribe, state } from "../state/store.js";
import { toggleTheme } from "../components/theme.js";
import { language, t } from "../lib/i18n.js";
import { createExportButtons } from "../exchange/buttons.js";
import { openGallery } from "./lessons.js";
import { VIEWS, getCurrentView } from "./views.js";

/**
 * @param {HTMLElement} root
 * @param {import("./lessons.js").Lesson[]} lessons
 */
export function mountHeader(root, lessons) {
  const picker = createButton("", () => openGallery(lessons), { class: "lesson-picker", "aria-haspopup": "dialog" });
  const tabs = VIEWS.map(({ name, label }) =>
    createButton(label, () => updateView({ name }), { class: "tab", "data-view": name }),
  );
  const editorToggle = createButton(t("Edit"), toggleEditor, { class: "editor-toggle", "aria-expanded": "false" });
  const actions = h(
    "div",
    { class: "actions" },
    createButton(language === "zh" ? "English" : "中文", switchLanguage, {
      class: "quiet",
      lang: language === "zh" ? "en" : "zh",
    }),
    createButton("◐", toggleTheme, { class: "quiet icon", title: t("Toggle dark theme") }),
    createExportButtons(),
  );
  replaceChildren(
    root,
    createButton(t("Skip to the main content"), () => getById("main").focus(), { class: "skip" }),
    h("h1", { class: "brand" }, h("img", { src: "static/icon.svg", alt: "" }), h("span", {}, "Nablascope")),
    picker,
    editorToggle,
    h("nav", { "aria-label": t("Views") }, tabs),
    actions,
    createButton(t("Open in Nablascope"), openFullPage, { class: "embed-only" }),
  );

  function toggleEditor() {
    editorToggle.setAttribute("aria-expanded", String(document.body.classList.toggle("editing")));
  }

  function updateHeader() {
    picker.textContent = lessons.find(({ id }) => id === state.view.lesson)?.title ?? t("Lessons");
    for (const tab of tabs) tab.setAttribute("aria-current", String(tab.dataset.view === getCurrentView().name));
  }

  subscribe("step", updateHeader);
  subscribe("view", updateHeader);
}

/** Reloads the page in the other language. The state is restored from the browser's history. */
function switchLanguage() {
  const nextLanguage = language === "zh" ? "en" : "zh";
  const url = new URL(location.href);
  setPreference("language", nextLanguage);
  if (url.searchParams.has("lang")) url.searchParams.set("lang", nextLanguage);
  history.replaceState(history.state, "", url);
  location.reload();
}

async function openFullPage() {
  window.open(location.pathname + (await encodeFragment(state)), "_blank", "noopener");
}
