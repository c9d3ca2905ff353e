// Number formatting.

/**
 * Formats `value` by the same rule as `format_number` in engine/common/messages.py.
 * @param {number | null} value null is a number that overflowed
 * @param {number} [digits] significant digits
 */
export function formatNumber(value, digits = 3) {
  if (value === null) return "∞";
  if (Number.isNaN(value)) return "NaN";
  const magnitude = Math.abs(value);
  const sign = value < 0 ? "−" : "";
  if (magnitude === Infinity) return `${sign}∞`;
  if (magnitude === 0 || (magnitude >= 1e-3 && magnitude < 1e5)) return sign + Number(magnitude.toPrecision(digits));
  const [mantissa, exponent] = magnitude.toExponential(digits - 1).split("e");
  return `${sign}${Number(mantissa)}e${Number(exponent)}`.replace("-", "−");
}

/**
 * Formats `value` with as many significant digits, up to 3, as fit in `maxLength` characters.
 * @param {number} value
 * @param {number} maxLength
 */
export function formatToWidth(value, maxLength) {
  const formatted = [3, 2, 1].map((digits) => formatNumber(value, digits)).find((text) => text.length <= maxLength);
  return formatted ?? formatNumber(value, 1).replace(/^(−?)0\./, "$1.");
}

/**
 * Formats `value` at full precision.
 * @param {number} value
 */
export function formatExact(value) {
  return Number.isFinite(value) ? String(value).replaceAll("-", "−") : formatNumber(value);
}

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString("en");
}

/**
 * The first of 1, 2, 5, 10, 20, … that is at least `minInterval`.
 * @param {number} minInterval
 */
export function getTickInterval(minInterval) {
  const decade = 10 ** Math.floor(Math.log10(Math.max(1, minInterval)));
  return decade * ([1, 2, 5].find((digit) => digit * decade >= minInterval) ?? 10);
}

/** @param {number[]} shape */
export function formatShape(shape) {
  return shape.join(" × ") || "1";
}
