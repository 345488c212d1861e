// Accuracy over the trials since the last swap, and both confusion matrices.

import { count, element, percent, range, setList, setText, span, whisker } from "../dom.js";
import { total, trialCount } from "../figures.js";

function accuracy([name, share, interval, absent]) {
  if (!interval) return span("", `${name} `, element("b", {}, "–"), " ", span("muted", absent));
  const words = [`${name} `, element("b", {}, percent(share)), " ", span("muted", range(interval))];
  return span("", ...words, whisker(share, interval));
}

/** Rows of [class, counts], below a row of the classes. */
function matrix(id, classes, confusion = {}) {
  const own = (table, name) => new Map(Object.entries(table ?? {})).get(name);
  const rows = classes.map((meant) => [meant, classes.map((said) => own(own(confusion, meant), said) ?? 0)]);
  const heading = (scope, name) => element("th", { scope, className: "cut", title: name }, name);
  setList(id, [[null], ...rows], ([meant, counts]) => {
    if (!counts) return element("tr", {}, element("td"), ...classes.map((name) => heading("col", name)));
    const sum = total(counts);
    const cells = counts.map((number) => {
      const cell = element("td", {}, sum ? String(number) : "–");
      cell.dataset.count = number;
      cell.style.setProperty("--share", number / (sum || 1));
      return cell;
    });
    return element("tr", {}, heading("row", meant), ...cells);
  });
}

export function showScores({ stats, decoder, jammer }) {
  const words = decoder?.trial_words ?? ["trial", "trials"];
  const waiting = `no ${words[0]} yet`;
  const sides = [
    ["clean", "Clean", stats.clean, stats.clean_trials, waiting],
    ["jammed", "Jammed", stats.attacked, stats.attacked_trials, jammer.template ? waiting : "it is off"],
  ];
  for (const [side, name, scores, trials, absent] of sides) {
    setList(`${side}-accuracy`, [[name, scores?.bca, trials?.intervals.bca, absent]], accuracy);
    matrix(`${side}-matrix`, decoder?.classes ?? [], trials?.confusion);
  }
  const lost = `${count(stats.samples_lost, "sample")} lost`;
  const bad = total(stats.left_out.trials);
  const counted = `${trialCount(stats.trials, words)} since the swap${bad ? `, ${bad.toLocaleString("en")} left out` : ""}`;
  setText("evidence", `Rows: true. Columns: said. ${counted}, ${lost}.`);
}
