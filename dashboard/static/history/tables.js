// The rows of a run's two tables.

import { byId, count, element, microvolts, percent, range, shorten, span, whisker } from "../dom.js";
import { basis, changedCharacters, gainPercent, trialCount } from "../figures.js";

const CHANGES = { start: "The start", template: "Template", decoder: "Decoder", recording: "Recording" };

const cell = (...children) => element("td", {}, ...children);
const number = (...children) => element("td", { className: "number" }, ...children);

/** Each cell gets its column's title, which stands before it where the table is too narrow for columns. */
function row(table, ...cells) {
  const titles = byId(table).parentElement.tHead.rows[0].cells;
  cells.forEach((each, i) => (each.dataset.title = titles[i].firstChild.textContent));
  return element("tr", {}, ...cells);
}

export function templateName({ template_name: template, gain, spell }) {
  if (template === null) return "Off";
  return template + (spell ? ` “${shorten(spell, 16)}”` : "") + (gain < 1 ? ` at ${gainPercent(gain)}` : "");
}

/** One measure, clean above jammed. Each side is [its share, its interval]. */
function pair(...sides) {
  const lines = ["clean", "jammed"].flatMap((side, i) => {
    const [share, interval] = sides[i];
    if (!interval) return [];
    const parts = [element("b", {}, percent(share)), span("muted", range(interval)), whisker(share, interval)];
    return [span(`estimate ${side}`, span("unseen", `${side} `), ...parts)];
  });
  return element("td", { className: "pair" }, ...(lines.length ? lines : ["–"]));
}

/** Below a count: what a bad signal kept out of it. */
function leftOutNotes({ stats }) {
  const note = ([cause, lost]) => span("muted", `${lost.toLocaleString("en")} left out: ${cause.replace("_", " ")}`);
  return Object.entries(stats.left_out[stats.over]).map(note);
}

/** The first three cells of a condition's row. */
function setupCells(condition, counted) {
  const { template, target, max_uv: maxUv, decoder, recording_name: recording, swaps, made_from_replay: leaks } = condition;
  const facts = [target !== null && `towards “${target}”`, maxUv !== null && microvolts(maxUv)];
  const about = template === null ? "nothing is added" : facts.filter(Boolean).join(" · ");
  const leak = leaks.length ? [element("b", { className: "badge", title: `Used to make the ${leaks.join(" and the ")}` }, "Training data")] : [];
  const bad = condition.stats.left_out.too_many ? [element("b", { className: "badge", title: "Too much is left out for these figures to hold" }, "Bad signal")] : [];
  return [
    cell(element("strong", {}, templateName(condition)), span("muted", about)),
    cell(decoder, span("muted", recording), ...leak, ...bad),
    number(counted, span("muted", swaps.length > 1 ? `in ${count(swaps.length, "swap")}` : `in swap ${swaps[0]}`), ...leftOutNotes(condition)),
  ];
}

/** A speller's condition: a row of measures, and one of its text. */
export function spellerRows(condition) {
  const { measures, n_characters: counted, meant, clean, attacked, wanted } = condition.stats.speller;
  const both = (name) =>
    pair(...[measures.clean?.[name], measures.attacked?.[name]].map((found) => [found?.value, found && [found.low, found.high]]));
  const figures = row("spellers", ...setupCells(condition, count(counted, "character")), both("attacker_score"), both("accuracy"));
  const lines = [["Meant", meant], ["Clean", clean], ["Jammed", attacked], ["Attacker", wanted]].filter(([, text]) => text);
  const line = ([name, text]) => element("p", { className: name.toLowerCase() }, span("muted", name), element("code", {}, text));
  const text = element("div", { className: "lines", role: "group", tabIndex: 0, ariaLabel: "What was written" }, ...lines.map(line));
  return lines.length ? [figures, element("tr", {}, element("td", { colSpan: 5 }, text))] : [figures];
}

export function conditionRow(condition) {
  const { stats } = condition;
  const sides = [stats.clean_trials, stats.attacked_trials];
  return row(
    "conditions",
    ...setupCells(condition, trialCount(stats.trials, condition.trial_words)),
    pair(...sides.map((side) => [side?.target_rate, side?.intervals.target_rate])),
    pair(...[stats.clean, stats.attacked].map((scores, i) => [scores?.bca, sides[i]?.intervals.bca])),
    number(percent(stats.attacked?.fooling_rate)),
  );
}

/** What a swap's rates are over, and those rates: the target's, clean and jammed, and that of changed answers. */
function swapFigures({ stats, trial_words: words }) {
  if (!stats.speller) return [basis(stats, words), stats.clean_target_rate, stats.target_rate, stats.fooling_rate];
  const { n_characters: counted, measures } = stats.speller;
  const scores = [measures.clean, measures.attacked].map((side) => side?.attacker_score?.value);
  return [count(counted, "character"), ...scores, changedCharacters(stats.speller)];
}

export function swapRow(swap) {
  const [counted, ...rates] = swapFigures(swap);
  const what = cell(CHANGES[swap.what], span("muted", swap.what === "recording" ? swap.recording_name : ""));
  return row(
    "swaps",
    cell(swap.number),
    cell(new Date(swap.at).toLocaleTimeString()),
    number(swap.from_sample.toLocaleString("en")),
    what,
    cell(templateName(swap)),
    cell(swap.decoder),
    number(counted, ...leftOutNotes(swap)),
    ...rates.map((share) => number(percent(share))),
  );
}
