// The dialog that finds where the running decoder and its twin break.

import { call, form, post, read, readJob } from "../api.js";
import { attempt, send, showSend } from "../calls.js";
import { byId, microvolts, setText } from "../dom.js";
import { gainPercent } from "../figures.js";
import { keepDrawn } from "../plot.js";
import { panel } from "./breaking-panel.js";
import { drawBreaking, extent } from "./breaking-plot.js";
import { shownGain } from "./jammer.js";
import { JobView } from "./job-view.js";

const PATH = "/api/decoders/breaking-point";
const view = new JobView("breaking", "breaking-point", { doing: "Finding the breaking point", open, show });
const { dialog } = view;
const slider = byId("breaking-gain");

let state = null;
let offer = null; // the decoders that a new job would take, and their latest job
let decodersSeen = null;
let presentUv = 0;

const results = () => view.job?.result?.decoders ?? [];
const idOf = (sha256) => Object.keys(offer.decoders).find((id) => offer.decoders[id] === sha256);
const isRunning = (sha256) => sha256 === Object.values(offer.decoders)[0];

function draw() {
  const drawn = results().filter((result) => result.by_spread);
  const canvases = dialog.querySelectorAll("canvas");
  drawn.forEach((result, i) => drawBreaking(canvases[i], result, extent(drawn, presentUv), presentUv));
}

/** The page's own slider is behind the dialog, so this one stands in for it. */
function showStrength() {
  const { min, max, step, value, disabled } = byId("gain");
  const gain = shownGain();
  const template = state.templates.find(({ id }) => id === state.jammer.template);
  Object.assign(slider, { min, max, step, value, disabled: disabled || !template });
  const uv = template ? template.max_uv * gain : 0;
  const added = `${gainPercent(gain)} of “${template?.name}” adds at most ${microvolts(uv)} now. That template may do less than the curves' own.`;
  setText("breaking-present", template ? added : "The jammer is off, so no strength is marked.");
  if (uv === presentUv) return;
  presentUv = uv;
  draw();
}

async function seeLive(button, { sha256, template }) {
  const done = await attempt(button, async () => {
    const content = await (await call(view.job.result.files[template.file])).blob();
    const { id } = await post("/api/templates", form([["file", new File([content], template.file)]]));
    if (!isRunning(sha256)) await send("PUT", "/api/decoder", { decoder: idOf(sha256) });
    await send("PUT", "/api/jammer", { template: id, gain: 1, spell: (state.decoder.speller && byId("spell").value) || undefined });
  });
  if (done) dialog.close();
}

/** What keeps the dialog from showing the running decoder beside its twin. */
function caveats() {
  const { job } = view;
  const asked = job?.request.sha256;
  const found = [offer.refusal ?? offer.note, ...(job?.result?.left_out ?? [])];
  if (asked && !asked.some(isRunning)) return [`This job is about ${job.request.decoders.join(", ")}, and not about the decoder that is running now.`];
  const missing = Object.keys(offer.decoders).filter((id) => asked && !asked.includes(offer.decoders[id]));
  if (missing.length) found.push(`This job leaves out ${missing.join(", ")}. Find the breaking point again to compare them.`);
  return found.filter(Boolean);
}

function note() {
  const recording = offer.records_s ? ` The search first records up to ${offer.records_s} s of the stream, which needs cues.` : "";
  if (view.job || view.sending || offer.refusal) return view.note;
  return `It has not been sought yet for ${Object.keys(offer.decoders).join(" and ")}.${recording}`;
}

function show() {
  view.showControls();
  setText("breaking-start", view.job?.result ? "Find it again" : "Find it");
  byId("breaking-start").disabled = view.active || view.sending || Boolean(offer.refusal);
  byId("breaking-progress").hidden = !view.active;
  setText("breaking-note", note());
  setText("breaking-caveat", caveats().join(" "));
  byId("breaking-caveat").hidden = !caveats().length;
  byId("breaking-result").hidden = !results().length;
  const panels = results().map((result) => panel(result, isRunning(result.sha256), idOf(result.sha256) && ((button) => seeLive(button, result))));
  byId("breaking-panels").replaceChildren(...panels);
  draw();
}

/** Ask which decoders are meant. The job that the address names stays, or else theirs is shown. */
async function refresh() {
  offer = await read(PATH);
  const theirs = offer.job && (await readJob(offer.job));
  if (view.isAddressed || view.sending) show();
  else view.follow(theirs);
}

async function open(job) {
  if (!(await view.open(refresh))) return;
  if (job) view.follow(job);
  showSend("POST", PATH);
  showStrength();
}

export function showBreaking(latest) {
  state = latest;
  if (dialog.open) showStrength();
  const decoders = JSON.stringify([state.stats.decoder, state.decoders.map(({ id, state }) => [id, state])]);
  if (decoders === decodersSeen) return;
  decodersSeen = decoders;
  refresh().catch(() => (decodersSeen = null));
}

byId("breaking-start").onclick = () => view.start(PATH);
slider.oninput = slider.onchange = ({ type }) => {
  byId("gain").value = slider.value;
  byId("gain").dispatchEvent(new Event(type));
  showStrength();
};
keepDrawn(byId("breaking-panels"), draw);
