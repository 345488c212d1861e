// One class's rate since the last swap as it stood over time, clean against jammed. It ends in the headline's figures.

import { SIDES, byId, option, percent, setList, setText } from "../dom.js";
import { basis, gainPercent } from "../figures.js";
import { Plot } from "../plot.js";

const TICK_S = 30;
const READING_S = 2; // from one reading of the detector to the next

let followed = null; // the target that the curve was last switched to

function label({ what, template_name: template, gain, decoder, recording_name: recording }) {
  if (what === "decoder") return decoder;
  if (what !== "template") return what === "start" ? "start" : recording;
  return template === null ? "off" : template + (gain < 1 ? ` ${gainPercent(gain)}` : "");
}

/** The runs of points that are over the same decisions. No line joins two of them. */
function stretches(points) {
  const found = [];
  points.forEach((point, i) => {
    const goesOn = point.part === points[i - 1]?.part && point.over === points[i - 1].over;
    if (goesOn) found.at(-1).push(point);
    else found.push([point]);
  });
  return found;
}

/** `watched` is the class's place in the decoder's list. */
function draw({ curve: { points, alarms, span_s: span, now_s: now }, swaps, decoder, stats }, watched) {
  const plot = new Plot(byId("curve"), [1.4, 0.5, 2.5, 2.9]);
  for (const share of [0, 0.5, 1]) plot.level(share);
  const [alarmY, timeY] = [1.05, 2.05].map((rems) => plot.bottom + rems * plot.rem);
  plot.text("now", plot.right, timeY, "right");
  const step = plot.width < 30 * plot.rem ? 2 * TICK_S : TICK_S;
  for (let ago = step; ago <= span; ago += step) plot.text(`−${ago} s`, plot.x(1 - ago / span), timeY, "center");
  if (!points.length || !decoder) return plot.notice(`Waiting for the first ${decoder?.evoked ? decoder.trial_words[0] : "decisions"}…`);

  const x = (time) => plot.x(1 - (now - time) / span);
  plot.marks(swaps.map((swap) => [Math.min(x(swap.from_sample / decoder.sfreq), plot.right), label(swap)]));
  plot.clipped(() => {
    for (const stretch of stretches(points)) {
      const [clean, jammed] = SIDES.map((side) => stretch.map((point) => [x(point.time_s), plot.y(point[side][watched])]));
      const weight = stretch[0].over === "trials" ? 1 : 0.45; // Windows are no evidence.
      plot.area([...jammed, ...clean.toReversed()], "jammed-ink", 0.14 * weight);
      plot.line(jammed, "jammed-ink", 3 * weight);
      plot.line(clean, "clean", 1.8 * weight, [5, 4]);
    }
  });
  if (stats.class_rates) {
    plot.dot(plot.right, plot.y(points.at(-1).jammed[watched]), 0.3 * plot.rem, "jammed-ink");
    plot.dot(plot.right, plot.y(points.at(-1).clean[watched]), 0.2 * plot.rem, "clean");
  }
  const rung = alarms.filter((time) => x(time) > plot.left);
  for (const time of rung) {
    const left = Math.max(x(time - READING_S), plot.left);
    plot.box(left, alarmY - 0.3 * plot.rem, Math.min(x(time) + 1, plot.right), alarmY + 0.1 * plot.rem, "alarm");
  }
  if (rung.length) plot.text("alarm", plot.left - 0.4 * plot.rem, alarmY, "right", "alarm");
}

function caption({ stats, decoder }, name) {
  if (!decoder) return "";
  const over = `${basis(stats, decoder.trial_words)} since the swap`;
  if (stats.over === "windows") return `Its share of the time, over ${over}. No trial yet.`;
  return `${name === stats.target ? "Target" : "Class"} rate, over ${over}.`;
}

export function showCurve(state) {
  const { decoder, stats } = state;
  const [watched, classes] = [byId("watched"), decoder?.classes ?? []];
  setList("watched", classes.map((name) => [name, name]), option);
  // The curve follows each new target, and stays on it when the template is switched off.
  if (decoder && stats.target !== followed) {
    followed = stats.target;
    if (classes.includes(followed)) watched.value = followed;
  }
  setText("term", caption(state, watched.value));
  setText("clean-share", percent(stats.clean_class_rates?.[watched.value]));
  setText("jammed-share", percent(stats.class_rates?.[watched.value]));
  draw(state, watched.selectedIndex);
}
