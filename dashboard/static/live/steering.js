// What the decoder says right now. For a rhythm its two answers steer a cursor each, and for
// evoked responses they are the probabilities of the latest trial.

import { SIDES, element, percent, setList, shorten, span } from "../dom.js";
import { Plot } from "../plot.js";
import { latestTrial } from "./answers.js";

const FOLLOW_S = 0.9; // of signal: the time constant of a cursor
const CUE_S = 4; // for which a cue stands, unless another event ends it
const MARKS = { clean: "●", jammed: "◆" };
const COMPASS = { right: [1, 0], tongue: [0, 1], left: [-1, 0], feet: [0, -1] };

/** Each class's goal, as [x, y] from -1 to 1. */
function goals(classes) {
  const named = classes.map((name) => Object.entries(COMPASS).find(([word]) => name.toLowerCase().startsWith(word))?.[1]);
  const sideways = classes.length > 2 || named.every((goal) => goal?.[0]);
  if (sideways && named.every(Boolean) && new Set(named).size === classes.length) return named;
  const angles = classes.map((_, i) => Math.PI * (1 - (2 * i) / classes.length));
  return angles.map((angle) => [Math.cos(angle), Math.sin(angle)]);
}

export class Steering {
  #places = { clean: [0, 0], jammed: [0, 0] };
  #head = 0;

  constructor(canvas, signal) {
    Object.assign(this, { canvas, signal });
  }

  draw(state) {
    if (!state?.decoder) return;
    const cursors = !state.decoder.evoked;
    const title = cursors ? ["Two cursors", "steered by the two answers, live"] : ["How sure it is", `probability, of the latest ${state.decoder.trial_words[0]}`];
    setList("steering-title", title, (text, i) => (i ? span("muted", text) : element("span", {}, text)));
    if (cursors) this.#cursors(state);
    else this.#bars(state.decoder.classes, latestTrial(state));
  }

  /** The class that the person is being asked for. */
  #cued({ event_map: classes, sfreq }) {
    const [index, label] = this.signal.events().at(-1) ?? [];
    return this.signal.head - index < CUE_S * sfreq ? new Map(Object.entries(classes)).get(label) : null;
  }

  #cursors({ decoder, window }) {
    const { classes, sfreq } = decoder;
    const flat = classes.length === 2;
    const plot = new Plot(this.canvas, flat ? [0.1, 5.6, 0.1, 5.6] : [1.9, 8, 1.9, 8]);
    const { rem } = plot;
    const at = ([x, y]) => [plot.x((1 + x) / 2), plot.y((1 + y) / 2)];
    const [places, cued] = [goals(classes), this.#cued(decoder)];
    const pull = 1 - Math.exp(-Math.max(this.signal.head - this.#head, 0) / (FOLLOW_S * sfreq));
    this.#head = this.signal.head;

    classes.forEach((name, i) => {
      const [x, y] = at(places[i]);
      const [middleX, middleY] = [x + places[i][0] * 3.3 * rem, y - places[i][1] * 1.25 * rem];
      const [wide, high] = flat ? [2.3 * rem, plot.height / 2] : [2.6 * rem, 0.62 * rem];
      if (!flat) plot.line([at([0, 0]), [x, y]], "line", 2);
      plot.box(middleX - wide, middleY - high, middleX + wide, middleY + high, name === cued ? "text" : "line", name === cued ? 1 : 0.5);
      const ink = name === cued ? "card" : "text";
      plot.text(shorten(name, 10), middleX, middleY, "center", ink);
      if (!flat && name === cued) plot.text("■ cued", 0, 2.8 * rem, "left", "text");
      if (flat && name === cued) plot.text("cued", middleX, middleY + 1.1 * rem, "center", ink);
    });
    SIDES.forEach((side, i) => {
      const goal = places[classes.indexOf(window?.[side])] ?? [0, 0];
      const place = (this.#places[side] = this.#places[side].map((now, axis) => now + pull * (goal[axis] - now)));
      const [x, y] = at(flat ? [place[0], 0.32 - i] : place);
      if (flat) plot.line([[plot.left, y], [plot.right, y]], "line", 2);
      plot.line([flat ? [plot.x(0.5), y] : at([0, 0]), [x, y]], `${side}-ink`, 3);
      const r = 0.62 * rem;
      if (side === "clean") plot.dot(x, y, r, "clean-ink");
      else plot.area([[x - r, y], [x, y - r], [x + r, y], [x, y + r]], "jammed-ink");
      if (flat) plot.text(side, plot.x(0.5), y - 1.1 * rem, "center", side);
      else plot.text(`${MARKS[side]} ${side}`, 0, (0.6 + 1.1 * i) * rem, "left", side);
    });
  }

  #bars(classes, trial) {
    const plot = new Plot(this.canvas, [1.2, 0, 0, 6]);
    const rowHeight = Math.min(plot.height / classes.length, 2 * plot.rem);
    const width = plot.width / 2 - 3.4 * plot.rem;
    classes.forEach((name, row) => {
      const y = plot.top + (row + 0.5) * rowHeight;
      plot.text(shorten(name, 12), plot.left - 0.6 * plot.rem, y, "right", "text");
      SIDES.forEach((side, i) => {
        const [left, share] = [plot.x(i / 2), trial?.[`${side}_probabilities`][row]];
        const [top, bottom] = [y - 0.25 * rowHeight, y + 0.25 * rowHeight];
        if (!row) plot.text(side, left, plot.top - 0.5 * plot.rem, "left", side);
        plot.box(left, top, left + width, bottom, "line");
        plot.box(left, top, left + width * (share ?? 0), bottom, `${side}-ink`);
        plot.text(percent(share), left + width + 0.4 * plot.rem, y, "left", side);
      });
    });
  }
}
