import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import type { Page } from "playwright-core";
import { newPage, origin, pixelsOf } from "./browser.js";
import { assertClose, autoenc, picture, trainedModel, write } from "./native.js";

const DEMO = `${origin}/dist/`;
const STEPS = 80;
/** The most that the loss may be after those, as a share of the first. */
const LOSS_SHARE = 0.7;
/** The usual and the longest wait for a timer of 10 ms. They allow for a busy machine with two cores. */
const [USUAL_WAIT_MS, LONGEST_WAIT_MS] = [50, 2000];

function drawn(page: Page, id: string): Promise<number[]> {
  return page.locator(id).evaluate((canvas: HTMLCanvasElement) => {
    return [...(canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [])];
  });
}

function hasColours(id: string): boolean {
  const canvas = document.querySelector<HTMLCanvasElement>(id);
  const pixels = canvas?.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data;
  return new Set(pixels).size > 20;
}

async function drop(page: Page, name: string, type: string, file: Buffer): Promise<void> {
  const dataTransfer = await page.evaluateHandle(
    ({ name, type, bytes }) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([Uint8Array.from(bytes)], name, { type }));
      return transfer;
    },
    { name, type, bytes: [...file] },
  );
  await page.dispatchEvent("main", "drop", { dataTransfer });
}

test("training lowers the loss, and the page stays responsive", async (test) => {
  const page = await newPage(test);
  // This reaches the page's own thread only, so the engine can run nowhere but in the worker.
  await page.addInitScript("delete globalThis.WebAssembly; delete Navigator.prototype.gpu");
  await page.goto(DEMO);
  const { losses, waits } = await page.evaluate(async (steps) => {
    const number = (id: string) => Number(document.getElementById(id)?.textContent);
    const [losses, waits]: [number[], number[]] = [[], []];
    while (number("step") < steps && !document.getElementById("failure")?.textContent) {
      const started = performance.now();
      await new Promise((resolve) => setTimeout(resolve, 10));
      waits.push(performance.now() - started);
      if (number("step") > 0) losses.push(number("loss"));
    }
    return { losses, waits: waits.sort((a, b) => a - b) };
  }, STEPS);
  assert.equal(await page.textContent("#failure"), "");
  const [first = NaN, last = NaN, usual = NaN, longest = NaN] = [
    losses[0],
    losses.at(-1),
    waits[waits.length >> 1],
    waits.at(-1),
  ];
  test.diagnostic(`the loss fell from ${first} to ${last}; waits: usually ${usual} ms, at most ${longest} ms`);
  assert.ok(last < LOSS_SHARE * first);
  assert.ok(usual < USUAL_WAIT_MS && longest < LONGEST_WAIT_MS);

  await page.click("#pause");
  await page.hover("#map");
  for (const id of ["#originals", "#reconstructions", "#map", "#decoded"]) await page.waitForFunction(hasColours, id);
  await page.screenshot({ path: "target/demo.png", fullPage: true });

  const [download] = await Promise.all([page.waitForEvent("download"), page.click("#save")]);
  write("saved.safetensors", readFileSync(await download.path()));
  const image = await picture(await newPage(test));
  await drop(page, "picture.png", "image/png", image);
  await page.getByText("picture.png went through the model above").waitFor();
  const wanted = await pixelsOf(page, autoenc("reconstruct saved.safetensors picture.png", "out.png"));
  assertClose(await drawn(page, "#result"), wanted, 1);

  await page.click("#restart");
  await page.waitForFunction((steps) => Number(document.getElementById("step")?.textContent) < steps, STEPS);
  assert.equal(await page.textContent("#failure"), "");
});

test("a dropped model and image give the command's picture, and a bad file an error", async (test) => {
  const page = await newPage(test);
  const [image, name] = [await picture(page), "<img src=x>.safetensors"];
  await page.goto(DEMO);
  await page.click("#pause");
  await drop(page, name, "", Buffer.from("no model"));
  await page.locator("#verdict.error").getByText(`${name}: `).waitFor();
  await drop(page, "broken.png", "image/png", Buffer.from("no image"));
  await page.locator("#verdict.error").getByText("broken.png: ").waitFor();

  await drop(page, name, "", trainedModel("unet"));
  await page.setInputFiles("#chooser", { name: "picture.png", mimeType: "image/png", buffer: image });
  await page.getByText(`picture.png went through ${name}`).waitFor();
  assert.equal(await page.locator("img").count(), 0);
  const wanted = await pixelsOf(page, autoenc("reconstruct unet.safetensors picture.png", "out.png"));
  assertClose(await drawn(page, "#result"), wanted, 1);
});

test("without WebGPU the page says so", async (test) => {
  const page = await newPage(test, false);
  await page.goto(DEMO);
  await page.getByRole("alert").getByText("this browser offers no WebGPU").waitFor();
  assert.equal(await page.isVisible("#demo"), false);
});
