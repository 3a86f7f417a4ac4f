import initialise, * as wasm from "../wasm/autoenc_web.js";
import { checkCount, copyIn, type Data } from "./data.js";
import { guarded, Handle, reportPanic } from "./handle.js";
import { Model } from "./model.js";
import { Trainer } from "./trainer.js";

export interface OpenOptions {
  /** The most bytes of the device's memory to use. Work that needs more is cut smaller. */
  readonly memoryLimit?: number;
  /** Where `autoenc_web_bg.wasm` is, if not beside its module. Only the first `open` reads it. */
  readonly wasm?: string | URL;
}

export interface TrainOptions {
  /** A recipe in TOML, or the name of a built-in one. By default, one that suits the data. */
  readonly recipe?: string;
  /** A model to train further, in place of a recipe. It stays as it is. */
  readonly from?: Model;
  /** Recipe keys to override, as in `{ epochs: 3, learning_rate: 1e-3 }`. */
  readonly settings?: Readonly<Record<string, string | number | boolean>>;
  /** What the model should give for the data, if not the data itself. */
  readonly targets?: Data;
}

let loading: Promise<void> | undefined;

async function load(location?: string | URL): Promise<void> {
  await initialise(location === undefined ? undefined : { module_or_path: location });
  wasm.onPanic(reportPanic);
}

/** A WebGPU device, with the kernels that have been compiled for it. It works in a page and in a worker. */
export class Engine {
  /** Whether the browser emulates a GPU on the CPU. */
  readonly isSoftware: boolean;
  readonly #handle: Handle<wasm.Device>;

  private constructor(device: wasm.Device) {
    this.isSoftware = device.isSoftware();
    this.#handle = new Handle("engine", device);
  }

  /** Opens the browser's GPU. It rejects if there is no WebGPU. */
  static async open({ memoryLimit, wasm: location }: OpenOptions = {}): Promise<Engine> {
    if (memoryLimit !== undefined) checkCount("memoryLimit", memoryLimit, Number.MAX_SAFE_INTEGER);
    await (loading ??= load(location).catch((error: unknown) => {
      // A failed download may be tried again.
      loading = undefined;
      throw error;
    }));
    return guarded(async () => new Engine(await wasm.Device.open(memoryLimit)));
  }

  /** Reads the bytes of a model file or a checkpoint. */
  async load(file: Uint8Array | ArrayBuffer): Promise<Model> {
    const bytes: unknown = file instanceof ArrayBuffer ? new Uint8Array(file) : file;
    if (!(bytes instanceof Uint8Array)) throw new TypeError("a model must be a Uint8Array or an ArrayBuffer");
    const copy = bytes.slice();
    return this.#handle.use((device) => new Model(wasm.Network.load(device, copy)));
  }

  /** Prepares to train on `data`. For a new model, it must be images or have a `shape`, unless the recipe has an `input`. */
  async train(data: Data, { recipe, from, settings = {}, targets, ...others }: TrainOptions = {}): Promise<Trainer> {
    const [stranger] = Object.keys(others);
    if (stranger) throw new TypeError(`\`${stranger}\` is no option; a recipe's keys go in \`settings\``);
    if (!["string", "undefined"].includes(typeof recipe)) throw new TypeError("`recipe` must be text");
    if (from !== undefined && (!(from instanceof Model) || recipe !== undefined)) {
      throw new TypeError("`from` must be a model, and takes the place of `recipe`");
    }
    const assignments = Object.entries(settings).map(([key, value]) => `${key}=${String(value)}`);
    const [inputs, outputs] = [copyIn(data), targets === undefined ? undefined : copyIn(targets)];
    const source = await from?.save();
    const training = this.#handle.use((device) =>
      source
        ? wasm.Training.further(device, source, assignments, inputs, outputs)
        : wasm.Training.start(device, recipe, assignments, inputs, outputs),
    );
    return new Trainer(await training);
  }

  /** Destroys the device. Its models and trainers stop working. */
  close(): void {
    this.#handle.close((device) => {
      device.destroy();
    });
  }
}
