// One class's share of the recent decisions over time, clean against jammed.

import { Plot } from "./plot.js";

const TICK_S = 20;

/** `watched` is the class's place in the decoder's list. */
export function drawCurve(canvas, { curve, swaps, decoder }, watched) {
  const plot = new Plot(canvas, [1.2, 1.2, 1.4, 3]);
  const { points, span_s: span } = curve;
  for (const share of [0, 0.5, 1]) {
    plot.line([[plot.left, plot.y(share)], [plot.right, plot.y(share)]], "line");
    plot.text(`${100 * share}%`, plot.left - 6, plot.y(share), "right");
  }
  for (let ago = 0; ago <= span; ago += TICK_S) {
    const label = ago ? `−${ago} s` : "now";
    plot.text(label, plot.x(1 - ago / span), plot.bottom + 0.9 * plot.rem, "center");
  }
  if (!points.length) {
    plot.text("Waiting for the first decisions…", plot.x(0.5), plot.y(0.75), "center");
    return;
  }

  const x = (time) => plot.x(1 - (points.at(-1).time_s - time) / span);
  plot.marks(swaps.map((swap) => [x(swap.from_sample / decoder.sfreq), swap.template ?? "off"]));
  const path = (side) => points.map((point) => [x(point.time_s), plot.y(point[side][watched])]);
  plot.clipped(() => {
    plot.line(path("jammed"), "jammed", 3);
    plot.line(path("clean"), "clean", 2, [6, 4]);
  });
}
