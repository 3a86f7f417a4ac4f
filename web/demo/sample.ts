import type { Tensor } from "../lib/index.js";

export const SIDE = 28;
export const CLASS_NAMES = "T-shirt/top,Trouser,Pullover,Dress,Coat,Sandal,Shirt,Sneaker,Bag,Ankle boot".split(",");

/** What follows the header of an IDX file: four bytes, and four more for each axis. */
async function idxValues(name: string, axes: number): Promise<Uint8Array> {
  const response = await fetch(new URL(`../sample/${name}-idx${axes}-ubyte.gz`, import.meta.url));
  if (!response.ok) throw new Error(`cannot fetch the sample: ${response.statusText}`);
  let file = await response.blob();
  // Some servers have the browser unpack it.
  if ((await file.slice(0, 1).text()) === "\x1f") {
    file = await new Response(file.stream().pipeThrough(new DecompressionStream("gzip"))).blob();
  }
  return new Uint8Array(await file.arrayBuffer(), 4 + 4 * axes);
}

export async function sampleImages(part: "training" | "held-out"): Promise<Tensor<Uint8Array>> {
  const values = await idxValues(`${part}-images`, 3);
  return { values, shape: [values.length / SIDE ** 2, 1, SIDE, SIDE] };
}

export function heldOutLabels(): Promise<Uint8Array> {
  return idxValues("held-out-labels", 1);
}

export function imageAt(images: Tensor<Uint8Array>, row: number): ImageData {
  const greys = [...images.values.subarray(row * SIDE ** 2, (row + 1) * SIDE ** 2)];
  return new ImageData(Uint8ClampedArray.from(greys.flatMap((grey) => [grey, grey, grey, 255])), SIDE);
}
