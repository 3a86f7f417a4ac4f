import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
import { newPage, origin, packagePage } from "./browser.js";
import { assertClose, autoenc, npy, npyValues, trainedModel, waves, write } from "./native.js";

const MOST_GZIPPED_BYTES = 2_500_000;
const RECIPE = `[model]\ninput = [6]\nencoder = [{ type = "dense", units = 3 }]`;

test("the wasm is small enough", (test) => {
  const bytes = gzipSync(readFileSync("dist/wasm/autoenc_web_bg.wasm")).length;
  test.diagnostic(`${bytes} bytes gzipped`);
  assert.ok(bytes < MOST_GZIPPED_BYTES);
});

test("the manual's code has the packed package's types, and runs on it", async (test) => {
  const cwd = "target/user";
  rmSync(cwd, { recursive: true, force: true });
  mkdirSync(cwd);
  const run = (...command: string[]) => execFileSync("env", command, { cwd, encoding: "utf8" }).trim();
  writeFileSync(`${cwd}/package.json`, `{ "type": "module" }`);
  run("npm", "install", "--offline", "--no-audit", run("npm", "pack", "../..", "--ignore-scripts", "--silent"));
  const blocks = [...readFileSync("../docs/browser.md", "utf8").matchAll(/```ts\n(.*?)```/gs)].map((block) => block[1]);
  writeFileSync(`${cwd}/manual.ts`, `${blocks.join("")}\nexport { bytes, codes };`);
  run("tsc", "--ignoreConfig", "--strict", "--target", "es2022", "--module", "nodenext", "manual.ts");

  const page = await newPage(test);
  await page.route(`${origin}/model.safetensors`, (route) => route.fulfill({ body: trainedModel("default") }));
  const imports = { autoenc: `/${cwd}/node_modules/autoenc/dist/lib/index.js` };
  await page.setContent(`<script type="importmap">${JSON.stringify({ imports })}</script><canvas></canvas>`);
  const found = await page.evaluate<{ bytes: Uint8Array; codes: { shape: number[] } }>(
    `import("/${cwd}/manual.js").then((exports) => ({ ...exports }))`,
  );
  assert.deepEqual(found.codes.shape, [1, 32]);
  write("trained.safetensors", found.bytes);
  write("row.npy", npy(waves([1, 8]), [1, 8]));
  assert.equal(npyValues(autoenc("reconstruct trained.safetensors row.npy", "out.npy")).length, 8);
});

test("a model decodes its codes, saves its own bytes, and trains further", async (test) => {
  const [page, file] = [await packagePage(test), trainedModel("default")];
  const found = await page.evaluate(
    async ({ file, values }) => {
      const [model, data] = [await engine.load(Uint8Array.from(file).buffer), Float32Array.from(values)];
      const [outputs, codes] = await Promise.all([model.reconstruct(data), model.encode(data)]);
      const settings = { epochs: 8, warmup_steps: 0, learning_rate: 1e-3, validation_split: 0.25, patience: 2 };
      const trainer = await engine.train(data, { from: model, settings, targets: data.map((value) => value / 2) });
      const [before = NaN, , after = NaN] = await Promise.all([
        trainer.heldOutLoss(),
        trainer.finish(),
        trainer.heldOutLoss(),
      ]);
      const decoded = await model.decode(codes);
      return { outputs: [...outputs.values], decoded: [...decoded.values], saved: await model.save(), before, after };
    },
    { file: [...file], values: waves([16, 3, 16, 16]) },
  );
  assertClose(found.decoded, found.outputs, 1e-5);
  assert.ok(file.equals(found.saved));
  assert.ok(found.after < found.before);
});

