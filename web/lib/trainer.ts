import type * as wasm from "../wasm/autoenc_web.js";
import { checkCount } from "./data.js";
import { Handle } from "./handle.js";
import { Model } from "./model.js";

/** A run of training. `Engine.train` makes one, and it takes steps only when asked to. */
export class Trainer {
  /** The model with the live weights, which can be run and saved at any time. */
  readonly model: Model;
  /** The steps in all the epochs. */
  readonly totalSteps: number;
  /** The steps in one epoch. */
  readonly stepsPerEpoch: number;
  readonly #handle: Handle<wasm.Training>;
  #step = 0;

  /** @internal */
  constructor(training: wasm.Training) {
    this.model = new Model(training.live());
    this.totalSteps = training.totalSteps();
    this.stepsPerEpoch = training.stepsPerEpoch();
    this.#handle = new Handle("trainer", training);
  }

  /** The steps taken so far. */
  get step(): number {
    return this.#step;
  }

  /** Takes this many steps, or as many as are left, and gives the loss of each. */
  async advance(steps: number): Promise<Float32Array> {
    checkCount("steps", steps);
    return this.#counting((training) => training.advance(steps));
  }

  /** The loss on the recipe's `validation_split` of the data, if any rows are held out. */
  heldOutLoss(): Promise<number | undefined> {
    return this.#handle.use((training) => training.heldOutLoss());
  }

  /** Takes all remaining steps, and gives a model of its own: under `patience`, that of the best epoch. */
  finish(): Promise<Model> {
    return this.#counting(async (training) => new Model(await training.finish()));
  }

  /** Frees its memory and that of `model` once their calls are done. */
  close(): void {
    this.model.close();
    this.#handle.close();
  }

  #counting<R>(call: (training: wasm.Training) => Promise<R>): Promise<R> {
    return this.#handle.use((training) => call(training).finally(() => (this.#step = training.step())));
  }
}
