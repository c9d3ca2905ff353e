// The light and dark themes. The colors are defined in styles/base.css; figures read them from there.

import { setPreference, getPreference } from "../lib/storage.js";
import { publish } from "../state/store.js";

const darkSchemeQuery = matchMedia("(prefers-color-scheme: dark)");

/** @type {Map<string, string>} */
const colorCache = new Map();

export const FONT_FAMILY = 'Inter, system-ui, "PingFang SC", "Microsoft YaHei", "Noto Sans CJK SC", sans-serif';

export const isDarkTheme = () => document.documentElement.dataset.theme === "dark";

/** @param {string} name a custom property of styles/base.css, such as "ink" or "muted" */
export function getThemeColor(name) {
  const value = colorCache.get(name) ?? getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
  colorCache.set(name, value);
  return value;
}

export function toggleTheme() {
  const theme = isDarkTheme() ? "light" : "dark";
  setPreference("theme", theme);
  applyTheme(theme);
}

export function followSystemTheme() {
  const updateTheme = () => applyTheme(getPreference("theme") ?? (darkSchemeQuery.matches ? "dark" : "light"));
  darkSchemeQuery.addEventListener("change", updateTheme);
  updateTheme();
}

/** @param {string} theme */
function applyTheme(theme) {
  document.documentElement.dataset.theme = theme;
  colorCache.clear();
  publish("theme");
}
