// The clean and the jammed signal on one microvolt scale, and beside them their difference.

import { byId, figure, option, setList, shorten } from "../dom.js";
import { Plot, roundUp } from "../plot.js";
import { flickers } from "./flicker.js";
import { SPAN_S } from "./signal.js";
import { MARGIN, Tape } from "./tape.js";

const FAVOURITES = ["c3", "cz", "c4", "pz", "fz", "oz"];
const ROW_COUNTS = [4, 8, 16];
const SPLIT = [0.66, 0.69]; // shares of the width: where the traces end, and the difference begins

export const plainName = (name) => shorten(name.replace(/^EEG |\.+$/g, ""), 6);

/** The rows to draw: the classic sites, made up with others spread over the cap. */
function chooseRows(names, n) {
  if (n >= names.length) return [...names.keys()];
  const classic = FAVOURITES.map((site) => names.findIndex((name) => plainName(name).toLowerCase() === site));
  const spread = Array.from({ length: n }, (_, i) => Math.floor((i * names.length) / n));
  return [...new Set([...classic.filter((row) => row >= 0), ...spread])].slice(0, n);
}

export class Traces {
  #tapes = [new Tape(), new Tape()];
  #measured = null; // the block at which the rows and the scale were last chosen
  #rows = [];
  #rowUv = 0; // microvolts from one trace to the next
  #peakUv = 0; // of the latest template, at full gain

  constructor(canvas, signal) {
    Object.assign(this, { canvas, signal });
    byId("rows").onchange = () => (this.#measured = null);
  }

  /** The scale changes only once it no longer suits the signal. */
  #measure() {
    this.#measured = this.signal.last;
    const names = this.#measured.ch_names;
    const counts = [...ROW_COUNTS.filter((n) => n < names.length), names.length];
    setList("rows", counts.map((n) => [n, `${n} channels`]), option);
    this.#rows = chooseRows(names, Number(byId("rows").value));
    const wanted = 6 * this.signal.size(this.#rows) || 1;
    if (wanted < this.#rowUv / 3.2 || wanted > this.#rowUv * 1.35) this.#rowUv = roundUp(wanted);
  }

  draw(state) {
    const plot = new Plot(this.canvas, [1.3, 0, 1.5, 2.9]);
    const { signal } = this;
    if (!signal.last || !state) return plot.notice("Waiting for the signal…");
    if (this.#measured !== signal.last) this.#measure();

    const [rows, rowUv, { sfreq, ch_names: names }] = [this.#rows, this.#rowUv, signal.last];
    const [end, start] = SPLIT.map((share) => plot.x(share));
    const perSample = (end - plot.left) / (SPAN_S * sfreq);
    const rowHeight = plot.height / (rows.length + 2 * MARGIN);
    const template = state.templates.find(({ id }) => id === state.jammer.template);
    this.#peakUv = template?.max_uv ?? this.#peakUv;
    const addedUv = Math.min(rowUv, roundUp(2.3 * this.#peakUv || rowUv / 10));

    plot.box(start, plot.top, plot.right, plot.bottom, "jammed-ink", 0.06);
    const [wide, thin] = rowHeight > plot.rem ? [0.26 * plot.rem, 0.08 * plot.rem] : [1.6, 0.8];
    const pen = (field, colour, width) => [field, plot.colour(colour), width];
    const both = [pen("clean", "clean-halo", wide), pen("jammed", "jammed-ink", thin)];
    this.#tapes[0].show(plot, plot.left, end, signal, { rows, rowUv, perSample, pens: both });
    // Against SSVEP the difference is a tone, whose stripes would flicker at its frequency if they scrolled.
    const stills = flickers(state.decoder);
    const added = { rows, rowUv: addedUv, perSample, stills, pens: [pen("added", "jammed-ink", thin)] };
    this.#tapes[1].show(plot, start, plot.right, signal, added);

    const every = Math.ceil((0.95 * plot.rem) / rowHeight);
    rows.forEach((row, place) => {
      const y = plot.top + (MARGIN + place + 0.5) * rowHeight;
      if (place % every === 0) plot.text(plainName(names[row]), plot.left - 0.4 * plot.rem, y, "right");
    });
    const title = `difference${stills ? " in stills" : ""}, magnified ${figure(rowUv / addedUv)}×`;
    plot.text(title, plot.right, plot.top - 0.65 * plot.rem, "right", "jammed");
    this.#scale(plot, end, rowUv, rowHeight, perSample * sfreq);
    this.#scale(plot, plot.right, addedUv, rowHeight, perSample * sfreq);

    const classes = new Map(Object.entries(state.decoder?.event_map ?? {}));
    const cues = signal.events().filter(([, label]) => classes.has(label));
    if (cues.length > 3) plot.text("dotted: cues", plot.left, plot.bottom + 0.8 * plot.rem); // too close for names
    plot.right = end;
    plot.marks(cues.map(([index, label]) => [end - (signal.head - index) * perSample, `cue: ${classes.get(label)}`]));
  }

  /** A bar for a second, and one for a round number of microvolts that is about 1 rem high. */
  #scale(plot, right, rowUv, rowHeight, second) {
    const uv = roundUp((0.9 * plot.rem * rowUv) / rowHeight);
    const [corner, floor] = [right - 1, plot.bottom + 1.4 * plot.rem];
    const top = floor - (uv / rowUv) * rowHeight;
    plot.line([[corner - second, floor], [corner, floor], [corner, top]], "text", 1.3);
    plot.text(`${uv} µV`, corner - 0.35 * plot.rem, floor - 0.6 * plot.rem, "right", "text");
    plot.text("1 s", corner - second, floor - 0.6 * plot.rem, "left", "text");
  }
}
