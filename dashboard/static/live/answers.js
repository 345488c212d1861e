// What the person meant, against the decoder's two answers.

import { SIDES, byId, element, setList, setText } from "../dom.js";

const N_TRIALS = 12;
// No paradigm has a class of these names, as it may of "right", "correct" and "wrong".
const [RECOGNISED, MISREAD] = ["✓ recognised", "✗ misread"];

/** The latest trial, unless it is from before the swap and so says nothing of it. */
export const latestTrial = ({ trials }) => (trials.at(-1)?.counts ? trials.at(-1) : null);

function showWord(name, word, verdict) {
  setText(`${name}-answer`, word ?? "–");
  setText(`${name}-verdict`, verdict);
  byId(`${name}-answer`).title = word ?? "";
  byId(`${name}-answer`).style.setProperty("--letters", word?.length ?? 1);
}

function mark(side, trial) {
  if (!trial) return element("td");
  const [label, answer, counts] = [trial.label, trial[side], trial.counts];
  const title = `Truly ${label}, decided ${answer}${counts ? "" : ", before the last swap"}`;
  const className = counts ? (answer === label ? "" : "wrong") : "earlier";
  return element("td", { className, title }, answer === label ? "✓" : "✗");
}

export function showAnswers(state) {
  const { trials, window, decoder } = state;
  const one = decoder?.trial_words[0] ?? "trial";
  const trial = latestTrial(state);
  // A rhythm's latest window stands in until the next trial. No stimulus aligns with an evoked one's.
  const shown = trial ?? (decoder?.evoked ? null : window);
  const meanwhile = shown ? "right now, until a trial ends" : "";
  setText("answered", trial ? `in the latest ${one}` : meanwhile);
  setText("meant-title", decoder?.evoked ? `The ${one} was` : "The person meant");
  showWord("meant", trial?.label, trial ? "as cued" : "not known yet");
  for (const side of SIDES) {
    const verdict = trial?.[side] === trial?.label ? RECOGNISED : MISREAD;
    showWord(side, shown?.[side], trial ? verdict : "");
  }
  const changed = shown?.clean !== shown?.jammed;
  byId("jammed-tile").classList.toggle("changed", changed);
  setText("jammed-title", changed ? "Jammed: changed" : "Jammed signal");

  const latest = Array.from({ length: N_TRIALS }, (_, i) => trials.at(i - N_TRIALS));
  setList("trials", SIDES.map((side) => [side, latest]), ([side]) => {
    const heading = element("th", { scope: "row" }, `The latest, ${side}`);
    return element("tr", { className: side }, heading, ...latest.map((each) => mark(side, each)));
  });
}
