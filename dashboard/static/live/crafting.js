// Crafting a template, and watching it converge.

import { follow } from "../api.js";
import { attempt, send, showCall, showRefusal } from "../calls.js";
import { byId, microvolts, option, percent, setList, setText } from "../dom.js";
import { Plot, keepDrawn } from "../plot.js";
import { swap } from "./controls.js";

const PATH = "/api/templates/craft";

let rates = [];
let job = null;

function draw() {
  const plot = new Plot(byId("convergence"), [0.6, 0.5, 1.5, 2.9]);
  for (const share of [0, 0.5, 1]) plot.level(share);
  if (!rates.length) return plot.notice(job ? "Waiting for the first check…" : "The curve grows here as it is crafted.");
  const last = Math.max(rates.length - 1, 5);
  const points = rates.map((rate, i) => [plot.x(i / last), plot.y(rate)]);
  plot.line(points, "jammed-ink", 2.5);
  plot.dot(...points.at(-1), 0.3 * plot.rem, "jammed-ink");
  plot.tick(0, "check 1", "left");
  plot.tick(1, `check ${last + 1}`, "right");
}

const canTarget = () => "canTarget" in byId("craft-method").selectedOptions[0].dataset;

function typedSettings(method) {
  const typed = [...byId("craft").querySelectorAll(`[data-settings="${method}"] input`)].filter(({ value }) => value.trim());
  return Object.fromEntries(typed.map(({ name, value }) => [name, value.trim()]));
}

function wanted() {
  const fields = ["method", "target", "timing", "unit", "electrodes"];
  const [method, target, timing, unit, electrodes] = fields.map((name) => byId(`craft-${name}`).value);
  const request = { method, target: (canTarget() && target) || null, timing: timing || null, [unit]: byId("craft-xi").valueAsNumber };
  const [names, settings] = [electrodes.split(",").map((name) => name.trim()).filter(Boolean), typedSettings(method)];
  if (names.length) request.electrodes = /^\s*\d+\s*$/.test(electrodes) ? Number(electrodes) : names;
  if (Object.keys(settings).length) request.settings = settings;
  return request;
}

function showForm() {
  byId("craft-target").disabled = !canTarget();
  for (const box of byId("craft").querySelectorAll("[data-settings]")) box.hidden = box.dataset.settings !== byId("craft-method").value;
  showCall(["-X", "POST"], PATH, "--json", JSON.stringify(wanted()));
}

function watch({ state, progress, note, rates: latest }) {
  rates = latest;
  byId("craft-progress").value = progress;
  setText("craft-open", `Crafting ${percent(progress)}`);
  const doing = rates.length ? `Best so far, on a few checking trials: ${percent(rates.at(-1))}.` : `Working: ${note}…`;
  setText("craft-note", state === "queued" ? "Waiting for other jobs…" : doing);
  draw();
}

function report({ template, target, max_uv: maxUv, crafting_rate: rate, clean_rate: clean, chosen, electrodes }) {
  const effect = target === null
    ? `it changes ${percent(rate)} of the trials`
    : `${percent(rate)} of the trials become “${target}”, against ${percent(clean)} without it`;
  const where = electrodes ? ` on ${electrodes.join(", ")}` : "";
  const how = chosen ? ` The best attack was ${chosen}.` : "";
  return `Done: ${template}, at most ${microvolts(maxUv)}${where}.${how} On the data that it was crafted on, ${effect}. The stream is the real test.`;
}

async function craft() {
  job = (await (await send("POST", PATH, wanted())).json()).job;
  byId("craft-cancel").hidden = false;
  const result = await follow(job, watch);
  setText("craft-note", result ? report(result) : "Cancelled.");
  Object.assign(byId("craft-use"), { hidden: !result, value: result?.template ?? "" });
}

byId("craft").onsubmit = async (event) => {
  event.preventDefault();
  [rates, byId("craft-start").disabled, byId("craft-use").hidden] = [[], true, true];
  if (!(await attempt(byId("craft-start"), craft))) setText("craft-note", "");
  [job, byId("craft-start").disabled, byId("craft-cancel").hidden] = [null, false, true];
  setText("craft-open", "Craft new…");
  draw();
};
byId("craft").onchange = showForm;
byId("craft-cancel").onclick = ({ target }) => attempt(target, () => send("DELETE", `/api/jobs/${job}`));
byId("craft-use").onclick = async ({ target }) => (await swap(target, target.value)) && byId("crafting").close();
byId("craft-open").onclick = () => {
  showRefusal("");
  showForm();
  byId("crafting").showModal();
};
keepDrawn(byId("convergence"), draw);

export function showCrafting({ decoder }) {
  const targets = (decoder?.classes ?? []).map((name) => [name, name]);
  setList("craft-target", [...targets, ["", "Any wrong class"]], option);
}
