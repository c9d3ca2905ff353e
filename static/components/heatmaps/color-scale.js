// Color scales: diverging for values and gradients, sequential for fractions and magnitudes.

import { formatNumber } from "../../lib/numbers.js";
import { getThemeColor, isDarkTheme } from "../theme.js";
import { t } from "../../lib/i18n.js";

/**
 * @typedef {object} ColorScale
 * @property {"value" | "gradient" | "fraction" | "magnitude"} palette
 * @property {number} limit the magnitude with the most intense color
 * @property {number} [decades] the number of powers of ten that it spans, if it is logarithmic
 * @property {boolean} [isClipping] whether some values exceed `limit`; they are marked
 * @property {ColorScale} [shared] the shared scale that this one replaces, for an array that is mostly outside it
 */

// The light palettes are ColorBrewer's RdBu and PRGn (Cynthia Brewer), which are colorblind-safe.
const LIGHT_PALETTES = {
  value: ["#2166ac", "#67a9cf", "#d1e5f0", "#f7f7f7", "#fddbc7", "#ef8a62", "#b2182b"],
  gradient: ["#1b7837", "#7fbf7b", "#d9f0d3", "#f7f7f7", "#e7d4e8", "#af8dc3", "#762a83"],
  magnitude: ["#f7f7f7", "#e7d4e8", "#af8dc3", "#762a83"],
  fraction: ["#f4f6f9", "#a3b0c2", "#334155"],
};
const DARK_PALETTES = {
  value: ["#8ecbff", "#3f87c5", "#2b4c6d", "#262b35", "#6b3d35", "#c9603f", "#ffab8a"],
  gradient: ["#9be59f", "#429a55", "#2b5238", "#262b35", "#503868", "#9563c0", "#e0b5ff"],
  magnitude: ["#262b35", "#503868", "#9563c0", "#e0b5ff"],
  fraction: ["#262b35", "#64748b", "#dbe3ee"],
};

export const DARK_TEXT_COLOR = "#0b0e14";
/** The text equivalent of the marker on a clipped cell. */
export const CLIP_MARKER = "▲";

/** The minimum color intensity of a nonzero value on a log scale. */
const MIN_LOG_INTENSITY = 0.04;

/** @type {ColorScale} */
export const FRACTION_SCALE = { palette: "fraction", limit: 1 };

/** @type {ColorScale} For values without a meaningful magnitude, such as token ids. It has no legend. */
export const NEUTRAL_SCALE = { palette: "value", limit: Infinity };

/**
 * Returns the largest finite absolute value in `values[start:end]`, or 0.
 * @param {ArrayLike<number>} values
 */
export function getMaxAbs(values, start = 0, end = values.length) {
  let maxAbs = 0;
  for (let offset = start; offset < end; offset++) {
    const magnitude = Math.abs(values[offset]);
    if (magnitude > maxAbs && magnitude < Infinity) maxAbs = magnitude;
  }
  return maxAbs;
}

/**
 * Creates a linear scale that covers every finite value of `arrays`.
 * @param {ColorScale["palette"]} palette
 * @param {ArrayLike<number>[]} arrays
 * @returns {ColorScale}
 */
export function createLinearScale(palette, arrays) {
  return { palette, limit: getMaxAbs(arrays.map((array) => getMaxAbs(array))) };
}

/**
 * Whether `value` is finite and outside the range of `scale`, or of the shared scale that it replaces.
 * @param {ColorScale} scale
 * @param {number} value
 */
export function isClipped(scale, value) {
  const { isClipping, limit } = scale.shared ?? scale;
  return Boolean(isClipping) && Math.abs(value) > limit && Number.isFinite(value);
}

/**
 * Creates a Plotly trace with a clip marker at each of `points`.
 * @param {number[][]} points each is [x, y]
 */
export function createClipMarkerTrace(points) {
  const [x, y] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const marker = {
    symbol: "triangle-up",
    size: 8,
    color: getThemeColor("overflow"),
    line: { color: DARK_TEXT_COLOR, width: 0.7 },
  };
  return { type: "scatter", mode: "markers", name: "clipped", x, y, marker, hoverinfo: "skip", showlegend: false };
}

/**
 * Returns `scale`, or a separate linear scale if it clips most of `values`, since one color would hide their structure.
 * @param {ColorScale} scale
 * @param {Float64Array} values
 * @returns {ColorScale}
 */
export function adaptClippedScale(scale, values) {
  const isMostlyClipped =
    scale.isClipping && 2 * values.filter((value) => isClipped(scale, value)).length > values.length;
  return isMostlyClipped ? { ...createLinearScale(scale.palette, [values]), shared: scale } : scale;
}

/**
 * Maps `value` to [−1, 1], linearly or logarithmically. Plotly has no logarithmic color axis.
 * @param {ColorScale} scale
 * @param {number} value
 */
export function normalizeValue({ limit, decades }, value) {
  if (value === 0) return 0;
  const magnitude = Math.abs(value);
  const intensity = decades
    ? Math.max(MIN_LOG_INTENSITY, 1 + (Math.log10(magnitude) - Math.log10(limit)) / decades)
    : magnitude / (limit || 1);
  return Math.sign(value) * Math.min(1, intensity);
}

/** @param {ColorScale} scale */
function isSequential({ palette }) {
  return palette === "fraction" || palette === "magnitude";
}

/** @param {ColorScale} scale */
export function getColorStops({ palette }) {
  return (isDarkTheme() ? DARK_PALETTES : LIGHT_PALETTES)[palette];
}

/**
 * Returns the color attributes of a Plotly heatmap whose `z` comes from `normalizeValue`.
 * @param {ColorScale} scale
 */
export function getPlotlyColorAttributes(scale) {
  const colors = getColorStops(scale);
  const colorscale = colors.map((color, stop) => [stop / (colors.length - 1), color]);
  return { colorscale, zmin: isSequential(scale) ? 0 : -1, zmax: 1, showscale: false };
}

/**
 * Returns the fill color of `value`, and a text color that contrasts with it.
 * @param {ColorScale} scale
 * @param {number} value
 */
export function getCellColors(scale, value) {
  const colors = getColorStops(scale);
  const normalized = normalizeValue(scale, value) || 0;
  const stopPosition = (isSequential(scale) ? Math.max(0, normalized) : (normalized + 1) / 2) * (colors.length - 1);
  const stopIndex = Math.min(Math.floor(stopPosition), colors.length - 2);
  const [red, green, blue] = [1, 3, 5].map((offset) => {
    const [from, to] = [colors[stopIndex], colors[stopIndex + 1]].map((hex) =>
      parseInt(hex.slice(offset, offset + 2), 16),
    );
    return Math.round(from + (to - from) * (stopPosition - stopIndex));
  });
  const isLight = 0.3 * red + 0.59 * green + 0.11 * blue > 118;
  return { fill: `rgb(${red} ${green} ${blue})`, text: isLight ? DARK_TEXT_COLOR : "#ffffff" };
}

/**
 * Formats the scale's range as up to three short lines.
 * @param {ColorScale} scale
 */
export function formatScaleRange({ palette, limit, decades, isClipping }) {
  if (palette === "fraction") return [t("0 to 1")];
  const range = `${palette === "magnitude" ? "≤ " : "±"}${formatNumber(limit, 2)}`;
  const clipped = isClipping ? [`${CLIP_MARKER} = ${t("off scale")}`] : [];
  if (!decades) return [range, ...clipped];
  return [
    t("{range}, log", { range }),
    t("min {minimum}", { minimum: formatNumber(10 ** (Math.log10(limit) - decades), 1) }),
    ...clipped,
  ];
}
