// Global types of the API, derived from openapi.d.ts, which scripts/generate-api-types.js writes.

/** The schemas of the OpenAPI document, by name. */
type Schemas = import("./openapi.js").components["schemas"];

/** The body of `POST /api/step`: the network, its data, the loss and the optimizer. */
type StepRequest = Schemas["Step"];
/** A layer of a request. It has the fields of every layer type, as optional. */
type LayerSpec = StepRequest["layers"][number];
type OptimizerSpec = NonNullable<StepRequest["optimizer"]>;

/** Nested lists of numbers, of any rank. */
type NestedArray = any[];
/** An array as `encoding=base64` sends it: little-endian float64 in C order, and a shape such as "2,3". */
type EncodedArray = { bdata: string; shape: string };

/** An operation's name, which is its HTTP path after "/api/", such as "explain" or "pictures/size". */
type Operation = { [P in keyof ApiPaths]: P extends `/api/${infer Name}` ? Name : never }[keyof ApiPaths];

/** The request body of an operation: an object, or a Blob for a file. */
type ApiBody<O extends Operation> = O extends Operation
  ? Endpoint<O> extends { requestBody?: { content: infer C } }
    ? C[keyof C]
    : never
  : never;

/** The query and path parameters of an operation. Every operation accepts `encoding`. */
type ApiParameters<O extends Operation> = { encoding?: "json" | "base64" } & ParameterGroup<O, "query"> &
  ParameterGroup<O, "path">;

/** The result of an operation: an object, a Blob for a file, or an async iterable for a stream of JSON lines. */
type ApiResponse<O extends Operation> = O extends Operation
  ? Endpoint<O> extends { responses: { 200: { content: infer C } } }
    ? C extends { "application/x-ndjson": infer Line }
      ? AsyncIterable<Line>
      : C[keyof C]
    : never
  : never;

type ApiPaths = import("./openapi.js").paths;
type Endpoint<O extends Operation> = NonNullable<ApiPaths[`/api/${O}`]["get" | "post"]>;
type ParameterGroup<O extends Operation, Location extends string> =
  Endpoint<O> extends { parameters: { [L in Location]?: infer P } } ? ([P] extends [undefined] ? unknown : P) : unknown;

/** One object type for a union: the fields that all members have, and those of the other members as optional. */
type MergedUnion<U> = Pick<U, keyof U> & {
  [K in Exclude<U extends unknown ? keyof U : never, keyof U>]?: U extends unknown ? U[K & keyof U] : never;
};
