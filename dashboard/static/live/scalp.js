// The head from above, nose up, with a disc at each electrode. A disc's area is the power added there.

import { count, microvolts } from "../dom.js";
import { plainName } from "./traces.js";

const N_NAMED = 3;

/** Gives the caption. */
export function drawScalp(plot, { sites }) {
  const measured = sites.some((site) => site.rms_uv !== null);
  const size = (site) => (measured ? (site.rms_uv ?? 0) : site.budget_uv);
  const placed = sites.filter(({ x }) => x !== null).sort((a, b) => size(b) - size(a));
  if (!placed.length) return plot.notice("No channel has the name of a known site.");

  const { rem } = plot;
  const reach = 1.07 * Math.max(1, ...placed.map(({ x, y }) => Math.hypot(x, y)));
  const radius = Math.min(plot.width, plot.height) / 2;
  const at = (x, y) => [plot.x(0.5) + (radius * x) / reach, plot.y(0.5) - (radius * y) / reach];
  const rim = (angle, out = 1) => at(out * reach * Math.sin(angle), out * reach * Math.cos(angle));
  plot.line(Array.from({ length: 73 }, (_, i) => rim((i * Math.PI) / 36)), "edge", 1.5);
  plot.line([rim(-0.12), rim(0, 1.1), rim(0.12)], "edge", 1.5);
  plot.text("left", ...rim(-2.3, 1.08), "right");
  plot.text("right", ...rim(2.3, 1.08), "left");

  const peak = size(placed[0]) || 1;
  const widest = radius * Math.min(0.13, 0.54 / Math.sqrt(placed.length));
  for (const site of placed) {
    plot.dot(...at(site.x, site.y), (widest * size(site)) / peak, "jammed-ink");
    plot.dot(...at(site.x, site.y), 0.09 * rem, "text");
  }
  [1, 0.5].forEach((share, i) => {
    const [x, y] = [plot.x(0.25 + 0.3 * i), plot.bottom + 1.4 * rem];
    plot.dot(x, y, widest * share, "jammed-ink");
    plot.text(microvolts(peak * share), x + widest * share + 0.4 * rem, y, "left", "text");
  });

  const what = measured ? "RMS in the decoder's band" : "Each channel's budget";
  const strongest = placed.slice(0, N_NAMED).map(({ name }) => plainName(name)).join(", ");
  const missing = sites.length - placed.length;
  return `${what}, largest at ${strongest}.${missing ? ` No site is known for ${count(missing, "channel")}.` : ""}`;
}
