// The JSON Schema of a step request, which is the editor's only source of layer types, datasets and their fields.

import { callApi } from "./transport.js";

/** @type {JsonSchema} */
export const requestSchema = await callApi("schema");

/** The schema of each layer type, by `type`. */
export const layerSchemas = indexVariants(requestSchema.properties.layers.items);
/** The schema of each built-in dataset, by `task`. */
export const datasetSchemas = indexVariants(requestSchema.properties.data.anyOf[0]);
/** @type {Record<string, JsonSchema>} */
export const lossFields = resolveReference(requestSchema.properties.loss).properties;
/** @type {Record<string, JsonSchema>} */
export const optimizerFields = resolveReference(requestSchema.properties.optimizer).properties;

/**
 * @param {JsonSchema} union a discriminated union
 * @returns {Map<string, JsonSchema>}
 */
function indexVariants({ oneOf, discriminator }) {
  /** @type {JsonSchema[]} */
  const variants = oneOf.map(resolveReference);
  return new Map(variants.map((variant) => [variant.properties[discriminator.propertyName].const, variant]));
}

/**
 * @param {JsonSchema} schema
 * @returns {JsonSchema}
 */
function resolveReference({ $ref }) {
  return requestSchema.$defs[$ref.replace("#/$defs/", "")];
}
