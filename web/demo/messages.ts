/** From the page to the worker. */
export type Request =
  | { kind: "pause"; isPaused: boolean }
  | { kind: "restart" }
  | { kind: "save" }
  | { kind: "decode"; code: [number, number] }
  | { kind: "drop"; files: File[] };

/** From the worker to the page. */
export type Report =
  | { kind: "opened"; isSoftware: boolean }
  | { kind: "sample"; images: ImageData[]; labels: Uint8Array }
  | { kind: "steps"; step: number; totalSteps: number; stepsPerEpoch: number; losses: Float32Array }
  | { kind: "results"; images: ImageData[]; codes: Float32Array }
  | { kind: "decoded"; images: ImageData[] }
  | { kind: "saved"; bytes: Uint8Array<ArrayBuffer> }
  | { kind: "failed"; message: string }
  | { kind: "dropped"; message: string; isError?: boolean; images?: ImageData[] };

export function report(message: Report): void {
  postMessage(message);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
