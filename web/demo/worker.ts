// All the engine's work runs here, so that planning and compiling never hold up the page.

import { Engine, type Trainer } from "../lib/index.js";
import { drop } from "./dropped.js";
import { messageOf, report, type Request } from "./messages.js";
import { heldOutLabels, imageAt, sampleImages } from "./sample.js";

/** A code of two values, so that the map shows it as it is. */
const RECIPE = `
[model]
encoder = [
  { type = "dense", units = 128, activation = "silu" },
  { type = "dense", units = 64, activation = "silu" },
  { type = "dense", units = 2 },
]
output = "sigmoid"

[train]
learning_rate = 3e-3
schedule = "cosine"
warmup_steps = 20
batch_size = 64
epochs = 30
validation_split = 0.0
`;
/** The device also draws the page, so it gets only this much work at a time. */
const TURN_MS = 40;
/** Training gets this many times as long as the pictures of it take. */
const TRAINING_SHARE = 4;

async function prepare() {
  const engine = await Engine.open();
  report({ kind: "opened", isSoftware: engine.isSoftware });
  const [training, heldOut, labels] = await Promise.all([
    sampleImages("training"),
    sampleImages("held-out"),
    heldOutLabels(),
  ]);
  const images = [...new Set(labels)].sort().map((label) => imageAt(heldOut, labels.indexOf(label)));
  report({ kind: "sample", images, labels });
  return { engine, training, heldOut, images };
}

const prepared = prepare();
let current = start(0);
/** Pending while training is paused. */
let resumed = Promise.resolve();
let resume: (() => void) | undefined;

async function start(seed: number) {
  const { engine, training } = await prepared;
  const run = { seed, isOver: false, trainer: await engine.train(training, { recipe: RECIPE, settings: { seed } }) };
  train(run).catch((error: unknown) => {
    if (!run.isOver) fail(error);
  });
  return run;
}

async function train(run: { trainer: Trainer; isOver: boolean }): Promise<void> {
  const { trainer } = run;
  const { totalSteps, stepsPerEpoch, model } = trainer;
  const { heldOut, images } = await prepared;
  let [steps, nextPictures] = [1, 0];
  while (trainer.step < totalSteps) {
    await resumed;
    const started = performance.now();
    const losses = await trainer.advance(steps);
    const trained = performance.now();
    if (run.isOver) return;
    report({ kind: "steps", step: trainer.step, totalSteps, stepsPerEpoch, losses });
    steps = trained - started < TURN_MS ? steps + 1 : Math.max(1, steps - 1);
    if (trained >= nextPictures || trainer.step === totalSteps) {
      report({ kind: "results", images: await model.reconstruct(images), codes: (await model.encode(heldOut)).values });
      // The first pictures mostly wait for the compiler, so their time says nothing of later ones.
      nextPictures = performance.now() + (nextPictures === 0 ? 0 : TRAINING_SHARE * (performance.now() - trained));
    }
  }
}

async function serve(request: Request): Promise<void> {
  switch (request.kind) {
    case "pause":
      resume?.();
      if (request.isPaused) resumed = new Promise((resolve) => (resume = resolve));
      break;
    case "restart":
      current = current.then((run) => {
        run.isOver = true;
        run.trainer.close();
        return start(run.seed + 1);
      });
      await current;
      break;
    case "save":
      report({ kind: "saved", bytes: await (await liveModel()).save() });
      break;
    case "decode":
      report({ kind: "decoded", images: await (await liveModel()).decodeToImages(Float32Array.from(request.code)) });
      break;
    case "drop":
      drop(request.files, liveModel);
  }
}

async function liveModel() {
  return (await current).trainer.model;
}

function fail(error: unknown): void {
  report({ kind: "failed", message: messageOf(error) });
}

current.catch(fail);
addEventListener("message", (event: MessageEvent<Request>) => void serve(event.data).catch(fail));
