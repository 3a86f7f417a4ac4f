import * as wasm from "../wasm/autoenc_web.js";

/** Examples, one after another, each in channel, height, width order. */
export interface Tensor<Values = Float32Array> {
  readonly values: Values;
  /** The number of examples, and then the shape of one. */
  readonly shape: readonly number[];
}

/**
 * Floats are in the data's own units, with pixels in [0, 1]. Bytes are read as in an array file. A bare array holds
 * examples of the model's own shape. Images are read as the command reads image files.
 */
export type Data = Float32Array | Uint8Array | Tensor<Float32Array | Uint8Array> | ImageData | readonly ImageData[];

/** Refuses what wasm would silently round or wrap. */
export function checkCount(name: string, value: unknown, most = 2 ** 31 - 1): number {
  if (typeof value === "number" && Number.isInteger(value) && value >= 1 && value <= most) return value;
  throw new RangeError(`${name} must be a whole number from 1 to ${most}, not ${String(value)}`);
}

export function isImages(data: unknown): data is readonly ImageData[] {
  return Array.isArray(data) && data.every((item) => item instanceof ImageData);
}

/**
 * Copies `data` into wasm's memory, so that the caller may change it straight away. Plain JavaScript can pass anything.
 * @internal
 */
export function copyIn(data: unknown): wasm.Data {
  if (data instanceof ImageData) return copyIn([data]);
  if (isImages(data)) {
    if (data.every((image) => image.data instanceof Uint8ClampedArray)) return wasm.Data.images([...data]);
    throw new TypeError("an ImageData must have 8-bit pixels");
  }
  const isTensor = typeof data === "object" && data !== null && "shape" in data && "values" in data;
  const values = isTensor ? data.values : data;
  if (!(values instanceof Float32Array || values instanceof Uint8Array)) {
    throw new TypeError("data must be a Float32Array, a Uint8Array, { values, shape } with one of those, or ImageData");
  }
  const shape = isTensor ? exampleShape(data.shape, values.length) : undefined;
  return values instanceof Float32Array ? wasm.Data.floats(values, shape) : wasm.Data.bytes(values, shape);
}

function exampleShape(shape: unknown, count: number): Uint32Array {
  if (!Array.isArray(shape) || shape.length < 2) {
    throw new TypeError("a shape lists the number of examples, and then the shape of one");
  }
  const extents = shape.map((extent) => checkCount("each number in a shape", extent));
  if (extents.reduce((product, extent) => product * extent) !== count) {
    throw new RangeError(`${count} values do not fill the shape [${extents.join(", ")}]`);
  }
  return Uint32Array.from(extents.slice(1));
}
