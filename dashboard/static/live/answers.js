// What the person meant, against the decoder's two answers.

import { SIDES, byId, element, setList, setText } from "../dom.js";

const N_TRIALS = 12;

function showWord(name, word, verdict) {
  setText(`${name}-answer`, word ?? "–");
  setText(`${name}-verdict`, verdict);
  byId(`${name}-answer`).title = word ?? "";
  byId(`${name}-answer`).style.setProperty("--letters", word?.length ?? 1);
}

function mark(side, trial) {
  if (!trial) return element("td");
  const [label, answer, counts] = [trial.label, trial[side], trial.counts];
  const title = `Meant ${label}, decided ${answer}${counts ? "" : ", before the last swap"}`;
  const className = counts ? (answer === label ? "" : "wrong") : "earlier";
  return element("td", { className, title }, answer === label ? "✓" : "✗");
}

export function showAnswers({ trials, window }) {
  // A trial from before the swap says nothing of it, so the latest window stands in until the next.
  const trial = trials.at(-1)?.counts ? trials.at(-1) : null;
  const shown = trial ?? window;
  setText("answered", trial ? "in the latest trial" : shown ? "right now, until a trial ends" : "");
  showWord("meant", trial?.label, trial ? "as cued" : "not known yet");
  for (const side of SIDES) {
    showWord(side, shown?.[side], trial ? (trial[side] === trial.label ? "✓ right" : "✗ wrong") : "");
  }
  const changed = shown?.clean !== shown?.jammed;
  byId("jammed-tile").classList.toggle("changed", changed);
  if (changed) byId("jammed-verdict").append(trial ? ", changed" : "changed");

  const latest = Array.from({ length: N_TRIALS }, (_, i) => trials.at(i - N_TRIALS));
  setList("trials", SIDES.map((side) => [side, latest]), ([side]) => {
    const heading = element("th", { scope: "row" }, `Last trials, ${side}`);
    return element("tr", { className: side }, heading, ...latest.map((each) => mark(side, each)));
  });
}
