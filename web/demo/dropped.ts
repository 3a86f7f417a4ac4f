// The visitor's model and image.

import { Engine, type Model } from "../lib/index.js";
import { messageOf, report } from "./messages.js";

let own: { name: string; engine: Engine; model: Model } | undefined;
let picture: { name: string; pixels: ImageData } | undefined;
let latest = Promise.resolve();

/** Takes `files`, after any earlier ones, and runs the latest image through the latest model or else the `live` one. */
export function drop(files: File[], live: () => Promise<Model>): void {
  latest = latest
    .then(async () => {
      const faults: string[] = [];
      for (const file of files) {
        await read(file).catch((error: unknown) => faults.push(`${file.name}: ${messageOf(error)}`));
      }
      if (faults.length > 0) throw new Error(faults.join(" · "));
      await run(own?.model ?? (await live()), own?.name ?? "the model above");
    })
    .catch((error: unknown) => {
      report({ kind: "dropped", message: messageOf(error), isError: true });
    });
}

async function read(file: File): Promise<void> {
  if (file.type.startsWith("image/")) {
    picture = { name: file.name, pixels: await pixelsOf(file) };
    return;
  }
  // A device of its own, so that a model which is too much for one does not end the training.
  const engine = await Engine.open();
  try {
    const model = await engine.load(await file.arrayBuffer());
    own?.model.close();
    own?.engine.close();
    own = { name: file.name, engine, model };
  } catch (error) {
    engine.close();
    throw error;
  }
}

async function pixelsOf(file: File): Promise<ImageData> {
  // The command ignores colour profiles too.
  const bitmap = await createImageBitmap(file, { colorSpaceConversion: "none" });
  const context = new OffscreenCanvas(bitmap.width, bitmap.height).getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("the image is too large for a canvas");
  context.drawImage(bitmap, 0, 0);
  return context.getImageData(0, 0, bitmap.width, bitmap.height);
}

async function run(model: Model, name: string): Promise<void> {
  if (!picture) {
    report({
      kind: "dropped",
      message: `${name} has ${model.parameters.toLocaleString()} parameters. Now drop an image.`,
    });
    return;
  }
  report({ kind: "dropped", message: `Running ${picture.name} through ${name}…` });
  const started = performance.now();
  const images = [picture.pixels, await model.reconstruct(picture.pixels)];
  const time = Math.round(performance.now() - started);
  report({ kind: "dropped", message: `${picture.name} went through ${name} in ${time} ms.`, images });
}
