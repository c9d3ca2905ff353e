// Translation. Every UI string goes through `t`, whose key is the English template.

import { getPreference } from "./storage.js";

const requestedLanguage =
  new URLSearchParams(location.search).get("lang") ?? getPreference("language") ?? navigator.language;

export const language = requestedLanguage.toLowerCase().startsWith("zh") ? "zh" : "en";

/** @type {Record<string, string>} */
let catalog = {};

/** @param {Record<string, string>} translations by English template */
export function setCatalog(translations) {
  catalog = translations;
}

/**
 * @template {string} Template
 * @param {Template} template a literal, or a title or choice from the request's schema
 * @param {TemplateValues<PlaceholderName<Template>>} [values]
 * @returns {string}
 */
export function t(template, values) {
  const translation = Object.hasOwn(catalog, template) ? catalog[template] : template;
  return translation.replace(/\{(\w+)\}/g, (placeholder, name) => String(values?.[name] ?? placeholder));
}

const englishPluralRules = new Intl.PluralRules("en");

/**
 * Like `t`, in the form that agrees with `count`. The catalog's key is `singular`, since Chinese has one form.
 * @template {string} Template
 * @param {string} singular a literal, which may use `{count}`
 * @param {Template} plural a literal
 * @param {number} count
 * @param {TemplateValues<Exclude<PlaceholderName<Template>, "count">>} [values]
 */
export function translatePlural(singular, plural, count, values) {
  const usesSingular = Object.hasOwn(catalog, singular) || englishPluralRules.select(count) === "one";
  return t(usesSingular ? singular : plural, { count: count.toLocaleString("en"), ...values });
}
