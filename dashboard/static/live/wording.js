// How the page describes a template.

export const TIMINGS = {
  free: { word: "repeats", title: "Repeats", about: "end to end, with no markers (free)" },
  locked: { word: "at each cue", title: "At each cue", about: "whatever its class (locked)" },
  mini: { word: "bursts", title: "Short bursts", about: "at random moments (mini)" },
  chosen: { word: "at flashes", title: "At chosen flashes", about: "those that light the attacker's key (chosen)" },
};

export function purpose({ attack, target, timing }) {
  if (target !== null) return `to “${target}”`;
  if (attack?.is_control) return "random control";
  return timing === "chosen" ? "spells any text" : "any wrong class";
}

/** The decoder that it was crafted against. It is null for a control, and if the file does not say. */
export function madeFor({ attack, made_for: decoder, for_running: forRunning }) {
  if (attack?.is_control) return null;
  if (decoder || forRunning === null) return decoder;
  return forRunning ? "this decoder" : "another decoder";
}

/** A warning if the template was made for another decoder than the `running` one, or else "". */
export function mismatch(template, running) {
  if (template.for_running !== false || template.attack?.is_control) return "";
  return `It was made for ${madeFor(template)}. If it fails on ${running}, that proves nothing.`;
}
