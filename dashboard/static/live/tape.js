// A picture of the traces that grows at its right end. Each sample is drawn once, not once a frame,
// which is what keeps 64 channels smooth without a graphics card.

import { AHEAD_S } from "./signal.js";

export const MARGIN = 0.25; // rows, above the first trace and below the last
const OVERLAP = 4; // pixels that are drawn again, so that the joins do not show
const STILL_MS = 2000;

export class Tape {
  #context = document.createElement("canvas").getContext("2d");
  #look = null;
  #end = 0; // the right end, in pixels from sample 0
  #last = null; // the newest block on it
  #drawnAt = -Infinity;

  /**
   * Draw the `signal` on `plot`, from `left` to `right`. `look` has `rows`, `rowUv` (microvolts from
   * one row to the next), `perSample` (CSS pixels) and `pens` ([a block's field, colour, width]).
   * With `stills` it does not scroll, and is replaced every two seconds.
   */
  show(plot, left, right, signal, look) {
    const [ratio, { canvas }] = [devicePixelRatio, this.#context];
    const scale = look.perSample * ratio;
    const ahead = AHEAD_S * signal.last.sfreq * scale;
    const size = [Math.ceil((right - left) * ratio + ahead), Math.round(plot.height * ratio)];
    if (!size.every((pixels) => pixels > 0)) return;
    const key = JSON.stringify([look, size]);
    const isHeld = look.stills && key === this.#look && performance.now() < this.#drawnAt + STILL_MS;
    if (!isHeld && (key !== this.#look || !signal.blocks.includes(this.#last))) {
      [canvas.width, canvas.height] = size;
      [this.#look, this.#last, this.#end] = [key, null, -Infinity];
    }
    if (!isHeld && this.#last !== signal.last) this.#extend(signal, look, scale);

    const width = Math.round((right - left) * ratio);
    const unseen = look.stills ? 0 : this.#end - signal.head * scale;
    const from = Math.round(canvas.width - unseen) - width;
    const [x, y] = [left, plot.top].map((place) => Math.round(place * ratio) / ratio);
    plot.context.drawImage(canvas, from, 0, width, canvas.height, x, y, width / ratio, canvas.height / ratio);
  }

  #extend({ blocks, last }, { rows, rowUv, pens }, scale) {
    const [context, { canvas }] = [this.#context, this.#context];
    const end = Math.ceil(last.stop * scale);
    const shift = Math.min(end - this.#end, canvas.width);
    const [origin, fresh] = [end - canvas.width, canvas.width - shift - OVERLAP - Math.ceil(last.step * scale)];
    [this.#end, this.#last, this.#drawnAt] = [end, last, performance.now()];

    context.save();
    context.globalCompositeOperation = "copy";
    context.drawImage(canvas, -shift, 0);
    context.globalCompositeOperation = "source-over";
    context.clearRect(fresh, 0, canvas.width - fresh, canvas.height);
    context.beginPath();
    context.rect(fresh, 0, canvas.width - fresh, canvas.height);
    context.clip();
    context.lineJoin = "bevel";
    const rowHeight = canvas.height / (rows.length + 2 * MARGIN);
    const firstIndex = (origin + fresh - OVERLAP) / scale - last.step;
    const due = blocks.filter(({ stop }) => stop > firstIndex);
    for (const [field, colour, width] of pens) {
      Object.assign(context, { strokeStyle: colour, lineWidth: width * devicePixelRatio });
      rows.forEach((row, place) => {
        context.beginPath();
        for (const { index, step, length, joined, [field]: values } of due) {
          for (let k = Math.max(0, Math.floor((firstIndex - index) / step)); k < length; k++) {
            const x = (index + k * step) * scale - origin;
            const y = (MARGIN + place + 0.5 - values[row * length + k] / rowUv) * rowHeight;
            if (k || joined) context.lineTo(x, y);
            else context.moveTo(x, y);
          }
        }
        context.stroke();
      });
    }
    context.restore();
  }
}
