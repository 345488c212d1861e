// SSVEP's targets, and each one's score on both signals. They never flicker: that can cause seizures.

import { SIDES, byId, element, percent, setList, span } from "../dom.js";

const ROOM = 4; // targets, with their figures

export const flickers = (decoder) => Object.keys(decoder?.frequencies ?? {}).length > 0;

function tile([name, hertz]) {
  const rate = hertz ? `${Number(hertz.toFixed(2))} Hz` : "no flicker";
  const isSaid = Number(name.replace(/hz$/i, "")) === parseFloat(rate);
  const title = element("p", { className: "cut", title: `${name}: ${rate}` }, element("b", {}, isSaid ? rate : name), span("muted", isSaid ? "" : ` ${rate}`));
  const bar = (side) => element("p", { className: `score ${side}` }, span("unseen", side), element("i"), element("b"));
  return element("li", {}, title, ...SIDES.map(bar), span("muted roles"));
}

export function showFlicker({ decoder: { classes, frequencies }, window, stats }) {
  const hertz = new Map(Object.entries(frequencies));
  const targets = classes.map((name) => [name, hertz.get(name)]).sort((a, b) => (a[1] ?? Infinity) - (b[1] ?? Infinity) || 0);
  setList("steering-title", [["", "The targets"], ["muted", "each one's score, live: clean above, jammed below"]], (part) => span(...part));
  setList("targets", targets, tile);
  byId("targets").classList.toggle("many", targets.length > ROOM);
  targets.forEach(([name], place) => {
    const node = byId("targets").children[place];
    for (const side of SIDES) {
      const [bar, score] = [node.querySelector(`.${side}`), window?.[`${side}_probabilities`][classes.indexOf(name)]];
      bar.style.setProperty("--share", score ?? 0);
      bar.classList.toggle("leads", window?.[side] === name);
      bar.lastChild.textContent = percent(score);
    }
    node.classList.toggle("wanted", name === stats.target);
    node.lastChild.textContent = name === stats.target ? "the attacker's" : "";
  });
}
