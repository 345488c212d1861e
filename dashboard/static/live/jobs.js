// The dialogs that start a job: crafting a template, and training a decoder.

import { follow } from "../api.js";
import { attempt, send, showSend } from "../calls.js";
import { byId, microvolts, option, percent, setList, setText } from "../dom.js";
import { Plot, keepDrawn } from "../plot.js";
import { runDecoder } from "./decoders.js";
import { swap } from "./jammer.js";
import { fillMenu, find, load, settingsOf } from "./registry.js";

/** Run the form `name`, whose parts have ids that begin with that name. */
function jobDialog(name, path, { doing, prepare, wanted, describe, report, use }) {
  const [form, open, start, cancel, adopt] = ["", "-open", "-start", "-cancel", "-use"].map((part) => byId(name + part));
  const label = open.textContent;
  const note = (text) => setText(`${name}-note`, text);

  function watch(job) {
    byId(`${name}-progress`).value = job.progress;
    open.textContent = `${doing} ${percent(job.progress)}`;
    const working = describe?.(job) ?? `Working: ${job.note}…`;
    note(job.state === "queued" ? "Waiting for other jobs…" : working);
  }

  async function run() {
    const { job } = await (await send("POST", path, wanted())).json();
    Object.assign(cancel, { hidden: false, onclick: () => attempt(cancel, () => send("DELETE", `/api/jobs/${job}`)) });
    const result = await follow(job, watch);
    note(result ? report(result) : "Cancelled.");
    Object.assign(adopt, { hidden: !result, onclick: async () => (await use(adopt, result)) && form.closest("dialog").close() });
  }

  form.onchange = () => showSend("POST", path, wanted());
  form.onsubmit = async (event) => {
    event.preventDefault();
    start.disabled = adopt.hidden = true;
    if (!(await attempt(start, run))) note("");
    start.disabled = false;
    cancel.hidden = true;
    open.textContent = label;
  };
  open.onclick = async () => {
    if (!(await attempt(open, prepare))) return;
    form.onchange();
    form.closest("dialog").showModal();
  };
}

let rates = [];
let running = null; // the decoder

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

function wantedTemplate() {
  const fields = ["method", "target", "timing", "unit", "electrodes"];
  const [method, target, timing, unit, electrodes] = fields.map((name) => byId(`craft-${name}`).value);
  const attack = find("attacks", method);
  const spells = timing ? timing === "chosen" : Boolean(running?.speller);
  byId("craft-target").disabled = !attack.can_target;
  byId("craft-target").parentNode.hidden = spells;
  byId("craft-spells").hidden = !spells;
  const request = { method, target: (attack.can_target && !spells && target) || null, timing: timing || null, [unit]: byId("craft-xi").valueAsNumber };
  const names = electrodes.split(",").map((name) => name.trim()).filter(Boolean);
  if (names.length) request.electrodes = /^\s*\d+\s*$/.test(electrodes) ? Number(electrodes) : names;
  return { ...request, settings: settingsOf("craft-settings", attack) };
}

function effectOf({ target, crafting_rate: rate, clean_rate: clean, attacker_score: score }) {
  if (score != null) return `the attacker writes ${percent(score)} of the characters (the attacker's score)`;
  const trials = running?.speller ? "flashes" : "trials";
  if (target === null) return `it changes ${percent(rate)} of the ${trials}`;
  return `${percent(rate)} of the ${trials} become “${target}”, against ${percent(clean)} without it`;
}

function reportTemplate(result) {
  const { template, max_uv: maxUv, chosen, electrodes } = result;
  const where = electrodes ? ` on ${electrodes.join(", ")}` : "";
  const how = chosen ? ` The best attack was ${chosen}.` : "";
  return `Done: ${template}, at most ${microvolts(maxUv)}${where}.${how} On the data that it was crafted on, ${effectOf(result)}. The stream is the real test.`;
}

jobDialog("craft", "/api/templates/craft", {
  doing: "Crafting",
  prepare: () => load("attacks").then(() => fillMenu("craft-method", "attacks")),
  wanted: wantedTemplate,
  describe(job) {
    rates = job.rates;
    draw();
    return rates.length ? `Best so far, on a few checking trials: ${percent(rates.at(-1))}.` : null;
  },
  report: reportTemplate,
  use: (button, { template, timing }) => swap(button, template, timing === "chosen" && byId("spell").value),
});
keepDrawn(byId("convergence"), draw);

/** Show a field only if it `applies`, and give what has been typed into it. */
function asked(id, applies) {
  byId(id).parentNode.hidden = !applies;
  return (applies && byId(id).value.trim()) || undefined;
}

jobDialog("train", "/api/decoders/train", {
  doing: "Training",
  async prepare() {
    await load("models", "paradigms", "defences");
    fillMenu("train-model", "models", "As the first decoder");
    fillMenu("train-paradigm", "paradigms", "As the first decoder");
    fillMenu("train-defence", "defences", "None");
  },
  wanted() {
    const [model, paradigm, defence] = ["model", "paradigm", "defence"].map((name) => byId(`train-${name}`).value || undefined);
    const task = find("paradigms", paradigm) ?? { layout: running?.speller?.layout, flicker: find("paradigms", running?.paradigm)?.flicker };
    byId("train-layout").placeholder = task.layout?.join(" ") ?? "";
    const [layout, frequencies] = [asked("train-layout", task.layout?.length), asked("train-frequencies", task.flicker)];
    return { model, paradigm, layout, frequencies, defence, settings: settingsOf("train-settings", find("defences", defence)) };
  },
  report: ({ decoder, validation: { bca }, speller, warnings }) => [`Done: ${decoder}. Its balanced accuracy in validation is ${percent(bca)}${speller ? ", on single flashes" : ""}.`, ...warnings].join(" "),
  use: (button, { decoder }) => runDecoder(button, decoder),
});

export function showTargets({ decoder }) {
  running = decoder;
  byId("craft-chosen").hidden = byId("craft-chosen").disabled = !decoder?.speller;
  const targets = (decoder?.classes ?? []).map((name) => [name, name]);
  setList("craft-target", [...targets, ["", "Any wrong class"]], option);
}
