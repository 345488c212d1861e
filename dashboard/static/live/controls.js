// The controls. They show what the services have confirmed, not what was clicked.

import { attempt, send, showCall, showRefusal, upload } from "../calls.js";
import { byId, choice, element, markChoice, microvolts, option, percent, setList, setText, span } from "../dom.js";
import { openAnalysis, purpose } from "./analysis.js";
import { registered, titleOf } from "./registry.js";

const SPEEDS = [0.5, 1, 2, 5, 10];
const SETTLE_MS = 250; // a slider that is moved by keys asks once, when it rests

let state = null;
let sliding = null;
const confirmed = new Map();

/** Set a control when the service's value changes, and leave it to the user in between. */
function follow(id, value) {
  if (confirmed.get(id) === value) return;
  confirmed.set(id, value);
  byId(id).value = value;
}

async function put(control, path, fields) {
  const done = await attempt(control, () => send("PUT", path, fields));
  if (!done) confirmed.clear();
  return done;
}

const spells = (template) => state.templates.some(({ id, timing }) => id === template && timing === "chosen");
const swapFields = (template, spell) => ({ template: template || null, gain: byId("gain").valueAsNumber, spell: spell || undefined });

/** A template that spells gets the text in the box. */
export function swap(control, template, spell = spells(template) && byId("spell").value) {
  refuseText("");
  return put(control, "/api/jammer", swapFields(template, spell));
}
export const runDecoder = (control, decoder) => put(control, "/api/decoder", { decoder });
const play = (control, fields) => put(control, "/api/playback", fields);

function templateRow(template) {
  const { id = "", misfit, max_uv: maxUv } = template ?? {};
  const about = template ? `${purpose(template)} · ${microvolts(maxUv)}` : "nothing is added";
  const button = choice(id, id || "Off", misfit ? "Does not fit this stream" : about, () => swap(button, id));
  button.disabled = Boolean(misfit);
  if (!template) return element("li", {}, button);
  const properties = { type: "button", className: "view", value: id, ariaLabel: `View ${id}` };
  return element("li", {}, button, element("button", { ...properties, onclick: () => openAnalysis(template) }, "View"));
}

function decoderButton({ id, model, defence, state, error }) {
  const about = { ready: defence, failed: "training failed" }[state] ?? "";
  const button = choice(id, id, about, () => runDecoder(button, id));
  button.disabled = state === "preparing";
  button.title = error ?? `${id}: ${model}, ${defence}`;
  return button;
}

function showDecoders({ decoder, decoders, stats }) {
  setText("model", decoder ? `${decoder.model_title ?? decoder.model} · ${decoder.paradigm_title ?? decoder.paradigm}` : "");
  const titled = ({ progress, model, defence, ...rest }) => ({ ...rest, model: titleOf("models", model), defence: titleOf("defences", defence) ?? "no defence" });
  setList("decoders", decoders.map(titled), decoderButton);
  decoders.forEach(({ state, progress }, i) => {
    if (state === "preparing") byId("decoders").children[i].lastChild.textContent = `training ${percent(progress)}`;
  });
  markChoice("decoders", stats.decoder);
  const trained = decoders.filter(({ trained, state }) => trained && state !== "preparing").map(({ id }) => id);
  setList("trained", trained, (id) => removableRow("decoders", id, id, true));
}

/** A row that deletes `id` from the API's `collection`. Only a `kept` one has a file to lose. */
function removableRow(collection, id, name, kept) {
  const verb = kept ? "Delete" : "Take off the list";
  const button = element("button", { type: "button", value: id, ariaLabel: `${verb}: ${name}` }, verb);
  button.onclick = () => {
    if (kept && !confirm(`Delete ${name} for good?`)) return;
    attempt(button, () => send("DELETE", `/api/${collection}/${encodeURIComponent(id)}`));
  };
  return element("li", { className: "heading" }, span("cut", name), button);
}

let ownName = null; // of what the streamer was started with, once it has been seen

