// The dialog that finds where the running decoder and its twin break.

import { call, follow, form, post } from "../api.js";
import { attempt, send, showSend } from "../calls.js";
import { byId, microvolts, percent, setText } from "../dom.js";
import { keepDrawn } from "../plot.js";
import { panel } from "./breaking-panel.js";
import { drawBreaking, extent } from "./breaking-plot.js";

const PATH = "/api/decoders/breaking-point";
const [dialog, open, start, cancel, slider] = ["", "-open", "-start", "-cancel", "-gain"].map((part) => byId(`breaking${part}`));
const LABEL = open.textContent;

let state = null;
let offer = null; // the decoders that a new job would take, and their latest job
let jobId = null; // of the one on show
let job = null; // that job, once it has been read
let following = new AbortController();
let decodersSeen = null;
let presentUv = 0;

const read = async (path) => (await call(path)).json();
const isAddressed = () => location.hash === `#${jobId}`;
const isActive = () => ["queued", "running"].includes(job?.state);
const results = () => job?.result?.decoders ?? [];
const idOf = (sha256) => Object.keys(offer.decoders).find((id) => offer.decoders[id] === sha256);
const isRunning = (sha256) => sha256 === Object.values(offer.decoders)[0];

function draw() {
  const drawn = results().filter((result) => result.by_spread);
  const canvases = dialog.querySelectorAll("canvas");
  drawn.forEach((result, i) => drawBreaking(canvases[i], result, extent(drawn, presentUv), presentUv));
}

/** The page's own slider is behind the dialog, so this one stands in for it. */
function showStrength() {
  const { min, max, step, value, disabled, valueAsNumber: gain } = byId("gain");
  const template = state?.templates.find(({ id }) => id === state.jammer.template);
  Object.assign(slider, { min, max, step, value, disabled: disabled || !template });
  const uv = template ? template.max_uv * gain : 0;
  const added = `${percent(gain)} of “${template?.name}” adds at most ${microvolts(uv)} now. That template may do less than the curves' own.`;
  setText("breaking-present", template ? added : "The jammer is off, so no strength is marked.");
  if (uv === presentUv) return;
  presentUv = uv;
  draw();
}

async function seeLive(button, { sha256, template }) {
  const done = await attempt(button, async () => {
    const content = await (await call(job.result.files[template.file])).blob();
    const { id } = await post("/api/templates", form([["file", new File([content], template.file)]]));
    if (!isRunning(sha256)) await send("PUT", "/api/decoder", { decoder: idOf(sha256) });
    await send("PUT", "/api/jammer", { template: id, gain: 1, spell: (state.decoder.speller && byId("spell").value) || undefined });
  });
  if (done) dialog.close();
}

/** What keeps the dialog from showing the running decoder beside its twin. */
function caveats() {
  const asked = job?.request.sha256;
  const found = [offer.refusal ?? offer.note, ...(job?.result?.left_out ?? [])];
  if (asked && !asked.some(isRunning)) return [`This job is about ${job.request.decoders.join(", ")}, and not about the decoder that is running now.`];
  const missing = Object.keys(offer.decoders).filter((id) => asked && !asked.includes(offer.decoders[id]));
  if (missing.length) found.push(`This job leaves out ${missing.join(", ")}. Find the breaking point again to compare them.`);
  return found.filter(Boolean);
}

function note() {
  const recording = offer.records_s ? ` The search first records up to ${offer.records_s} s of the stream, which needs cues.` : "";
  if (!jobId) return offer.refusal ? "" : `It has not been sought yet for ${Object.keys(offer.decoders).join(" and ")}.${recording}`;
  if (!job) return "Loading…";
  const notes = { queued: `Queued: ${job.note || "waiting for other jobs"}…`, running: `Working: ${job.note}…`, cancelled: "Cancelled.", failed: `It failed. ${job.error}` };
  return notes[job.state] ?? "";
}

function show() {
  const active = isActive();
  open.textContent = active ? `Finding the breaking point ${percent(job.progress)}` : LABEL;
  Object.assign(start, { textContent: job?.result ? "Find it again" : "Find it", disabled: active || Boolean(offer.refusal) });
  cancel.hidden = !active;
  Object.assign(byId("breaking-progress"), { value: job?.progress ?? 0, hidden: !active });
  setText("breaking-note", note());
  setText("breaking-caveat", caveats().join(" "));
  byId("breaking-caveat").hidden = !caveats().length;
  byId("breaking-result").hidden = !results().length;
  const panels = results().map((result) => panel(result, isRunning(result.sha256), idOf(result.sha256) && ((button) => seeLive(button, result))));
  byId("breaking-panels").replaceChildren(...panels);
  draw();
}

/** Show the job `id` from now on, or none. */
function showJob(id) {
  following.abort();
  following = new AbortController();
  if (id !== jobId) [jobId, job] = [id, null];
  show();
  if (!id) return;
  const { signal } = following;
  const watch = (latest) => {
    job = latest;
    show();
  };
  follow(id, watch, signal).catch((error) => {
    if (!signal.aborted && error.status) showJob(null); // It was removed. A failure shows as its note.
  });
}

/** Ask which decoders are meant. The job that the address names stays, or else theirs is shown. */
async function refresh() {
  offer = await read(PATH);
  showJob(isAddressed() ? jobId : offer.job);
}

function openDialog() {
  showSend("POST", PATH);
  for (const other of document.querySelectorAll("dialog[open]")) if (other !== dialog) other.close();
  if (!dialog.open) dialog.showModal();
  showStrength();
}

async function openAddressed() {
  const id = location.hash.slice(1);
  const named = id && (await read(`/api/jobs/${encodeURIComponent(id)}`).catch(() => null));
  if (named?.kind !== "breaking-point") return;
  offer = await read(PATH);
  showJob(id);
  openDialog();
}

export function showBreaking(latest) {
  state = latest;
  if (dialog.open) showStrength();
  const decoders = JSON.stringify([state.stats.decoder, state.decoders.map(({ id, state }) => [id, state])]);
  if (decoders === decodersSeen) return;
  decodersSeen = decoders;
  refresh().catch(() => (decodersSeen = null));
}

open.onclick = async () => (await attempt(open, refresh)) && openDialog();
start.onclick = () =>
  attempt(start, async () => {
    const { job: id } = await (await send("POST", PATH)).json();
    history.replaceState(null, "", `#${id}`);
    showJob(id);
  });
cancel.onclick = () => attempt(cancel, () => send("DELETE", `/api/jobs/${jobId}`));
dialog.onclose = () => isAddressed() && history.replaceState(null, "", "/");
slider.oninput = slider.onchange = ({ type }) => {
  byId("gain").value = slider.value;
  byId("gain").dispatchEvent(new Event(type));
  showStrength();
};
keepDrawn(byId("breaking-panels"), draw);
addEventListener("hashchange", openAddressed);
openAddressed();
