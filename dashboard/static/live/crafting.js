// The dialog that crafts a template.

import { byId, microvolts, option, percent, setList, setText } from "../dom.js";
import { Plot, keepDrawn } from "../plot.js";
import { setField } from "./fields.js";
import { addTemplate } from "./jammer.js";
import { JobForm } from "./job-form.js";
import { fillMenu, fillSettings, find, load, settingsOf } from "./registry.js";
import { mismatch } from "./wording.js";

let state = null;
let rates = [];

function draw() {
  const plot = new Plot(byId("convergence"), [0.6, 0.5, 1.5, 2.9]);
  for (const share of [0, 0.5, 1]) plot.level(share);
  if (!rates.length) return plot.notice("The curve grows here as it is crafted.");
  const last = Math.max(rates.length - 1, 5);
  const points = rates.map((rate, i) => [plot.x(i / last), plot.y(rate)]);
  plot.line(points, "jammed-ink", 2.5);
  plot.dot(...points.at(-1), 0.3 * plot.rem, "jammed-ink");
  plot.tick(0, "check 1", "left");
  plot.tick(1, `check ${last + 1}`, "right");
}

async function prepare({ records_s: seconds }) {
  await load("attacks");
  fillMenu("craft-method", "attacks");
  const recorded = `${seconds} s of the clean stream, which it records first and keeps in memory only`;
  setText("craft-data", seconds ? recorded : "the recordings that this bench has for crafting");
}

function wanted() {
  const fields = ["name", "method", "target", "timing", "unit", "electrodes"];
  const [name, method, target, timing, unit, electrodes] = fields.map((part) => byId(`craft-${part}`).value);
  const attack = find("attacks", method);
  const spells = timing ? timing === "chosen" : Boolean(state.decoder?.speller);
  byId("craft-target").disabled = !attack.can_target;
  byId("craft-target").parentNode.hidden = spells;
  byId("craft-spells").hidden = !spells;
  const request = { method, target: (attack.can_target && !spells && target) || null, timing: timing || null, [unit]: byId("craft-xi").valueAsNumber };
  const names = electrodes.split(",").map((each) => each.trim()).filter(Boolean);
  if (names.length) request.electrodes = /^\s*\d+\s*$/.test(electrodes) ? Number(electrodes) : names;
  return { ...request, settings: settingsOf("craft-settings", attack), name: name.trim() || undefined };
}

function fill({ name, method, target, timing, xi, budget_uv: budgetUv, electrodes, settings }) {
  byId("craft").reset();
  const unit = budgetUv === undefined || xi ? "xi" : "budget_uv";
  const values = { name, method, target: target ?? "", timing, unit, xi: xi ?? budgetUv, electrodes: [electrodes ?? []].flat().join(", ") };
  for (const [part, value] of Object.entries(values)) if (value != null) setField(`craft-${part}`, String(value));
  fillSettings("craft-settings", find("attacks", byId("craft-method").value), settings);
}

function describe(job) {
  if (JSON.stringify(rates) !== JSON.stringify(job?.rates ?? [])) {
    rates = job?.rates ?? [];
    draw();
  }
  return rates.length ? `Best so far, on a few checking trials: ${percent(rates.at(-1))}.` : null;
}

function effectOf({ target, crafting_rate: rate, clean_rate: clean, attacker_score: score }) {
  if (score != null) return `the attacker writes ${percent(score)} of the characters (the attacker's score)`;
  const trials = state.decoder?.speller ? "flashes" : "trials";
  if (!target) return `it changes ${percent(rate)} of the ${trials}`;
  return `${percent(rate)} of the ${trials} become “${target}”, against ${percent(clean)} without it`;
}

function report(result) {
  const template = state?.templates.find(({ id }) => id === result.template);
  if (!template) return { text: "Done. Its template is not in the list.", isUnlisted: true };
  const where = result.electrodes ? ` on ${result.electrodes.join(", ")}` : "";
  const sentences = [
    `Done: “${template.name}”, at most ${microvolts(template.max_uv)}${where}.`,
    result.chosen && `The best attack was ${result.chosen}.`,
    `On the data that it was crafted on, ${effectOf(result)}. The stream is the real test.`,
    ...(result.warnings ?? []),
    template.misfit ?? mismatch(template, state.stats.decoder),
  ];
  return { text: sentences.filter(Boolean).join(" "), usable: !template.misfit };
}

const use = (button, { template }) => addTemplate(button, template);
export const crafting = new JobForm("craft", "/api/templates/craft", { doing: "Crafting", prepare, wanted, fill, describe, report, use });

export function showCrafting(latest) {
  state = latest;
  const { decoder } = state;
  byId("craft-chosen").hidden = byId("craft-chosen").disabled = !decoder?.speller;
  const targets = (decoder?.classes ?? []).map((name) => [name, name]);
  setList("craft-target", [...targets, ["", "Any wrong class"]], option);
  setText("craft-victim", state.stats.decoder ?? state.decoders[0].id);
  crafting.show();
}

keepDrawn(byId("convergence"), draw);
