// A pad on which to draw the first sample of an image task, by pointer or by keyboard.

import { createButton, h, createSelect } from "../lib/dom.js";
import { session } from "../state/session.js";
import { setAtPath } from "../lib/paths.js";
import { updateRequest, state } from "../state/store.js";
import { t } from "../lib/i18n.js";
import { createLabeledRow } from "./fields.js";

/** The fields of a task that the pad sets, in place of plain controls. */
export const PAD_FIELDS = ["drawing", "label"];

/** @type {Record<string, number[]>} */
const ARROW_KEY_OFFSETS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };
const DRAWING_KEY = "data/drawing";

/** The keyboard's row and column. It is module state because each edit rebuilds the pad. */
let cursor = [0, 0];

/** @param {number} imageSize */
const createBlankImage = (imageSize) => Array.from({ length: imageSize }, () => Array(imageSize).fill(0));

/** @param {Partial<StepRequest["data"]> & object} changes to the task's fields */
function updateDatasetFields(changes) {
  const request = Object.entries(changes).reduce(
    (updated, [key, value]) => setAtPath(updated, ["data", key], value),
    state.step,
  );
  updateRequest(request, { keep: "layers", view: { sample: 0 } });
}

/**
 * The pad and its class selector; empty if the dataset has no `drawing` field.
 * @param {Record<string, JsonSchema>} properties the task's schema
 */
export function createPadRows(properties) {
  if (!properties.drawing) return [];
  const { drawing, label = 0, size = NaN } = state.step.data ?? {};
  const imageSize = size >= properties.size.minimum && size <= properties.size.maximum ? size : properties.size.default;
  const clearDrawing = () => {
    updateDatasetFields({ drawing: createBlankImage(Math.round(imageSize)) });
    document.querySelector(".pad")?.scrollIntoView({ block: "nearest" });
  };
  if (!Array.isArray(drawing) || !drawing.length || !drawing.every(Array.isArray))
    return [
      h(
        "p",
        { "data-at": DRAWING_KEY },
        createButton(t("Draw an input"), clearDrawing, { class: "small", "data-key": DRAWING_KEY }),
      ),
    ];

  const names = session.trace?.response.labels.classes ?? [];
  const classes = Array.from({ length: properties.label.exclusiveMaximum }, (_, index) => String(index));
  const choices = classes.map((key) => /** @type {[string, string]} */ ([key, names[Number(key)] ?? key]));
  const picker = createSelect(choices, String(label), (key) => updateDatasetFields({ label: Number(key) }), {
    "data-key": "data/label",
  });
  const removeDrawing = () => updateDatasetFields({ drawing: undefined, label: undefined });
  const tools = [
    createButton(t("Clear"), clearDrawing, { class: "small" }),
    createButton(t("Remove the drawing"), removeDrawing, { class: "small" }),
  ];
  return [
    h("div", { class: "pad", "data-at": DRAWING_KEY }, createDrawingPad(structuredClone(drawing)), h("p", {}, tools)),
    createLabeledRow(t(properties.label.title), ["data", "label"], picker),
  ];
}

/** @param {number[][]} pixels changed in place */
function createDrawingPad(pixels) {
  const imageSize = pixels.length;
  const canvas = h("canvas", { width: imageSize, height: imageSize });
  const cursorElement = h("span", { style: { width: `${100 / imageSize}%`, height: `${100 / imageSize}%` } });
  const name = t("Drawing pad. Drag to draw, or move with the arrow keys and press Space.");
  const element = h(
    "div",
    { tabindex: 0, role: "application", "aria-label": name, "data-key": DRAWING_KEY },
    canvas,
    cursorElement,
  );
  const renderPixels = () => {
    const rgbaValues = pixels.flatMap((pixelRow) =>
      pixels.flatMap((_, col) => [255, 255, 255, 255 * (pixelRow[col] ?? 0)]),
    );
    canvas.getContext("2d")?.putImageData(new ImageData(Uint8ClampedArray.from(rgbaValues), imageSize), 0, 0);
    cursor = cursor.map((coordinate) => Math.max(0, Math.min(coordinate, imageSize - 1)));
    Object.assign(cursorElement.style, {
      top: `${(100 * cursor[0]) / imageSize}%`,
      left: `${(100 * cursor[1]) / imageSize}%`,
    });
  };

  /** @type {number[] | null} */
  let previousPoint = null;
  const drawTo = (/** @type {PointerEvent} */ { clientX, clientY }) => {
    const { left, top, width, height } = canvas.getBoundingClientRect();
    const point = [((clientY - top) / height) * imageSize - 0.5, ((clientX - left) / width) * imageSize - 0.5];
    drawLine(pixels, previousPoint ?? point, point);
    previousPoint = point;
    renderPixels();
  };
  element.addEventListener("pointerdown", (event) => {
    element.setPointerCapture(event.pointerId);
    drawTo(event);
  });
  element.addEventListener("pointermove", (event) => previousPoint && drawTo(event));
  element.addEventListener("lostpointercapture", () => updateDatasetFields({ drawing: pixels }));
  element.addEventListener("keydown", (event) => {
    const [offset, [rowIndex, columnIndex]] = [ARROW_KEY_OFFSETS[event.key], cursor];
    if (!offset && event.key !== " ") return;
    event.preventDefault();
    event.stopPropagation(); // the same keys drive the player
    if (offset) {
      cursor = [rowIndex + offset[0], columnIndex + offset[1]];
      renderPixels();
    } else updateDatasetFields({ drawing: setAtPath(pixels, cursor, pixels[rowIndex][columnIndex] > 0.5 ? 0 : 1) });
  });
  renderPixels();
  return element;
}

/**
 * Draws an antialiased line, about as wide as the strokes of the generated images.
 * @param {number[][]} pixels
 * @param {number[]} from
 * @param {number[]} to
 */
function drawLine(pixels, [y0, x0], [y1, x1]) {
  const brushRadius = 0.8 + pixels.length / 28;
  const sampleCount = Math.ceil(4 * Math.hypot(y1 - y0, x1 - x0)) || 1;
  for (let sampleIndex = 1; sampleIndex <= sampleCount; sampleIndex++) {
    const [y, x] = [y0 + ((y1 - y0) * sampleIndex) / sampleCount, x0 + ((x1 - x0) * sampleIndex) / sampleCount];
    pixels.forEach((pixelRow, rowIndex) =>
      pixelRow.forEach((intensity, columnIndex) => {
        const brushIntensity = Math.min(1, brushRadius - Math.hypot(rowIndex - y, columnIndex - x));
        pixelRow[columnIndex] = Math.max(intensity, Math.round(100 * brushIntensity) / 100);
      }),
    );
  }
}
