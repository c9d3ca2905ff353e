// The response of /api/step, whose arrays are decoded lazily, and helpers for array shapes and addresses.

/**
 * @typedef {ApiResponse<"step">} StepResponse
 * @typedef {MergedUnion<StepResponse["activations" | "parameters"][string]> & {name: string}} Tensor An activation or a parameter.
 * @typedef {StepResponse["layers"][number]} Layer
 * @typedef {"value" | "delta" | "grad" | "updated"} ArrayKind
 * @typedef {{address: string, index: number[]}} Cell
 */

export class Trace {
  /** @type {Map<string, Float64Array>} */
  #arrays = new Map();

  /**
   * @param {StepRequest} request
   * @param {StepResponse} response
   */
  constructor(request, response) {
    this.request = request;
    this.response = response;
    /** @type {Layer[]} */
    this.layers = response.layers;
    /** @type {Map<string, Tensor>} */
    this.tensors = new Map(
      Object.entries({ ...response.activations, ...response.parameters }).map(([name, tensor]) => [
        name,
        { ...tensor, name },
      ]),
    );
    this.batchSize = this.getTensor("input.a").shape[0];
    this.elementCount = [...this.tensors.values()].reduce((sum, { shape }) => sum + countElements(shape), 0);
    this.timeStepCount = Math.max(
      0,
      ...[...this.tensors.values()].map((tensor) => (tensor.lengths?.length ? tensor.shape[1] : 0)),
    );
  }

  /** @param {string} name */
  getTensor(name) {
    return /** @type {Tensor} */ (this.tensors.get(name));
  }

  /** @param {string} address such as "hidden.z.delta" */
  hasArray(address) {
    const [name, kind] = splitAddress(address);
    return Boolean(this.tensors.get(name)?.[kind]);
  }

  /**
   * Whether a request can set the array: a parameter's value, an input or the target.
   * @param {string} address
   */
  isGiven(address) {
    const [name, kind] = splitAddress(address);
    return kind === "value" && this.tensors.get(name)?.source === "request";
  }

  /** @param {Cell} cell */
  hasCell({ address, index }) {
    if (!this.hasArray(address)) return false;
    const { shape } = this.getTensorByAddress(address);
    return index.length === shape.length && index.every((axisIndex, axis) => axisIndex < shape[axis]);
  }

  /** @param {string} address */
  getTensorByAddress(address) {
    return this.getTensor(splitAddress(address)[0]);
  }

  /**
   * The array's elements, in row-major order.
   * @param {string} address
   */
  getArray(address) {
    const [name, kind] = splitAddress(address);
    const array = this.#arrays.get(address) ?? decodeArray(/** @type {EncodedArray} */ (this.getTensor(name)[kind]));
    this.#arrays.set(address, array);
    return array;
  }

  /** @param {Cell} cell */
  getValue({ address, index }) {
    return this.getArray(address)[ravelIndex(index, this.getTensorByAddress(address).shape)];
  }

  /**
   * The array as nested lists, as a request would give it.
   * @param {string} address
   */
  getNestedArray(address) {
    return reshapeArray(this.getArray(address), this.getTensorByAddress(address).shape);
  }

  /**
   * The token of each time step of `sample`, if the request has tokens.
   * @param {Tensor} tensor
   * @param {number} sample
   * @returns {string[] | undefined}
   */
  getTokens(tensor, sample) {
    if (!tensor.timeline) return undefined;
    return this.response.labels[tensor.timeline === "input" ? "tokens" : "decoder_tokens"]?.[sample] ?? undefined;
  }

  /**
   * A name for each unit of the input (features), or of the output and the target (classes or regression targets).
   * @param {string} name a tensor's name, such as "input.a"
   * @returns {string[] | undefined}
   */
  getUnitNames(name) {
    const { labels, output } = this.response;
    const { axes, shape } = this.getTensor(name);
    const isOutput = name === output || name === "loss.target";
    const names = isOutput ? (labels.classes ?? labels.targets) : name === "input.a" ? labels.features : undefined;
    const hasUnitAxis = !axes.includes("channel") && axes.at(-1) !== "time";
    return hasUnitAxis && names?.length === shape.at(-1) ? (names ?? undefined) : undefined;
  }
}

/** @param {EncodedArray} encoded */
export function decodeArray({ bdata }) {
  return new Float64Array(Uint8Array.fromBase64(bdata).buffer);
}

/**
 * @param {string} address
 * @returns {[string, ArrayKind]}
 */
export function splitAddress(address) {
  const dotIndex = address.lastIndexOf(".");
  return [address.slice(0, dotIndex), /** @type {ArrayKind} */ (address.slice(dotIndex + 1))];
}

/**
 * @param {string} text such as "hidden.z.delta[0,1]"
 * @returns {Cell}
 */
export function parseCellAddress(text) {
  const [address, indices = ""] = text.split("[");
  return { address, index: (indices.match(/\d+/g) ?? []).map(Number) };
}

/** @param {Cell} cell */
export function formatCellAddress({ address, index }) {
  return `${address}[${index}]`;
}

/**
 * @param {number[]} index
 * @param {number[]} shape
 */
export function ravelIndex(index, shape) {
  return index.reduce((offset, axisIndex, axis) => offset * shape[axis] + axisIndex, 0);
}

/**
 * @param {number} offset
 * @param {number[]} shape
 */
export function unravelIndex(offset, shape) {
  return shape.map((size, axis) => Math.floor(offset / countElements(shape.slice(axis + 1))) % size);
}

/**
 * @param {unknown} array nested lists
 * @returns {number[]}
 */
export function getShape(array) {
  return Array.isArray(array) ? [array.length, ...getShape(array[0])] : [];
}

/** @param {number[]} shape */
export function countElements(shape) {
  return shape.reduce((product, size) => product * size, 1);
}

/**
 * @param {Float64Array | number[]} elements
 * @param {number[]} shape
 * @returns {NestedArray}
 */
export function reshapeArray(elements, [size, ...rest]) {
  if (!rest.length) return Array.from(elements);
  const stride = elements.length / size;
  return Array.from({ length: size }, (_, row) => reshapeArray(elements.slice(row * stride, (row + 1) * stride), rest));
}
