// One class's share of the recent decisions over time, clean against jammed.

import { SIDES, byId, option, percent, setList, setText } from "../dom.js";
import { Plot } from "../plot.js";

const TICK_S = 30;
const READING_S = 2; // from one reading of the detector to the next

let followed = null; // the target that the curve was last switched to

function label({ what, template, gain, decoder, recordings }) {
  if (what === "decoder") return decoder;
  if (what !== "template") return what === "start" ? "start" : recordings[0];
  return template === null ? "off" : template + (gain < 1 ? ` ${percent(gain)}` : "");
}

/** `watched` is the class's place in the decoder's list. */
function draw({ curve: { points, alarms, span_s: span, horizon_s: horizon }, swaps, decoder }, watched) {
  const plot = new Plot(byId("curve"), [1.4, 0.3, 2.1, 2.9]);
  for (const share of [0, 0.5, 1]) plot.level(share);
  const [alarmY, timeY] = [0.85, 1.7].map((rems) => plot.bottom + rems * plot.rem);
  plot.text(`now (${horizon} s mean)`, plot.right, timeY, "right");
  const step = plot.width < 30 * plot.rem ? 2 * TICK_S : TICK_S;
  for (let ago = step; ago <= span; ago += step) plot.text(`−${ago} s`, plot.x(1 - ago / span), timeY, "center");
  if (!points.length || !decoder) return plot.notice("Waiting for the first decisions…");

  const x = (time) => plot.x(1 - (points.at(-1).time_s - time) / span);
  const [clean, jammed] = SIDES.map((side) => points.map((point) => [x(point.time_s), plot.y(point[side][watched])]));
  plot.marks(swaps.map((swap) => [Math.min(x(swap.from_sample / decoder.sfreq), plot.right), label(swap)]));
  const rung = alarms.filter((time) => x(time) > plot.left);
  plot.clipped(() => {
    plot.area([...jammed, ...clean.toReversed()], "jammed-ink", 0.14);
    plot.line(jammed, "jammed-ink", 3);
    plot.line(clean, "clean", 1.8, [5, 4]);
  });
  for (const time of rung) {
    const left = Math.max(x(time - READING_S), plot.left);
    plot.box(left, alarmY - 0.3 * plot.rem, Math.min(x(time) + 1, plot.right), alarmY + 0.1 * plot.rem, "alarm");
  }
  if (rung.length) plot.text("alarm", plot.left - 0.4 * plot.rem, alarmY, "right", "alarm");
}

export function showCurve(state) {
  const { curve, decoder, stats } = state;
  const [watched, classes] = [byId("watched"), decoder?.classes ?? []];
  setList("watched", classes.map((name) => [name, name]), option);
  // The curve follows each new target, and stays on it when the template is switched off.
  if (decoder && stats.target !== followed) {
    followed = stats.target;
    if (classes.includes(followed)) watched.value = followed;
  }
  setText("term", `${watched.value === stats.target ? "target" : "class"} rate`);
  for (const side of SIDES) {
    setText(`${side}-share`, percent(curve.points.at(-1)?.[side][watched.selectedIndex]));
  }
  draw(state, watched.selectedIndex);
}
