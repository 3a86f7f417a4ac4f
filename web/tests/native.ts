// The command, whose results the browser's are compared with.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after } from "node:test";
import type { Page } from "playwright-core";

const binary = resolve(process.env.AUTOENC ?? "../target/debug/autoenc");
const folder = mkdtempSync(join(tmpdir(), "autoenc-"));
after(() => {
  rmSync(folder, { recursive: true });
});

/** Runs the command in a folder of its own, and gives the file `out` that it writes. */
export function autoenc(command: string, out: string): Buffer {
  execFileSync(binary, [...command.split(" "), "--out", out, "--force", "--quiet"], { cwd: folder });
  return readFileSync(join(folder, out));
}

export function write(name: string, content: string | Uint8Array): void {
  writeFileSync(join(folder, name), content);
}

export function npy(values: number[], shape: number[]): Buffer {
  const header = `{'descr': '<f4', 'fortran_order': False, 'shape': (${shape.join(", ")}), }`.padEnd(117);
  const start = Buffer.from(`\x93NUMPY\x01\0\x76\0${header}\n`, "latin1");
  return Buffer.concat([start, new Uint8Array(Float32Array.from(values).buffer)]);
}

export function npyValues(file: Buffer): number[] {
  return [...new Float32Array(Uint8Array.from(file.subarray(10 + file.readUInt16LE(8))).buffer)];
}

/** Values in [0, 1] with no ties, which would let max pooling choose differently. */
export function waves(shape: number[]): number[] {
  const length = shape.reduce((product, extent) => product * extent);
  return Array.from({ length }, (_, at) => Math.fround(0.5 + 0.3 * Math.sin(at * 0.37) + 0.2 * Math.sin(at * at)));
}

export function largestDifference(found: number[], wanted: number[]): number {
  assert.equal(found.length, wanted.length);
  assert.ok(found.length > 0);
  return found.reduce((most, value, at) => Math.max(most, Math.abs(value - (wanted[at] ?? NaN))), 0);
}

export function assertClose(found: number[], wanted: number[], tolerance: number): number {
  const difference = largestDifference(found, wanted);
  assert.ok(difference <= tolerance, `the results differ by ${difference}, which is over ${tolerance}`);
  return difference;
}

const trained: Record<string, Buffer> = {};

/** A colour model, briefly trained by the command. */
export function trainedModel(recipe: string): Buffer {
  const shape = [32, 3, 16, 16];
  write("colour.npy", npy(waves(shape), shape));
  const command = `train ${recipe} --data colour.npy --set epochs=10 --no-reports`;
  return (trained[recipe] ??= autoenc(command, `${recipe}.safetensors`));
}

/** An opaque picture of 61x45 pixels, which no stride divides, as a PNG file. */
export async function picture(page: Page): Promise<Buffer> {
  const file = await page.screenshot({ clip: { x: 0, y: 0, width: 61, height: 45 }, style: PATTERN });
  write("picture.png", file);
  return file;
}
const PATTERN = "html { background: conic-gradient(red, yellow, teal, navy, red) 0 0 / 61px 45px }";
