import type * as wasm from "../wasm/autoenc_web.js";
import { copyIn, type Data, isImages, type Tensor } from "./data.js";
import { Handle } from "./handle.js";

const asTensor = (output: wasm.Output): Tensor => ({ values: output.values(), shape: [...output.shape()] });
const asImages = (output: wasm.Output): ImageData[] => output.images();

/** A model whose weights are on the device. `Engine.load` and a `Trainer` make one. */
export class Model {
  /** The shape of one example. */
  readonly inputShape: readonly number[];
  /** The shape of one code, for examples of that shape. */
  readonly codeShape: readonly number[];
  /** How many numbers training learns. */
  readonly parameters: number;
  /** Whether images go through at their own size. Otherwise they are fitted to the model's. */
  readonly takesAnySize: boolean;
  readonly #handle: Handle<wasm.Network>;

  /** @internal */
  constructor(network: wasm.Network) {
    this.inputShape = [...network.input()];
    this.codeShape = [...network.code()];
    this.parameters = network.parameters();
    this.takesAnySize = network.takesAnySize();
    this.#handle = new Handle("model", network);
  }

  /** The code of each example. */
  encode(data: Data): Promise<Tensor> {
    return this.#run("encode", data, asTensor);
  }

  /** The output for each code. */
  decode(codes: Float32Array | Tensor): Promise<Tensor> {
    return this.#run("decode", codes, asTensor);
  }

  /** The output for each code, as an image. */
  decodeToImages(codes: Float32Array | Tensor): Promise<ImageData[]> {
    return this.#run("decode", codes, asImages);
  }

  /** The output for each example: images for images, and otherwise a tensor. */
  reconstruct(image: ImageData): Promise<ImageData>;
  reconstruct(images: readonly ImageData[]): Promise<ImageData[]>;
  reconstruct(data: Float32Array | Uint8Array | Tensor<Float32Array | Uint8Array>): Promise<Tensor>;
  reconstruct(data: Data): Promise<unknown> {
    if (data instanceof ImageData) return this.#run("reconstruct", data, (output) => asImages(output)[0]);
    return this.#run<unknown>("reconstruct", data, isImages(data) ? asImages : asTensor);
  }

  /** The bytes of a model file, which the command and the library open too. */
  save(): Promise<Uint8Array<ArrayBuffer>> {
    return this.#handle.use((network) => network.save() as Promise<Uint8Array<ArrayBuffer>>);
  }

  /** Frees its memory once its calls are done. */
  close(): void {
    this.#handle.close();
  }

  async #run<R>(entry: "encode" | "decode" | "reconstruct", data: Data, read: (output: wasm.Output) => R): Promise<R> {
    const copy = copyIn(data);
    return this.#handle.use(async (network) => {
      const output = await network[entry](copy);
      try {
        return read(output);
      } finally {
        output.free();
      }
    });
  }
}
