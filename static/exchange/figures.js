// Exports a card, chart or diagram of the open view as a standalone SVG or PNG.

import { fetchAsset } from "../api/transport.js";
import { createButton, replaceChildren, h, openModal, createSelect, createSvgElement } from "../lib/dom.js";
import { showNotification } from "../state/notifications.js";
import { FONT_FAMILY, getThemeColor } from "../components/theme.js";
import { t } from "../lib/i18n.js";
import { exportLayouts } from "../components/plotly-layout.js";
import { heatmapGrids } from "../components/heatmaps/heatmap-grid.js";
import { downloadFile } from "../components/file-transfer.js";
import { createFormRow } from "./form.js";

/** @typedef {{element: Element, title: string, draw: () => Promise<Element>}} Figure */

const [MARGIN_PX, HEADING_HEIGHT_PX] = [12, 26];
/** A PNG is upscaled for slides and print, within the canvas size limit of every browser. */
const [PNG_SCALE, MAX_PIXEL_COUNT] = [3, 16e6];
/** A small chart is enlarged, so that its labels fit. */
const MIN_CHART_SIZE = { width: 640, height: 360 };
const INLINED_STYLE_PROPERTIES =
  `display visibility opacity fill fill-opacity stroke stroke-width stroke-opacity stroke-dasharray
  stroke-linecap stroke-linejoin paint-order font-family font-size font-style font-weight text-anchor
  dominant-baseline`.split(/\s+/);

export function exportFigure() {
  const figures = listVisibleFigures();
  if (!figures.length) return showNotification(t("This view has no figure yet."));
  const preview = h("div", { class: "figure-preview" });
  const options = figures.map(({ title }, index) => /** @type {[string, string]} */ ([String(index), title]));
  const firstVisibleIndex = figures.findIndex(
    ({ element }) => element.getBoundingClientRect().bottom > innerHeight / 4,
  );
  const figureSelect = createSelect(options, String(firstVisibleIndex), () => (renderPromise = updatePreview()));
  let renderPromise = updatePreview();

  async function updatePreview() {
    const index = figureSelect.value;
    const rendered = await renderFigure(figures[Number(index)]);
    if (index === figureSelect.value) replaceChildren(preview, rendered.image);
    return rendered;
  }

  const createDownloadHandler = (/** @type {"svg" | "png"} */ extension) => async () => {
    const { file, image } = await renderPromise;
    downloadFile(extension === "svg" ? file : await convertToPng(image), `${image.alt.slice(0, 60)}.${extension}`);
  };
  openModal(
    t("Export a figure"),
    createFormRow(t("Figure"), figureSelect),
    preview,
    h(
      "footer",
      {},
      createButton(t("Download SVG"), createDownloadHandler("svg")),
      createButton(t("Download PNG"), createDownloadHandler("png"), { class: "primary" }),
    ),
  );
}

/** @returns {Figure[]} */
function listVisibleFigures() {
  const elements = [...document.querySelectorAll("#views :is(.heatmap-grid, .js-plotly-plot.chart, svg[aria-label])")];
  return elements
    .filter((element) => element.getBoundingClientRect().height > 0)
    .map((element) => {
      const grid = [...heatmapGrids].find((candidate) => candidate.element === element);
      const draw = async () =>
        element instanceof SVGSVGElement
          ? cloneWithInlineStyles(element)
          : renderPlotlySvg(grid?.createExportFigure() ?? createStandaloneChart(element));
      return { element, title: grid?.title ?? element.ariaLabel ?? "", draw };
    });
}

/**
 * The figure of a rendered chart with its own legend; on the page it may share one with a neighbor.
 * @param {any} chart
 */
function createStandaloneChart(chart) {
  const { data, clientWidth, clientHeight } = chart;
  const layout = exportLayouts.get(chart) ?? chart.layout;
  const showlegend =
    data.filter((/** @type {PlotlyObject} */ curve) => curve.showlegend).length > 1 || layout.showlegend;
  const [width, height] = [Math.max(clientWidth, MIN_CHART_SIZE.width), Math.max(clientHeight, MIN_CHART_SIZE.height)];
  return { data, layout: { ...layout, showlegend, width, height } };
}

