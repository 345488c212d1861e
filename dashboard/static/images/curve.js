// A patch's success against its area, beside its two controls.

import { byId, percent, setText } from "../dom.js";
import { Plot, keepDrawn } from "../plot.js";

// Results of release 0.1.0 have only the name of their images.
const OLD_CAVEAT = "Unless that is a folder of yours, they are crops of the two photos that it was trained on.";

let shown = null;

function draw() {
  if (!shown) return;
  const plot = new Plot(byId("curve"), [0.6, 1.2, 1.6, 2.8]);
  const widest = shown.areas.at(-1);
  for (const share of [0, 0.5, 1]) plot.level(share);
  for (const share of [0, 0.2, 0.4, 0.6, 0.8, 1]) plot.tick(share, percent(share * widest));
  const points = (rates) => rates.map((rate, i) => [plot.x(shown.areas[i] / widest), plot.y(rate)]);
  plot.line(points(shown.random), "muted", 1.5, [2, 3]);
  plot.line(points(shown.control), "clean", 1.5, [6, 4]);
  plot.line(points(shown.patch), "jammed", 2.5);
}

function evidence({ model, n_tries, n_images, measured_on, caveat, data, max_angle }) {
  const images = measured_on ?? `${n_images} pictures`;
  const source = caveat ? "" : ` from “${data}”`;
  const doubt = measured_on === undefined && data === "photos" ? OLD_CAVEAT : caveat;
  return `${model}: ${n_tries} tries a point on ${images}${source}, within ±${max_angle}°. ${doubt ?? ""}`;
}

/** A job's `curve`, which is null if its patch was not measured. */
export function showCurve(curve) {
  shown = curve;
  byId("measured").hidden = !curve;
  if (!curve) return;
  setText("control", curve.control_name);
  setText("evidence", evidence(curve));
  draw();
}

keepDrawn(byId("curve"), draw);
