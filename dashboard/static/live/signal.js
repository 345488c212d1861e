// The last seconds of both signals, and the sample that the page has got to.

export const SPAN_S = 2.5; // on show
export const AHEAD_S = 2; // the most that is held back, so that blocks glide in evenly
const LAG_S = 0.15; // of the wall clock
const DRIFT_S = 1; // the time constant of the baseline that is taken from both signals

function floats(base64url) {
  const text = atob(base64url.replaceAll("-", "+").replaceAll("_", "/"));
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Float32Array(bytes.buffer);
}

export class Signal {
  /** Blocks hold `clean`, `jammed` and `added`, each channels by `length` points, in microvolts. */
  blocks = [];
  head = 0; // the sample index at the right edge

  get last() {
    return this.blocks.at(-1);
  }

  clear() {
    this.blocks = [];
  }

  /** Take one `signal` message. */
  add(message) {
    const [clean, jammed] = [floats(message.clean), floats(message.jammed)];
    const length = clean.length / message.ch_names.length;
    const block = { ...message, clean, jammed, length, stop: message.index + length * message.step };
    block.added = jammed.map((value, i) => value - clean[i]);
    block.layout = JSON.stringify([message.sfreq, message.ch_names]);
    if (this.last?.layout !== block.layout || block.index < this.last.index) {
      [this.blocks, this.head] = [[], block.index];
    }
    block.joined = this.last?.segment === block.segment && this.last.stop === block.index;
    this.#centre(block);
    this.head = Math.max(this.head, block.stop - AHEAD_S * block.sfreq); // A hidden tab draws nothing.
    this.blocks = [...this.blocks.filter(({ stop }) => stop > this.head - (SPAN_S + 1) * block.sfreq), block];
  }

  /** Take the clean signal's slow drift from both, which leaves their difference as it is. */
  #centre(block) {
    const { clean, jammed, length, step, sfreq } = block;
    const before = block.joined ? this.last.baselines : [];
    block.baselines = block.ch_names.map((_, row) => {
      const [first, stop] = [row * length, (row + 1) * length];
      let baseline = before[row];
      if (!Number.isFinite(baseline)) baseline = clean.subarray(first, stop).reduce((a, b) => a + b) / length;
      for (let i = first; i < stop; i++) {
        baseline += ((clean[i] - baseline) * step) / (DRIFT_S * sfreq);
        clean[i] -= baseline;
        jammed[i] -= baseline;
      }
      return baseline;
    });
  }

  /** Move on by `seconds` of the wall clock, at the replay's `speed`. */
  advance(seconds, speed) {
    if (!this.last) return;
    const { stop, sfreq } = this.last;
    const behind = stop - LAG_S * speed * sfreq - this.head;
    const move = seconds * speed * sfreq + behind * Math.min(1, 2 * seconds);
    this.head = Math.min(stop, this.head + Math.max(move, 0));
  }

  /** [index, label] of the events up to the right edge. */
  events() {
    return this.blocks.flatMap((block) => block.events).filter(([index]) => index <= this.head);
  }

  /** The median over `rows` of the clean signal's mean size, in microvolts. */
  size(rows) {
    const sizes = rows.map((row) => {
      let [sum, n] = [0, 0];
      for (const { clean, length } of this.blocks) {
        for (let i = row * length; i < (row + 1) * length; i += 4, n++) sum += Math.abs(clean[i]) || 0;
      }
      return sum / n;
    });
    return sizes.sort((a, b) => a - b)[sizes.length >> 1];
  }
}