/** @param {PlotlyObject} figure */
async function renderPlotlySvg(figure) {
  const { width, height } = figure.layout;
  const text = await Plotly.toImage(figure, { format: "svg", imageDataOnly: true, width, height });
  return new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
}

/**
 * A copy that no longer needs the page's style sheets.
 * @param {SVGSVGElement} original
 */
function cloneWithInlineStyles(original) {
  const copy = /** @type {SVGSVGElement} */ (original.cloneNode(true));
  const copies = copy.querySelectorAll("*");
  original.querySelectorAll("*").forEach((element, index) => {
    const style = getComputedStyle(element);
    copies[index].removeAttribute("style");
    for (const name of INLINED_STYLE_PROPERTIES) copies[index].setAttribute(name, style.getPropertyValue(name));
  });
  const { width, height } = original.getBoundingClientRect();
  copy.removeAttribute("style");
  copy.setAttribute("width", String(Math.ceil(width)));
  copy.setAttribute("height", String(Math.ceil(height)));
  return copy;
}

/** @param {Figure} figure */
async function renderFigure({ title, draw }) {
  const drawing = await draw();
  const width = Number(drawing.getAttribute("width")) + 2 * MARGIN_PX;
  const height = Number(drawing.getAttribute("height")) + 2 * MARGIN_PX + HEADING_HEIGHT_PX;
  const heading = {
    x: MARGIN_PX,
    y: MARGIN_PX + 14,
    fill: getThemeColor("ink"),
    "font-family": FONT_FAMILY,
    "font-size": 14,
    "font-weight": 650,
  };
  const root = createSvgElement(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}` },
    createSvgElement("style", {}, await embedFonts(FONT_FAMILY + drawing.outerHTML)),
    createSvgElement("rect", { width, height, fill: getThemeColor("card") }),
    createSvgElement("text", heading, title),
    createSvgElement("g", { transform: `translate(${MARGIN_PX} ${MARGIN_PX + HEADING_HEIGHT_PX})` }, drawing),
  );
  const file = new Blob([new XMLSerializer().serializeToString(root)], { type: "image/svg+xml" });
  const image = h("img", { src: await readDataUrl(file), alt: title });
  await image.decode();
  return { file, image };
}

/**
 * @font-face rules with data URLs for the page's fonts that `markup` uses, since other machines lack them.
 * @param {string} markup
 */
async function embedFonts(markup) {
  const rules = [...document.styleSheets]
    .flatMap((sheet) => [...sheet.cssRules])
    .filter((rule) => rule instanceof CSSFontFaceRule)
    .filter((rule) => markup.includes(rule.style.getPropertyValue("font-family").replaceAll('"', "")));
  const embedFont = async (/** @type {CSSRule} */ { cssText, parentStyleSheet }) => {
    const path = cssText.split(/url\("|"\)/)[1];
    const font = await fetchAsset(new URL(path, parentStyleSheet?.href ?? location.href));
    return cssText.replace(path, await readDataUrl(font));
  };
  return (await Promise.all(rules.map(embedFont))).join("\n");
}

/**
 * @param {Blob} file
 * @returns {Promise<string>}
 */
function readDataUrl(file) {
  const reader = new FileReader();
  reader.readAsDataURL(file);
  return new Promise((resolve) => reader.addEventListener("load", () => resolve(String(reader.result))));
}

/** @param {HTMLImageElement} image */
function convertToPng(image) {
  const { naturalWidth: width, naturalHeight: height } = image;
  const scale = Math.min(PNG_SCALE, Math.sqrt(MAX_PIXEL_COUNT / (width * height)));
  const canvas = new OffscreenCanvas(width * scale, height * scale);
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}
