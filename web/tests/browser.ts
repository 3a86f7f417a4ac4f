// A server for web/, and headless Chromium.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { after, type TestContext } from "node:test";
import { chromium, type Page } from "playwright-core";
import sirv from "sirv";
import type * as autoenc from "../lib/index.js";

declare global {
  /** What `packagePage` gives a page's scripts. */
  const Engine: typeof autoenc.Engine;
  const engine: autoenc.Engine;
  /** What a call rejects with. */
  function refusal(call: Promise<unknown>): Promise<string>;
}

const server = createServer(sirv(".", { dev: true })).listen(0, "localhost");
await once(server, "listening");
after(() => server.close());
export const origin = `http://localhost:${(server.address() as AddressInfo).port}`;

/** A blank page in a new browser. Any uncaught error in it fails the test. */
export async function newPage(test: TestContext, hasWebGpu = true): Promise<Page> {
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: hasWebGpu ? ["--enable-unsafe-webgpu"] : [],
  });
  const page = await browser.newPage({ viewport: { width: 1160, height: 800 } });
  const errors: Error[] = [];
  page.on("pageerror", (error) => errors.push(error));
  page.setDefaultTimeout(180_000);
  test.after(async () => {
    await browser.close();
    assert.deepEqual(errors, []);
  });
  await page.route(`${origin}/`, (route) => route.fulfill({ contentType: "text/html", body: "<!doctype html>" }));
  await page.goto(origin);
  return page;
}

/** A page with an open engine. With `asGpu` it takes the kernels that visitors get, not those for a software driver. */
export async function packagePage(test: TestContext, asGpu = false): Promise<Page> {
  const page = await newPage(test);
  if (asGpu)
    await page.evaluate("void Object.defineProperty(GPUAdapterInfo.prototype, 'isFallbackAdapter', { value: false })");
  await page.evaluate(async (path) => {
    const { Engine } = (await import(path)) as typeof autoenc;
    const refusal = (call: Promise<unknown>) => call.then(() => "no error", String);
    Object.assign(globalThis, { Engine, engine: await Engine.open(), refusal });
  }, "/dist/lib/index.js");
  if (asGpu) assert.equal(await page.evaluate(() => engine.isSoftware), false);
  return page;
}

/** The RGBA bytes of an image file. */
export function pixelsOf(page: Page, file: Buffer): Promise<number[]> {
  return page.evaluate(
    async (bytes) => {
      const image = await createImageBitmap(new Blob([Uint8Array.from(bytes)]));
      const context = new OffscreenCanvas(image.width, image.height).getContext("2d");
      context?.drawImage(image, 0, 0);
      return [...(context?.getImageData(0, 0, image.width, image.height).data ?? [])];
    },
    [...file],
  );
}
