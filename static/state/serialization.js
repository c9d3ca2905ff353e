// The serialized state: a saved file is {format, step, view}, and a link's fragment is that JSON, deflated, in base64url.

import { convertLegacyArrays } from "./legacy-arrays.js";
import { t } from "../lib/i18n.js";

/** @typedef {import("./store.js").State} State */

export const FORMAT_VERSION = 1;

const MAX_JSON_BYTES = 32e6;

/** @param {State} state */
export function serializeState({ step: request, view }) {
  return { format: FORMAT_VERSION, step: request, view };
}

/**
 * @param {any} saved
 * @returns {State}
 */
export function deserializeState(saved) {
  if (saved?.format > FORMAT_VERSION) throw new Error(t("This was saved by a newer Nablascope. Upgrade to open it."));
  if (saved?.format !== FORMAT_VERSION || !Array.isArray(saved.step?.layers))
    throw new Error(t("This is not a saved network."));
  const view = { name: "step", ...saved.view };
  if (typeof view.cell !== "string") delete view.cell;
  return { step: convertLegacyArrays(saved.step), view };
}

/** @param {State} state */
export async function encodeFragment(state) {
  const deflated = new Blob([JSON.stringify(serializeState(state))])
    .stream()
    .pipeThrough(new CompressionStream("deflate"));
  const bytes = await new Response(deflated).bytes();
  return `#s=${bytes.toBase64({ alphabet: "base64url", omitPadding: true })}`;
}

/** @param {string} text what follows `#s=` */
export async function decodeFragment(text) {
  let saved;
  try {
    const bytes = Uint8Array.fromBase64(text, { alphabet: "base64url" });
    const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    saved = await new Response(inflated.pipeThrough(createSizeLimiter(MAX_JSON_BYTES))).json();
  } catch {
    throw new Error(t("This link is damaged or truncated. Ask for it again, or for a saved file."));
  }
  return deserializeState(saved);
}

/** @param {number} maxBytes */
function createSizeLimiter(maxBytes) {
  let byteCount = 0;
  return new TransformStream({
    transform(chunk, controller) {
      byteCount += chunk.length;
      if (byteCount > maxBytes) throw new RangeError();
      controller.enqueue(chunk);
    },
  });
}
