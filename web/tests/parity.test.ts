// Each kind of layer, forward and backward, beside the command.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { packagePage } from "./browser.js";
import { assertClose, autoenc, largestDifference, npy, npyValues, trainedModel, waves, write } from "./native.js";

const INFERENCE_TOLERANCE = 1e-4;
const TRAINING_TOLERANCE = 1e-3;

const conv = (channels: number, more = "") =>
  `{ type = "conv", channels = ${channels}, kernel = 3, padding = 1, activation = "relu"${more} }`;
const dense = `{ type = "dense", units = 20, activation = "tanh" }, { type = "dense", units = 4 }`;
const RECIPES: Record<string, string> = {
  "convolutions, transposed ones and a dense code": "default",
  "a U-Net": "unet",
  "a variational code": "variational",
  "pooling and indexed unpooling": `[model]\nencoder = [${conv(8)}, { type = "max_pool", size = 2 }]\nunpooling = "indexed"`,
  "normalisation, groups and attention": `[model]
    encoder = [${conv(8)}, { type = "batch_norm" }, { type = "avg_pool", size = 2 }, ${conv(8, ", groups = 4")},
      { type = "group_norm", groups = 2 }, { type = "attention" }]
    decoder = [${conv(12)}, { type = "pixel_shuffle", scale = 2 }]`,
  "dense layers with noise": `[model]\nencoder = [{ type = "dropout", rate = 0.1 }, ${dense}]`,
};

for (const [name, recipe] of Object.entries(RECIPES)) {
  test(`${name}: training and a stored model give the native results`, async (test) => {
    const [page, shape] = [await packagePage(test, true), [12, 3, 12, 12]];
    const values = waves(shape);
    const ours = await page.evaluate(
      async ({ recipe, values, shape }) => {
        const data = { values: Float32Array.from(values), shape };
        // Adam would turn the rounding of a gradient near zero into a whole step.
        const steps = { optimizer: "sgd", learning_rate: 1e-3, warmup_steps: 0, batch_size: 6, epochs: 2 };
        const trainer = await engine.train(data, { recipe, settings: { ...steps, validation_split: 0 } });
        const [start, before] = [await trainer.model.save(), await trainer.model.reconstruct(data)];
        const after = await (await trainer.finish()).reconstruct(data);
        return { start, before: [...before.values], after: [...after.values] };
      },
      { recipe, values, shape },
    );
    write("start.safetensors", ours.start);
    write("data.npy", npy(values, shape));
    const model = autoenc("train --init start.safetensors --data data.npy --no-reports", "model.safetensors");
    const outputs = npyValues(autoenc("reconstruct model.safetensors data.npy", "outputs.npy"));
    const codes = npyValues(autoenc("encode model.safetensors data.npy", "codes.npy"));
    const stored = await page.evaluate(
      async ({ file, values }) => {
        const [model, data] = [await engine.load(Uint8Array.from(file)), Float32Array.from(values)];
        return { outputs: [...(await model.reconstruct(data)).values], codes: [...(await model.encode(data)).values] };
      },
      { file: [...model], values },
    );
    const outputGap = assertClose(stored.outputs, outputs, INFERENCE_TOLERANCE);
    const codeGap = assertClose(stored.codes, codes, INFERENCE_TOLERANCE);
    const trainingGap = assertClose(ours.after, outputs, TRAINING_TOLERANCE);
    assert.ok(
      largestDifference(ours.before, ours.after) > 3 * TRAINING_TOLERANCE,
      "training changed too little to tell",
    );
    test.diagnostic(`outputs differ by ${outputGap}, codes by ${codeGap}, and after training by ${trainingGap}`);
  });
}

test("a frame gives the native result by the direct convolution", async (test) => {
  const [page, shape] = [await packagePage(test, true), [1, 3, 150, 131]];
  const [file, values] = [trainedModel("unet"), waves(shape)];
  write("frame.npy", npy(values, shape));
  const found = await page.evaluate(
    async ({ file, values, shape }) => {
      const model = await engine.load(Uint8Array.from(file));
      return [...(await model.reconstruct({ values: Float32Array.from(values), shape })).values];
    },
    { file: [...file], values, shape },
  );
  assertClose(found, npyValues(autoenc("reconstruct unet.safetensors frame.npy", "out.npy")), INFERENCE_TOLERANCE);
});

test("the models of earlier releases give the native results", async (test) => {
  const page = await packagePage(test);
  for (const version of ["v1", "v2"]) {
    const file = readFileSync(`../tests/fixtures/model-${version}.safetensors`);
    const input = await page.evaluate(async (file) => (await engine.load(Uint8Array.from(file))).inputShape, [...file]);
    const values = waves([5, ...input]);
    write("stored.safetensors", file);
    write("data.npy", npy(values, [5, ...input]));
    const found = await page.evaluate(
      async ({ file, values }) => {
        const model = await engine.load(Uint8Array.from(file));
        return [...(await model.reconstruct(Float32Array.from(values))).values];
      },
      { file: [...file], values },
    );
    assertClose(found, npyValues(autoenc("reconstruct stored.safetensors data.npy", "out.npy")), INFERENCE_TOLERANCE);
  }
});
