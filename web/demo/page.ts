// Shows what the worker reports, and passes on what the visitor does.

import type { Report, Request } from "./messages.js";
import { CLASS_COLOURS, drawCodes, drawImages, drawLosses } from "./plots.js";
import { CLASS_NAMES } from "./sample.js";

function element<T extends HTMLElement>(id: string, kind: new () => T): T {
  const found = document.getElementById(id);
  if (found instanceof kind) return found;
  throw new Error(`the page lacks #${id}`);
}
const part = (id: string) => element(id, HTMLElement);
const canvas = (id: string) => element(id, HTMLCanvasElement);

const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
const losses: number[] = [];
let labels: Uint8Array = new Uint8Array();
let codeAt: ReturnType<typeof drawCodes> | undefined;
let [isPaused, isDecoding] = [false, false];

function ask(request: Request): void {
  worker.postMessage(request);
}

function show(report: Report): void {
  switch (report.kind) {
    case "opened":
      part("device").textContent = report.isSoftware ? "WebGPU, emulated on the CPU" : "WebGPU";
      part("demo").hidden = false;
      break;
    case "sample":
      labels = report.labels;
      drawImages(canvas("originals"), report.images);
      break;
    case "steps": {
      losses.length = report.step - report.losses.length;
      losses.push(...report.losses);
      drawLosses(canvas("curve"), losses);
      const epochAt = (step: number) => Math.ceil(step / report.stepsPerEpoch);
      part("epoch").textContent = `${epochAt(report.step)} of ${epochAt(report.totalSteps)}`;
      part("step").textContent = String(report.step);
      part("loss").textContent = losses.at(-1)?.toFixed(2) ?? "";
      break;
    }
    case "results":
      drawImages(canvas("reconstructions"), report.images);
      codeAt = drawCodes(canvas("map"), report.codes, labels);
      break;
    case "decoded":
      drawImages(canvas("decoded"), report.images);
      isDecoding = false;
      break;
    case "saved": {
      const href = URL.createObjectURL(new Blob([report.bytes]));
      Object.assign(document.createElement("a"), { href, download: "model.safetensors" }).click();
      URL.revokeObjectURL(href);
      break;
    }
    case "failed":
      part("device").hidden = part("demo").hidden;
      part("failure").textContent = `The demo cannot run: ${report.message}.`;
      part("failure").hidden = false;
      break;
    case "dropped":
      part("verdict").textContent = report.message;
      part("verdict").classList.toggle("error", report.isError ?? false);
      part("pair").hidden = !report.images;
      drawImages(canvas("given"), report.images?.slice(0, 1) ?? []);
      drawImages(canvas("result"), report.images?.slice(1) ?? []);
  }
}

worker.onmessage = (event: MessageEvent<Report>) => {
  show(event.data);
};
worker.onerror = () => {
  show({ kind: "failed", message: "its worker did not start, or stopped" });
};

function pause(wanted: boolean): void {
  isPaused = wanted;
  part("pause").textContent = isPaused ? "Resume" : "Pause";
  ask({ kind: "pause", isPaused });
}
part("pause").onclick = () => {
  pause(!isPaused);
};
part("restart").onclick = () => {
  ask({ kind: "restart" });
  pause(false);
};
part("save").onclick = () => {
  ask({ kind: "save" });
};
canvas("map").onpointermove = ({ offsetX, offsetY }) => {
  if (!codeAt || isDecoding) return;
  isDecoding = true;
  ask({ kind: "decode", code: codeAt(offsetX / canvas("map").clientWidth, offsetY / canvas("map").clientHeight) });
};

function take(files?: FileList | null): void {
  if (files?.length) ask({ kind: "drop", files: [...files] });
}
const chooser = element("chooser", HTMLInputElement);
chooser.onchange = () => {
  take(chooser.files);
  chooser.value = "";
};
document.ondragover = (event) => {
  event.preventDefault();
};
document.ondrop = (event) => {
  event.preventDefault();
  take(event.dataTransfer?.files);
  part("verdict").scrollIntoView({ behavior: "smooth" });
};

for (const [label, name] of CLASS_NAMES.entries()) {
  const item = part("legend").appendChild(Object.assign(document.createElement("li"), { textContent: name }));
  item.style.setProperty("--colour", CLASS_COLOURS[label] ?? "");
}
