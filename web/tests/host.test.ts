// The library from Rust: examples/host.rs.

import assert from "node:assert/strict";
import { test } from "node:test";
import type * as example from "../target/example/host.js";
import { newPage, pixelsOf } from "./browser.js";
import { assertClose, autoenc, picture, trainedModel } from "./native.js";

test("a Rust host runs and trains a model on its textures, and hears of errors", async (test) => {
  const page = await newPage(test);
  const [model, pixels] = [trainedModel("unet"), await pixelsOf(page, await picture(page))];
  const found = await page.evaluate(
    async ({ path, model, pixels }) => {
      const { default: initialise, Host } = (await import(path)) as typeof example;
      await initialise();
      const open = () => Host.open(Uint8Array.from(model), Uint8Array.from(pixels), 61, 45);
      const host = await open();
      const [frame, losses] = [[...(await host.draw())], [...(await host.train(20))]];
      const { prototype } = GPUDevice;
      prototype.createShaderModule = new Proxy(Reflect.get(prototype, "createShaderModule"), {
        apply: (create, device) => create.call(device, { code: "no WGSL" }),
      });
      return { frame, losses, refusals: host.refusals(), failure: await (await open()).draw().catch(String) };
    },
    { path: "/target/example/host.js", model: [...model], pixels },
  );
  assertClose(found.frame, await pixelsOf(page, autoenc("reconstruct unet.safetensors picture.png", "out.png")), 1);
  assert.equal(found.losses.length, 20);
  assert.ok(Math.max(...found.losses.slice(-5)) < Math.min(...found.losses.slice(0, 2)), String(found.losses));
  assert.equal(found.refusals.filter((message) => message.includes("would block")).length, 3);
  assert.match(String(found.failure), /the device failed while compiling/);
});
