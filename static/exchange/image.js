// Resamples an imported image before it is parsed, since a photo has far more pixels than a small network accepts.

import { h } from "../lib/dom.js";
import { t } from "../lib/i18n.js";
import { formatShape } from "../lib/numbers.js";

/** @import { ParseResult } from "./types.js" */

/** The longest side of an image that keeps its size by default, and of one that is downscaled. */
const [MAX_ORIGINAL_SIZE, DOWNSCALED_SIZE] = [64, 32];

/**
 * Returns null if the browser can't decode `source`; the server then reports the cause.
 * @param {Blob} source
 * @param {import("./form.js").FormState} formState
 * @param {import("../api/trace.js").Trace} trace
 */
export async function prepareImage(source, formState, trace) {
  const bitmap = source.type.startsWith("image/") && (await createImageBitmap(source).catch(() => null));
  if (!bitmap) return null;
  const { width, height } = bitmap;
  const maxSide = Math.max(width, height);
  const input = trace.getTensor("input.a").shape;
  /** @type {Record<string, number[]>} */
  const sizes = {};
  /** @type {[string, string][]} */
  const options = [];
  if (input.length === 4) {
    sizes.network = [input[1] === 1 ? 1 : 3, input[2], input[3]];
    options.push(["network", t("network input: {shape}", { shape: formatShape(sizes.network) })]);
  }
  if (maxSide > DOWNSCALED_SIZE) {
    sizes.small = [3, ...[height, width].map((side) => Math.ceil((side * DOWNSCALED_SIZE) / maxSide))];
    options.push(["small", t("downscaled: {shape}", { shape: formatShape(sizes.small) })]);
  }
  options.push(["own", t("original: {shape}", { shape: formatShape([height, width]) })]);
  const size = formState.createSelect("size", t("Size"), options, maxSide <= MAX_ORIGINAL_SIZE ? "own" : undefined);
  const invert = formState.createCheckbox("invert", t("Invert colors"));
  const [channels, rows, cols] = sizes[size.value] ?? [3, height, width];
  const canvas = resampleImage(bitmap, rows, cols, channels === 1, invert.checked);
  const isUnmodified = size.value === "own" && !invert.checked && /png|jpeg/.test(source.type);
  /** @type {Blob} */
  const file = isUnmodified ? source : await new Promise((resolve) => canvas.toBlob((blob) => resolve(blob ?? source)));
  /** A canvas always has three channels. In a grayscale image they are equal, so one is kept. */
  const postprocessResult = (/** @type {ParseResult} */ parseResult) => {
    const [red, ...otherChannels] = /** @type {number[][][]} */ (parseResult.arrays.data);
    const isGrayscale =
      size.value === "network"
        ? channels === 1
        : !isUnmodified && otherChannels.every((channel) => `${channel}` === `${red}`);
    return { ...parseResult, arrays: { data: isGrayscale ? [red] : parseResult.arrays.data }, isImage: true };
  };
  return {
    file,
    postprocessResult,
    form: [h("div", { class: "import-image" }, canvas, h("div", {}, size.createRow(), invert.row))],
  };
}

/**
 * @param {ImageBitmap} bitmap
 * @param {number} height
 * @param {number} width
 * @param {boolean} isGrayscale
 * @param {boolean} isInverted
 */
function resampleImage(bitmap, height, width, isGrayscale, isInverted) {
  const canvas = h("canvas", { width, height, role: "img", "aria-label": t("Image") });
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const blendWhite = (/** @type {GlobalCompositeOperation} */ blend) => {
    Object.assign(context, { globalCompositeOperation: blend, fillStyle: "white" });
    context.fillRect(0, 0, width, height);
  };
  blendWhite("source-over");
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, width, height);
  if (isGrayscale) blendWhite("saturation");
  if (isInverted) blendWhite("difference");
  return canvas;
}