function showReplay({ source, playback, recordings }) {
  setText("source", source ? `${source.ch_names.length} channels, ${source.sfreq} Hz` : "");
  byId("playback").disabled = !playback;
  const playing = source?.recordings.join(", ") ?? "None yet";
  if (playback?.recording === "own") ownName = playing;
  const [own, ...others] = recordings;
  const names = new Map([[own.id, ownName ?? own.name]]);
  for (const { id, name } of others) names.set(id, name === ownName ? `All of ${name}` : name);
  const chosen = playback?.recording ?? "";
  if (!names.has(chosen)) names.set(chosen, playing);
  setList("recording", [...names], option);
  // A new list forgets the choice, and reading a recording takes a moment.
  if (!byId("recording").ariaBusy && !byId("recording").matches(":focus")) confirmed.delete("recording");
  follow("recording", chosen);
  setList("recordings", others, ({ id, name, uploaded }) => removableRow("recordings", id, name, uploaded));

  const speed = playback?.speed ?? 1;
  const speeds = [...new Set([...SPEEDS, speed])].sort((a, b) => a - b);
  setList("speed", speeds.map((each) => [each, `${each}×`]), option);
  follow("speed", speed);
  setText("pause", playback?.paused ? "Resume" : "Pause");
}

/** The one in force if it spells, or else the first that does, and a control only as a last resort. */
function spellingTemplate() {
  if (spells(state.jammer.template)) return state.jammer.template;
  const usable = state.templates.filter(({ id, misfit }) => spells(id) && !misfit);
  return (usable.find(({ attack }) => !attack?.is_control) ?? usable[0])?.id;
}

function refuseText(reason) {
  Object.assign(byId("spell-refusal"), { textContent: reason, hidden: !reason });
  byId("spell").ariaInvalid = String(Boolean(reason));
}

async function sendText(event) {
  event.preventDefault();
  const template = spellingTemplate();
  if (!template) return refuseText("No template here can spell. Press “Craft new…” to make one.");
  await attempt(byId("spell-start"), () => send("PUT", "/api/jammer", swapFields(template, byId("spell").value)), refuseText);
}

export function showControls(latest) {
  state = latest;
  setList("templates", [null, ...state.templates], templateRow);
  markChoice("templates", state.jammer.template ?? "");
  if (!sliding && !byId("gain").ariaBusy) follow("gain", state.jammer.gain);
  setText("gain-value", percent(byId("gain").valueAsNumber));
  // The box keeps its text while the jammer is off, and what is being typed into it.
  if (state.jammer.spell && !byId("spell").matches(":focus")) follow("spell", state.jammer.spell);
  else confirmed.set("spell", state.jammer.spell);
  byId("spell-stop").disabled = state.jammer.template === null;
  showDecoders(state);
  showReplay(state);
}

byId("attack").onclick = ({ target }) => swap(target, target.value);
byId("gain").oninput = ({ target }) => setText("gain-value", percent(target.valueAsNumber));
byId("gain").onchange = ({ target }) => {
  clearTimeout(sliding);
  sliding = setTimeout(() => {
    sliding = null;
    swap(target, state.jammer.template, state.jammer.spell);
  }, SETTLE_MS);
};
byId("spell-form").onsubmit = sendText;
byId("spell").oninput = () => refuseText("");
byId("spell-stop").onclick = async ({ target }) => (await swap(target, null)) && byId("spell").focus();
byId("template-upload").onclick = () => byId("template-file").click();
byId("template-file").onchange = async ({ target }) => {
  if (target.files.length) await attempt(byId("template-upload"), () => upload("/api/templates", [["file", target.files[0]]]));
  target.value = "";
};

byId("pause").onclick = ({ target }) => play(target, { paused: !state.playback.paused });
byId("restart").onclick = ({ target }) => play(target, { restart: true });
byId("speed").onchange = ({ target }) => play(target, { speed: Number(target.value) });
byId("recording").onchange = ({ target }) => play(target, { recording: target.value });
byId("library-open").onclick = () => {
  showRefusal("");
  showCall([], "/api/recordings");
  byId("recording-file").accept = registered.readers.flatMap(({ uploads }) => uploads).join();
  byId("library").showModal();
};
byId("recording-form").onsubmit = async (event) => {
  event.preventDefault();
  const button = byId("recording-upload");
  const fields = [["file", byId("recording-file").files[0]], ...["unit", "sfreq"].map((name) => [name, byId(`recording-${name}`).value])];
  Object.assign(button, { disabled: true, textContent: "Reading the file…" });
  const done = await attempt(button, async () => {
    const { id } = await upload("/api/recordings", fields);
    await send("PUT", "/api/playback", { recording: id });
  });
  Object.assign(button, { disabled: false, textContent: "Upload" });
  if (done) byId("library").close();
};