test("a memory limit cuts an image into tiles, with the same result", async (test) => {
  const page = await packagePage(test);
  const [whole, tiled] = await page.evaluate(
    async ({ file, values }) => {
      const run = async (on: typeof engine) => {
        const model = await on.load(Uint8Array.from(file));
        return [...(await model.reconstruct({ values: Float32Array.from(values), shape: [1, 3, 150, 131] })).values];
      };
      return [await run(engine), await run(await Engine.open({ memoryLimit: 1_500_000 }))];
    },
    { file: [...trainedModel("unet")], values: waves([3, 150, 131]) },
  );
  assertClose(tiled, whole, 1e-4);
  const tooSmall = await page.evaluate(
    async (file) => refusal((await Engine.open({ memoryLimit: 1000 })).load(Uint8Array.from(file))),
    [...trainedModel("unet")],
  );
  assert.match(tooSmall, /memory limit of 1000 bytes/);
});

test("a photo of 24 megapixels is planned within 32 bits", async (test) => {
  const page = await packagePage(test);
  const found = await page.evaluate(
    async (file) => {
      const model = await engine.load(Uint8Array.from(file));
      // Running it would take too long on a CPU, so it gets only as far as its first read-back.
      engine.close();
      return refusal(model.reconstruct({ values: new Uint8Array(3 * 4000 * 6000), shape: [1, 3, 4000, 6000] }));
    },
    [...trainedModel("unet")],
  );
  assert.match(found, /the device was lost/);
});

test("bad input is refused with its cause, and harms nothing", async (test) => {
  const page = await packagePage(test);
  const refusals = await page.evaluate(async (recipe) => {
    const values = new Float32Array(60);
    const trainer = await engine.train(values, { recipe });
    const { model } = trainer;
    const calls = {
      "TypeError: a model must be": engine.load("model.safetensors" as never),
      "Error: .*safetensors": engine.load(new Uint8Array(100)),
      "TypeError: data must be": model.encode([1, 2, 3, 4, 5, 6] as never),
      "7 values are no whole number of examples": model.encode(new Float32Array(7)),
      "there are no examples": model.encode(new Float32Array()),
      "row 0 holds NaN": model.encode(new Float32Array(6).fill(NaN)),
      "RangeError: 60 values do not fill": model.encode({ values, shape: [3, 6] }),
      "RangeError: each number in a shape": model.encode({ values, shape: [-10, -6] }),
      "the model needs \\[3\\]": model.decode({ values, shape: [10, 6] }),
      "\\[6\\] is no image": model.reconstruct(new ImageData(2, 3)),
      "RangeError: steps": trainer.advance(0.5),
      "needs the data's `shape`": engine.train(values),
      "did you mean `unet`": engine.train(values, { recipe: "unett" }),
      "did you mean `epochs`": engine.train(values, { recipe, settings: { epocs: 1 } }),
      "only the command can follow": engine.train({ values, shape: [10, 6] }, { recipe: "dbn" }),
      "takes the place of `recipe`": engine.train(values, { recipe, from: model }),
      "limit of": engine.train(
        { values, shape: [1, 60] },
        { recipe: recipe.replace("3", "2000000000").replace("6", "60") },
      ),
      "parameters needs about": engine.train(values, { recipe: recipe.replace("3", "70000000") }),
    };
    const found = await Promise.all(Object.entries(calls).map(async ([wanted, call]) => [wanted, await refusal(call)]));
    const last = model.encode(values);
    trainer.close();
    return [...found, ["^10,3$", String((await last).shape)], ["the model is closed", await refusal(model.save())]];
  }, RECIPE);
  for (const [wanted = "", found = ""] of refusals) assert.match(found, new RegExp(wanted));
});

