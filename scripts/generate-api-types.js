// Writes static/api/openapi.d.ts from the server's OpenAPI document. Git ignores the output; scripts/lint runs this.

import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";

import { compile } from "json-schema-to-typescript";

const PRINT_DOCUMENT = "import json; from nablascope.app.main import app; print(json.dumps(app.openapi()))";
/** The page requests these operations' arrays as nested lists, and all other arrays with `encoding=base64`. */
const NESTED_ARRAY_PATHS = ["/api/read", "/api/train"];
/** Responses hold these parts of the state as free-form objects, which omit default values. */
const FREE_FORM_TYPES = { step: "Step", layers: "LayerSpec[]", optimizer: "OptimizerSpec", view: "Partial<View>" };

const openapi = JSON.parse(execFileSync(".venv/bin/python", ["-c", PRINT_DOCUMENT], { encoding: "utf8" }));
const getSchemaName = ({ $ref }) => $ref.split("/").at(-1);
const getTypeName = (reference) => `Schemas["${getSchemaName(reference)}"]`;
const visitedNodes = new Set();

/** Sets `tsType`, to a type of static/api/types.d.ts, on each schema under `node` that JSON Schema describes loosely. */
function annotateTypes(node, responseArrayType) {
  if (typeof node !== "object" || node === null || visitedNodes.has(node)) return;
  visitedNodes.add(node);
  if (String(node.type) === "array,object") node.tsType = responseArrayType;
  if (String(node.type) === "array,number") node.tsType = "NestedArray";
  if (node.discriminator) node.tsType = `MergedUnion<${node.oneOf.map(getTypeName).join(" | ")}>`;
  if (node.$ref) delete node.type; // FastAPI adds `type: "string"` beside the line schema of a stream
  if (node.$ref) annotateTypes(openapi.components.schemas[getSchemaName(node)], responseArrayType);
  for (const child of Object.values(node)) annotateTypes(child, responseArrayType);
  for (const [name, tsType] of Object.entries(FREE_FORM_TYPES))
    if (isFreeForm(node.properties?.[name])) node.properties[name] = { tsType };
}

function isFreeForm(schema) {
  if (schema?.$ref) return isFreeForm(openapi.components.schemas[getSchemaName(schema)]);
  return schema?.items ? isFreeForm(schema.items) : schema?.additionalProperties === true;
}

for (const path of NESTED_ARRAY_PATHS) annotateTypes(openapi.paths[path], "NestedArray");
annotateTypes(openapi.paths, "EncodedArray");
const options = { ignoreMinAndMaxItems: true, formatTypes: { binary: "Blob" } };
writeFileSync("static/api/openapi.d.ts", await compile(openapi, "openapi", options));
