// One template from close by: its facts, waveform, spectrum and scalp map.

import { attempt, get, send } from "../calls.js";
import { byId, count, element, figure, microvolts, setList, setText } from "../dom.js";
import { Plot, keepDrawn, roundUp } from "../plot.js";
import { drawScalp } from "./scalp.js";
import { plainName } from "./traces.js";
import { TIMINGS, madeFor, purpose } from "./wording.js";

const MAX_ROWS = 8;

let template = null;
let analysis = null;

const capitalised = (text) => text[0].toUpperCase() + text.slice(1);

function decoderFact() {
  if (template.attack?.is_control) return ["No decoder", "it is random"];
  if (!madeFor(template)) return ["Unknown", "its file does not say"];
  return [madeFor(template), template.for_running ? "the one that is running" : "not the one that is running"];
}

function showFacts() {
  const spr = analysis?.against?.spr_db;
  const absent = analysis ? "needs 4 s of a stream that fits" : "being measured…";
  const ratio = spr == null ? absent : `the EEG is ${figure(10 ** (spr / 20))} times as large`;
  const facts = [
    ["Aim", capitalised(purpose(template)), template.attack?.title ?? template.method],
    ["Timing", TIMINGS[template.timing].title, TIMINGS[template.timing].about],
    ["Made for", ...decoderFact()],
    ["Budget", `At most ${microvolts(template.max_uv)}`, `${figure(template.xi)} of each channel's spread (xi)`],
    ["Signal to perturbation (SPR)", spr == null ? "–" : `${spr.toFixed(1)} dB`, ratio],
  ];
  setList("facts", facts, ([name, value, about]) => {
    const lines = [["dt", "muted", name], ["dd", "cut", value], ["dd", "muted", about]];
    return element("div", {}, ...lines.map(([tag, className, text]) => element(tag, { className }, text)));
  });
}

function drawWaveform(plot, { rows, unit, seconds, waveform }) {
  const sizes = waveform.map((values) => Math.hypot(...values));
  const shown = [...rows.keys()].sort((a, b) => sizes[b] - sizes[a]).slice(0, MAX_ROWS);
  const peak = Math.max(...shown.flatMap((row) => waveform[row].map(Math.abs)));
  shown.forEach((row, place) => {
    const middle = 1 - (place + 0.5) / shown.length;
    plot.level(middle, plainName(rows[row]));
    const y = (value) => plot.y(middle + (0.4 * value) / (peak || 1) / shown.length);
    plot.line(waveform[row].map((value, i, all) => [plot.x(i / all.length), y(value)]), "jammed-ink", 1.3);
  });
  for (const share of [0, 0.5, 1]) plot.tick(share, `${figure(share * seconds)} s`);
  const which = shown.length < rows.length ? `The ${shown.length} strongest channels` : "Every row";
  return `${which}, on one scale. The largest value is ${unit === "uV" ? microvolts(peak) : `${figure(peak)} ${unit}`}.`;
}

function drawSpectrum(plot, { against }) {
  if (!against) return plot.notice("This needs 4 s of a stream that fits.");
  const { hertz, eeg, template: added, band, stop_bands: stopBands, seconds } = against;
  const top = Math.ceil(Math.log10(Math.max(...eeg, ...added, 1e-9)));
  const decades = 6;
  const x = (value) => plot.x(Math.min(value / hertz.at(-1), 1));
  const edges = [band[0], ...stopBands.flat(), band[1]];
  for (let i = 0; i < edges.length; i += 2) {
    if (edges[i] < edges[i + 1]) plot.box(x(edges[i]), plot.top, x(edges[i + 1]), plot.bottom, "muted", 0.1);
  }
  for (let i = 0; i <= decades; i++) plot.level(1 - i / decades, String(Number(`1e${top - i}`)));
  const step = roundUp(hertz.at(-1) / 5);
  for (let value = 0; value <= hertz.at(-1); value += step) plot.tick(value / hertz.at(-1), `${value} Hz`, value ? "center" : "left");
  const y = (power) => plot.y(Math.max(1 - (top - Math.log10(power)) / decades, 0));
  const spectra = [["┅ the EEG", eeg, "clean", [5, 3]], ["━ the template", added, "jammed", []]];
  spectra.forEach(([name, powers, side, dash], i) => {
    plot.line(powers.map((power, k) => [x(hertz[k]), y(power)]), `${side}-ink`, 2, dash);
    plot.text(name, plot.right, plot.top + (0.8 + 1.1 * i) * plot.rem, "right", side);
  });
  const stops = stopBands.map((stop) => `${stop.map(figure).join(" to ")} Hz`).join(" and ");
  const hum = stops && ` Its filter for mains hum takes out ${stops}.`;
  return `Power in µV²/Hz, against ${count(seconds, "second")} of the clean stream. The decoder uses the shaded band.${hum}`;
}

const VIEWS = {
  waveform: [drawWaveform, [0.5, 1.2, 1.5, 3.2]],
  spectrum: [drawSpectrum, [0.5, 1.2, 1.5, 3.2]],
  scalp: [drawScalp, [1.2, 0, 2.6, 0]],
};

function draw() {
  for (const [id, [paint, margins]] of Object.entries(VIEWS)) {
    const plot = new Plot(byId(id), margins);
    if (plot.width > 0) setText(`${id}-caption`, (analysis ? paint(plot, analysis) : plot.notice("Loading…")) ?? "");
  }
}

const address = () => `/api/templates/${encodeURIComponent(template.id)}`;

function showName(name) {
  setText("analysis-name", `Template “${name}”`);
  byId("template-name").value = template.name = name;
}

export function openAnalysis(chosen) {
  [template, analysis] = [chosen, null];
  showName(template.name);
  setText("template-delete", template.uploaded ? "Delete" : "Take off the list");
  Object.assign(byId("misfit"), { textContent: template.misfit, hidden: !template.misfit });
  Object.assign(byId("template-download"), { href: address(), download: `${template.id}.safetensors` });
  showFacts();
  byId("analysis").showModal();
  draw();
  attempt(byId("views"), async () => {
    const found = await get(`${address()}/portrait`);
    if (template !== chosen) return;
    analysis = found;
    showFacts();
    draw();
  });
}

byId("template-delete").onclick = async ({ target }) => {
  if (template.uploaded && !confirm(`Delete the template ${template.name} for good?`)) return;
  if (await attempt(target, () => send("DELETE", address()))) byId("analysis").close();
};
byId("template-naming").onsubmit = (event) => {
  event.preventDefault();
  attempt(byId("template-rename"), async () => {
    const { name } = await (await send("PATCH", address(), { name: byId("template-name").value })).json();
    showName(name);
  });
};
keepDrawn(byId("waveform"), draw);
