export const CLASS_COLOURS = "#4e9be6 #f28e2b #e8595b #76d1c9 #62bd5a #edc948 #c08fe0 #ff9dc0 #b98a68 #c9ced6".split(
  " ",
);
const [ACCENT, MUTED, RULE] = ["#6cb6ff", "#97a1b0", "#2a313c"];

/** Clears `canvas` by giving it a size. */
function blank(canvas: HTMLCanvasElement, width = canvas.width, height = canvas.height): CanvasRenderingContext2D {
  [canvas.width, canvas.height] = [width, height];
  // Drawn by the CPU, so that the page does not queue behind the training.
  const context = canvas.getContext("2d", { willReadFrequently: true });
  if (!context) throw new Error("the browser cannot draw");
  return context;
}

/** Draws images of one size side by side. */
export function drawImages(canvas: HTMLCanvasElement, images: ImageData[]): void {
  const { width, height } = images[0] ?? { width: 0, height: 0 };
  const context = blank(canvas, width * images.length, height);
  for (const [index, image] of images.entries()) context.putImageData(image, index * width, 0);
}

export function drawLosses(canvas: HTMLCanvasElement, losses: number[]): void {
  const context = blank(canvas);
  const [left, top, most] = [56, 16, 20 * Math.ceil(Math.max(1, ...losses) / 20)];
  const x = (step: number) => left + ((canvas.width - left) * step) / Math.max(losses.length - 1, 50);
  const y = (loss: number) => top + (canvas.height - 2 * top) * (1 - loss / most);
  Object.assign(context, { font: "22px system-ui, sans-serif", textAlign: "right", textBaseline: "middle" });
  for (const level of [0, most / 2, most]) {
    context.fillStyle = RULE;
    context.fillRect(left, y(level) - 1, canvas.width, 2);
    context.fillStyle = MUTED;
    context.fillText(String(level), left - 12, y(level));
  }
  for (const [step, loss] of losses.entries()) context.lineTo(x(step), y(loss));
  Object.assign(context, { strokeStyle: ACCENT, lineWidth: 2, lineJoin: "round" }).stroke();
}

/** Draws codes of two values. It gives the way from a place, in shares of the width and the height, to its code. */
export function drawCodes(canvas: HTMLCanvasElement, codes: Float32Array, labels: Uint8Array) {
  const context = blank(canvas);
  const axis = (index: number) => {
    const values = codes.filter((_, at) => at % 2 === index);
    const [least, most] = [Math.min(...values), Math.max(...values)];
    const span = 1.08 * (most - least) || 1;
    const start = (least + most - span) / 2;
    return {
      shareOf: (row: number) => ((values[row] ?? 0) - start) / span,
      at: (share: number) => start + share * span,
    };
  };
  const [across, down] = [axis(0), axis(1)];
  context.globalAlpha = 0.85;
  for (const [row, label] of labels.entries()) {
    context.fillStyle = CLASS_COLOURS[label] ?? MUTED;
    context.beginPath();
    context.arc(across.shareOf(row) * canvas.width, down.shareOf(row) * canvas.height, 5, 0, 2 * Math.PI);
    context.fill();
  }
  return (x: number, y: number): [number, number] => [across.at(x), down.at(y)];
}
