// The rows of a run's two tables.

import { element, microvolts, percent, range, shorten, span, whisker } from "../dom.js";

const CHANGES = { start: "The start", template: "Template", decoder: "Decoder", recording: "Recording" };

const cell = (...children) => element("td", {}, ...children);
const number = (value) => element("td", { className: "number" }, value.toLocaleString("en"));

export function templateName({ template, gain, spell }) {
  if (template === null) return "Off";
  return template + (spell ? ` “${shorten(spell, 16)}”` : "") + (gain < 1 ? ` at ${percent(gain)}` : "");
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

/** The first two cells of a condition's row. */
function setupCells(condition) {
  const { template, target, max_uv: maxUv, decoder, recordings, made_from_replay: leaks } = condition;
  const facts = [target !== null && `towards “${target}”`, maxUv !== null && microvolts(maxUv)];
  const about = template === null ? "nothing is added" : facts.filter(Boolean).join(" · ");
  const leak = leaks.length ? [element("b", { className: "badge", title: `Used to make the ${leaks.join(" and the ")}` }, "Training data")] : [];
  return [
    cell(element("strong", {}, templateName(condition)), span("muted", about)),
    cell(decoder, span("muted", recordings.join(", ")), ...leak),
  ];
}

/** A speller's condition: a row of measures, and one of its text. */
export function spellerRows(condition) {
  const { measures, n_characters: counted, meant, clean, attacked, wanted } = condition.stats.speller;
  const both = (name) =>
    pair(...[measures.clean?.[name], measures.attacked?.[name]].map((found) => [found?.value, found && [found.low, found.high]]));
  const figures = element("tr", {}, ...setupCells(condition), number(counted), both("attacker_score"), both("accuracy"));
  const lines = [["Meant", meant], ["Clean", clean], ["Jammed", attacked], ["Attacker", wanted]].filter(([, text]) => text);
  const line = ([name, text]) => element("p", { className: name.toLowerCase() }, span("muted", name), element("code", {}, text));
  const text = element("div", { className: "lines", role: "group", tabIndex: 0, ariaLabel: "What was written" }, ...lines.map(line));
  return lines.length ? [figures, element("tr", {}, element("td", { colSpan: 5 }, text))] : [figures];
}

export function conditionRow(condition) {
  const { stats } = condition;
  const sides = [stats.clean_trials, stats.attacked_trials];
  return element(
    "tr",
    {},
    ...setupCells(condition),
    number(stats.trials),
    pair(...sides.map((side) => [side?.target_rate, side?.intervals.target_rate])),
    pair(...[stats.clean, stats.attacked].map((scores, i) => [scores?.bca, sides[i]?.intervals.bca])),
    number(percent(stats.attacked?.fooling_rate)),
  );
}

export function swapRow(swap) {
  const { stats } = swap;
  return element(
    "tr",
    {},
    cell(swap.number),
    cell(new Date(swap.at).toLocaleTimeString()),
    number(swap.from_sample),
    ...[CHANGES[swap.what], templateName(swap), swap.decoder].map((text) => cell(text)),
    number(stats.windows),
    ...[stats.clean_target_rate, stats.target_rate, stats.fooling_rate].map((share) => number(percent(share))),
  );
}
