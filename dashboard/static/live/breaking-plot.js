// One decoder's accuracy against microvolts, which lie on a logarithmic axis.

import { microvolts, percent } from "../dom.js";
import { Plot } from "../plot.js";

// The two kinds of budget, by their keys in a result. Each has a line and a mark of its own.
export const BUDGETS = [
  { key: "by_spread", mark: "●", name: "each channel by its spread", colour: "jammed-ink", dash: [] },
  { key: "uniform", mark: "■", name: "the same on every channel", colour: "alarm", dash: [7, 4] },
];

/** The least and the most microvolts that panels need, if they are to share one axis. */
export function extent(results, presentUv) {
  const sizes = results.flatMap((result) => BUDGETS.flatMap(({ key }) => result[key]?.curve ?? [])).map((point) => point.max_uv);
  if (presentUv) sizes.push(presentUv);
  return [Math.min(...sizes), Math.max(...sizes)];
}

function drawAxes(plot, share, [least, most], measure) {
  for (const level of [0, 0.25, 0.5, 0.75, 1]) plot.level(level);
  for (let power = Math.ceil(Math.log10(least)); 10 ** power <= most; power++) {
    const x = plot.x(share(10 ** power));
    plot.line([[x, plot.top], [x, plot.bottom]], "line");
    plot.tick(share(10 ** power), microvolts(10 ** power));
  }
  const title = plot.width > 26 * plot.rem ? `${measure}, against the most that is added to any channel` : measure;
  plot.text(title, plot.x(0.5), plot.bottom + 2 * plot.rem, "center");
}

/** The clean accuracy, the threshold and chance. Their names keep apart, however close they lie. */
function drawLevels(plot, { clean, threshold, chance }) {
  const middle = plot.y(threshold);
  const levels = [
    ["clean", clean.value, "clean", Math.min(plot.y(clean.value), middle - plot.rem)],
    ["broken", threshold, "text", middle],
    ["guessing", chance, "muted", Math.max(plot.y(chance), middle + plot.rem)],
  ];
  for (const [name, level, colour, y] of levels) {
    plot.line([[plot.left, plot.y(level)], [plot.right, plot.y(level)]], colour, 1);
    plot.text(`${name} ${percent(level)}`, plot.right + 0.4 * plot.rem, y, "left", colour);
  }
}

function drawCurve(plot, x, { curve, noise }, { colour, dash }) {
  const along = (points, part) => points.map(({ max_uv: uv, accuracy }) => [x(uv), plot.y(accuracy[part])]);
  plot.area([...along(curve, "low"), ...along(curve, "high").reverse()], colour, 0.13);
  plot.line(along(noise, "value"), "muted", 1.8, [2, 3]);
  plot.line(along(curve, "value"), colour, 2.2, dash);
}

/** The breaking point on its curve, and again at height `y` on the bar of its interval. */
function drawBreak(plot, x, { max_uv: uv, low, high, attacked }, { mark, colour }, y) {
  if (uv === null) return;
  const [from, to] = [low ? x(low) : plot.left, high ? x(high) : plot.right];
  plot.line([[from, y], [to, y]], colour, 2);
  if (!low) plot.text("◀", from, y, "center", colour);
  if (!high) plot.text("▶", to, y, "center", colour);
  const radius = 0.3 * plot.rem;
  for (const height of [y, plot.y(attacked.value)]) {
    if (mark === "●") plot.dot(x(uv), height, radius, colour);
    else plot.box(x(uv) - radius, height - radius, x(uv) + radius, height + radius, colour);
  }
}

function drawPresent(plot, x, uv) {
  const top = 0.55 * plot.rem;
  plot.line([[x(uv), 2 * top], [x(uv), plot.bottom]], "text", 2);
  plot.text(`now ${microvolts(uv)}`, x(uv), top, "center", "text");
}

export function drawBreaking(canvas, result, [least, most], presentUv) {
  const plot = new Plot(canvas, [2.9, 6.2, 2.6, 2.9]);
  if (plot.width <= 0) return;
  const share = (uv) => Math.log(uv / least) / Math.log(most / least);
  const x = (uv) => plot.x(share(uv));
  drawAxes(plot, share, [least, most], result.measure);
  drawLevels(plot, result);
  for (const budget of BUDGETS) drawCurve(plot, x, result[budget.key], budget);
  BUDGETS.forEach((budget, row) => drawBreak(plot, x, result[budget.key], budget, (1.55 + 0.75 * row) * plot.rem));
  if (presentUv) drawPresent(plot, x, presentUv);
}
