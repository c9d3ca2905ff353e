// Three short hints on a first visit.

import { createButton, getById, h } from "../lib/dom.js";
import { setPreference, getPreference } from "../lib/storage.js";
import { t } from "../lib/i18n.js";

export function showHints() {
  if (getPreference("hints") === "seen") return;
  const hints = [
    t("Click any value to see how it was computed."),
    t("Press ▶ to play the forward and backward pass."),
    t("Edit the network: everything redraws."),
  ];
  const dismissHints = () => {
    setPreference("hints", "seen");
    element.remove();
  };
  const element = h(
    "div",
    { class: "hints" },
    h(
      "ol",
      {},
      hints.map((hint) => h("li", {}, hint)),
    ),
    createButton(t("Got it"), dismissHints, { class: "small" }),
  );
  getById("main").prepend(element);
}
