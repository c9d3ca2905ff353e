// Labels for the parts of a recurrent layer.

import { t } from "../lib/i18n.js";

/**
 * Returns the localized name of a direction, encoder or decoder.
 * @param {string} scope such as "rnn.reverse" or "reverse"
 */
export function getPartLabel(scope) {
  const part = scope.slice(scope.indexOf(".") + 1);
  const labels = {
    forward: t("left to right"),
    reverse: t("right to left"),
    encoder: t("encoder"),
    decoder: t("decoder"),
  };
  return labels[/** @type {keyof typeof labels} */ (part)] ?? part;
}
