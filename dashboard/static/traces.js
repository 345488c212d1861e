// The last seconds of the clean and the jammed signal, on one microvolt scale.

import { Plot } from "./plot.js";

const SPAN_S = 4;
const FAVOURITES = ["fz", "c3", "cz", "c4", "pz", "oz"];
const EASING_MS = 150; // the view glides to the newest sample, as blocks arrive in steps
const SCALES_UV = [0.01, 0.1, 1, 10, 100, 1e3, 1e4].flatMap((size) => [size, 2 * size, 5 * size]);

function floats(base64url) {
  const text = atob(base64url.replaceAll("-", "+").replaceAll("_", "/"));
  return new Float32Array(Uint8Array.from(text, (letter) => letter.charCodeAt(0)).buffer);
}

const plain = (name) => name.replace(/^EEG |\.+$/g, "");

/** The rows to draw: the classic sites, made up with others spread over the cap. */
function chooseRows(names) {
  const n = Math.min(FAVOURITES.length, names.length);
  const classic = FAVOURITES.map((site) => names.findIndex((name) => plain(name).toLowerCase() === site));
  const spread = Array.from({ length: n }, (_, i) => Math.ceil(((n - i) * names.length) / n) - 1);
  return [...new Set([...classic.filter((row) => row >= 0), ...spread])].slice(0, n);
}

export class Traces {
  constructor(canvases) {
    this.canvases = canvases; // { clean, jammed }
    this.clear();
  }

  clear() {
    this.blocks = [];
    this.rows = [];
    this.head = 0; // the sample index at the right edge
    this.rowUv = 0; // microvolts from one trace to the next
  }

  /** Take one `signal` message. */
  add(message) {
    const last = this.blocks.at(-1);
    const nChannels = message.ch_names.length;
    const block = { ...message, clean: floats(message.clean), jammed: floats(message.jammed) };
    block.length = block.clean.length / nChannels;
    block.stop = block.index + block.length * block.step;
    if (last?.segment !== block.segment || block.index < last.index) {
      this.rows = chooseRows(block.ch_names);
      this.blocks = [];
      this.head = block.index;
    }
    this.head = Math.max(this.head, block.stop - SPAN_S * block.sfreq); // a hidden tab draws nothing
    this.blocks.push(block);
    this.blocks = this.blocks.filter(({ stop }) => stop > this.head - SPAN_S * block.sfreq);
    this.measure();
  }

  /** Find each trace's offset, and change the scale once it no longer suits the signal. */
  measure() {
    const spreads = [];
    this.offsets = this.rows.map((row) => {
      const values = this.blocks
        .flatMap(({ clean, length }) => [...clean.subarray(row * length, (row + 1) * length)])
        .filter(Number.isFinite);
      const mean = values.reduce((sum, value) => sum + value, 0) / values.length;
      spreads.push(Math.hypot(...values.map((value) => value - mean)) / Math.sqrt(values.length));
      return mean;
    });
    const wanted = 5 * spreads.sort((a, b) => a - b)[spreads.length >> 1];
    if (!(wanted > this.rowUv / 3.5 && wanted < this.rowUv * 1.5)) {
      this.rowUv = SCALES_UV.find((scale) => scale >= wanted) ?? SCALES_UV.at(-1);
    }
  }

  /** `cues` maps the events to mark to their classes. */
  draw(elapsedMs, cues) {
    const last = this.blocks.at(-1);
    if (last) this.head += (last.stop - this.head) * Math.min(1, elapsedMs / EASING_MS);
    for (const [side, canvas] of Object.entries(this.canvases)) {
      const plot = new Plot(canvas, [1.2, 0, 1.3, 3]);
      if (last) this.drawSide(plot, side, last, cues);
      else plot.text("Waiting for the signal…", plot.x(0.5), plot.y(0.5), "center");
    }
  }

  drawSide(plot, side, last, cues) {
    const x = (index) => plot.x(1 - (this.head - index) / (SPAN_S * last.sfreq));
    const rowHeight = (plot.bottom - plot.top) / this.rows.length;
    const events = this.blocks.flatMap((block) => block.events).filter(([, name]) => cues.has(name));
    plot.marks(events.map(([index, name]) => [x(index), `cue: ${cues.get(name)}`]));

    this.rows.forEach((row, i) => {
      const middle = plot.top + (i + 0.5) * rowHeight;
      const points = [];
      this.blocks.forEach((block, b) => {
        if (b && block.index - this.blocks[b - 1].stop >= block.step) points.push(null); // a gap
        for (let k = 0; k < block.length; k++) {
          const uv = block[side][row * block.length + k] - this.offsets[i];
          points.push([x(block.index + k * block.step), middle - (uv / this.rowUv) * rowHeight]);
        }
      });
      plot.clipped(() => plot.line(points, side, 1));
      const name = plain(last.ch_names[row]).slice(0, 6);
      plot.text(name, plot.left - 6, middle, "right");
    });

    // The scale: one bar for half the distance between two traces, and one for a second.
    const [corner, floor] = [plot.right - 1, plot.bottom + 1.2 * plot.rem];
    const second = plot.x(1 - 1 / SPAN_S);
    const labelY = floor - 0.55 * plot.rem;
    plot.line([[second, floor], [corner, floor], [corner, floor - rowHeight / 2]], "text", 1.3);
    plot.text(`${this.rowUv / 2} µV`, corner - 5, labelY, "right", "text");
    plot.text("1 s", second, labelY, "left", "text");
  }
}