test("what the browser reports late still reaches the caller, in every later call", async (test) => {
  const page = await packagePage(test);
  const refusals = await page.evaluate(async (recipe) => {
    const values = new Float32Array(60);
    const file = await (await engine.train(values, { recipe })).model.save();
    /** Loads and runs the model on a new device, while one of WebGPU's calls gets this change to its descriptor. */
    const spoilt = async (call: "createShaderModule" | "createBuffer", change: object) => {
      const [own, original] = [await Engine.open(), Reflect.get(GPUDevice.prototype, call) as (it: object) => never];
      GPUDevice.prototype[call] = function (this: GPUDevice, descriptor: GPUObjectDescriptorBase) {
        return original.call(this, descriptor.label === "params" ? descriptor : { ...descriptor, ...change });
      };
      const model = await own.load(file);
      const first = await refusal(model.reconstruct(values));
      GPUDevice.prototype[call] = original;
      return [first, await refusal(model.save())];
    };
    const found = {
      "failed while compiling": await spoilt("createShaderModule", { code: "no WGSL" }),
      "failed while uploading": await spoilt("createBuffer", { usage: 4 }),
    };
    const model = await engine.load(file);
    engine.close();
    const lost = await refusal(model.reconstruct(values));
    // A software driver has all of the machine's memory, so this is only its answer.
    GPUDevice.prototype.popErrorScope = () => Promise.resolve(new GPUOutOfMemoryError(""));
    const full = await refusal((await (await Engine.open()).load(file)).save());
    return { ...found, "the device was lost": [lost], "ran out of memory while allocating": [full] };
  }, RECIPE);
  for (const [wanted, found] of Object.entries(refusals)) for (const it of found) assert.match(it, new RegExp(wanted));
});

test("a panic rejects the call that it ends, and all later ones", async (test) => {
  const page = await packagePage(test);
  const refusals = await page.evaluate(async (recipe) => {
    const { model } = await engine.train(new Float32Array(60), { recipe });
    addEventListener("error", (trap) => {
      trap.preventDefault();
    });
    // wgpu unwraps this.
    GPUDevice.prototype.createBuffer = () => {
      throw new RangeError("no room");
    };
    return [await refusal(model.save()), await refusal(Engine.open())];
  }, RECIPE);
  for (const found of refusals) assert.match(found, /the engine stopped.*no room/s);
});

test("data in any unit is scaled as by the command, and bytes mean what they do there", async (test) => {
  const [page, shape] = [await packagePage(test), [40, 4]];
  const values = waves(shape).map((value, at) => Math.round(value * 30 * (1 + (at % 4)) + 25 * (at % 4)));
  write("units.npy", npy(values, shape));
  for (const recipe of [undefined, "decorrelated"]) {
    const ours = await page.evaluate(
      async ({ recipe, values, shape }) => {
        const data = { values: Float32Array.from(values), shape };
        const settings = { epochs: 1, optimizer: "sgd", learning_rate: 1e-4 };
        const model = await (await engine.train(data, { ...(recipe && { recipe }), settings })).finish();
        const [floats, bytes] = [await model.reconstruct(data), await model.reconstruct(Uint8Array.from(values))];
        return { floats: [...floats.values], bytes: [...bytes.values] };
      },
      { recipe, values, shape },
    );
    const settings = "--set epochs=1 --set optimizer=sgd --set learning_rate=1e-4 --no-reports";
    autoenc(`train ${recipe ?? ""} --data units.npy ${settings}`.replace("  ", " "), "units.safetensors");
    assertClose(ours.floats, npyValues(autoenc("reconstruct units.safetensors units.npy", "out.npy")), 0.01);
    assert.deepEqual(ours.bytes, ours.floats);
  }
});

test("a new model follows the keys for images, and refuses other keys and options", async (test) => {
  const page = await packagePage(test);
  const found = await page.evaluate(async () => {
    const images = [new ImageData(6, 8), new ImageData(9, 9)];
    const settings = { "data.size": 4, "data.channels": 1, validation_split: 0 };
    const { model } = await engine.train(images, { settings });
    return [
      model.inputShape.join(),
      await refusal(engine.train(images, { settings: { "data.patch": 4 } })),
      await refusal(engine.train(images, { from: model, settings: { "data.size": 2 } })),
      await refusal(engine.train(images, { epochs: 1 } as object)),
    ];
  });
  for (const [at, words] of [/^1,4,4$/, /follows only/, /keeps its/, /`epochs` is no option/].entries()) {
    assert.match(found[at] ?? "", words);
  }
});
