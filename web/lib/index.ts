export type { Data, Tensor } from "./data.js";
export { Engine, type OpenOptions, type TrainOptions } from "./engine.js";
export { Model } from "./model.js";
export { Trainer } from "./trainer.js";
