// One decoder's breaking point in words and tables, around the canvas of its curves.

import { element, microvolts, percent, range, span } from "../dom.js";
import { BUDGETS } from "./breaking-plot.js";

const estimate = (found) => (found ? `${percent(found.value)} (${range([found.low, found.high])})` : "–");

function table(headings, rows) {
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  const row = ([name, ...cells]) => element("tr", {}, element("th", { scope: "row" }, name), ...cells.map((text) => element("td", {}, text)));
  return element("table", {}, head, ...rows.map(row));
}

function breakingTable(result) {
  const rows = BUDGETS.map(({ key, mark, name }) => [`${mark} ${name}`, result[key].in_words, estimate(result[key].attacked)]);
  return table(["Budget", "Breaking point", "Accuracy there"], rows);
}

function curveTable({ curve, noise }, { mark, name }) {
  const underNoise = new Map(noise.map((point) => [point.max_uv, point.accuracy]));
  const rows = curve.map(({ max_uv: uv, accuracy }) => [microvolts(uv), estimate(accuracy), estimate(underNoise.get(uv))]);
  return table([`${mark} ${name}`, "Under the attack", "Under noise"], rows);
}

function figures(result) {
  const levels = `With nothing added: ${estimate(result.clean)}. Broken: ${percent(result.threshold)} or less. Guessing: ${percent(result.chance)}.`;
  const tables = BUDGETS.map((budget) => curveTable(result[budget.key], budget));
  return element("details", {}, element("summary", {}, "The curves as tables"), element("p", { className: "muted" }, levels), ...tables);
}

function dataUsed({ crafted_on: crafted, tested_on: tested }) {
  const name = (each) => (crafted.includes(each) ? `another part of ${each}` : each);
  return `Crafted on ${crafted.join(", ")}, and tested on ${tested.map(name).join(", ")}.`;
}

/** `seeLive` puts its breaking template on the stream, and is null if that cannot be done. */
export function panel(result, isRunning, seeLive) {
  const { decoder, template } = result;
  const title = element("h3", { className: "cut" }, decoder);
  if (isRunning) title.append(span("muted", " running"));
  if (result.simulated) title.append(span("badge", "Simulated EEG"));
  const heading = element("div", { className: "heading" }, title);
  if (template && seeLive) {
    const label = isRunning ? "Add" : "Run it, and add";
    heading.append(element("button", { type: "button", onclick: ({ target }) => seeLive(target) }, `${label} the ${microvolts(template.max_uv)} template`));
  }
  const notes = element("p", { className: "muted" }, [dataUsed(result), ...result.notes].join(" "));
  const parts = [heading, element("p", { className: "verdict" }, result.verdict.replaceAll(" µV", "\u00a0µV"))];
  if (!result.by_spread) return element("section", {}, ...parts, notes);
  const canvas = element("canvas", { role: "img", ariaLabel: `The ${result.measure} of ${decoder} against microvolts. The tables below hold its figures.` });
  return element("section", {}, ...parts, element("div", { className: "plot" }, canvas), breakingTable(result), notes, figures(result));
}
