// The controls of the jammer: its template, its strength and a speller's text.

import { attempt, upload } from "../calls.js";
import { byId, choice, element, figure, markChoice, microvolts, setList, setText, span } from "../dom.js";
import { gainPercent } from "../figures.js";
import { openAnalysis } from "./analysis.js";
import { confirmed, follow, put } from "./controls.js";
import { TIMINGS, madeFor, mismatch, purpose } from "./wording.js";

const SETTLE_MS = 250; // a slider that is moved by keys asks once, when it rests

let state = null;
let sliding = null;
let asked = null; // the last swap that this page asked for, until it is answered
let news = ""; // of an upload
let uploaded = null; // its id, until its row has been shown

const templateOf = (id) => state.templates.find((each) => each.id === id);
const spells = (id) => templateOf(id)?.timing === "chosen";

async function swap(control, template, gain, spell, refuse) {
  clearTimeout(sliding);
  sliding = null;
  news = "";
  refuseText("");
  const fields = { template, gain, spell: spell || undefined };
  asked = fields;
  confirmed.delete("gain");
  const jammer = await put(control, "/api/jammer", fields, refuse);
  if (asked === fields) asked = null;
  if (jammer) showJammer({ ...state, jammer });
  return Boolean(jammer);
}

/** Add a template at full strength, which is the size that the page states for it. Null is Off. */
export const addTemplate = (control, id) => swap(control, id, 1, spells(id) && byId("spell").value);

function templateRow(template) {
  if (!template) {
    const off = choice("", "Off", "nothing is added", () => addTemplate(off, null));
    return element("li", {}, off);
  }
  const { id, name, misfit, timing, victim } = template;
  const about = misfit ? "Does not fit this stream" : `${TIMINGS[timing].word}, ${purpose(template)}`;
  const button = choice(id, name, about, () => addTemplate(button, id));
  const [heading, aim] = button.children;
  const lines = [span("heading", heading, span("size")), span("heading about", aim)];
  if (victim) lines[1].append(span("made-for cut", `for ${victim}`));
  button.replaceChildren(...lines);
  button.disabled = Boolean(misfit);
  if (misfit) button.title = misfit;
  const view = { type: "button", className: "view", value: id, ariaLabel: `View ${name}` };
  return element("li", {}, button, element("button", { ...view, onclick: () => openAnalysis(templateOf(id)) }, "View"));
}

/** What changes often is changed in place, so that a row keeps the focus. */
function showRows() {
  const rows = state.templates.map((each) => ({ ...each, victim: madeFor(each), for_running: undefined }));
  setList("templates", [null, ...rows], templateRow);
  markChoice("templates", state.jammer.template ?? "");
  state.templates.forEach(({ id, max_uv: maxUv, for_running: forRunning }, i) => {
    const button = byId("templates").children[i + 1].firstChild;
    const weakened = id === state.jammer.template && state.jammer.gain < 1;
    const size = weakened ? `${figure(maxUv * state.jammer.gain)} of ${microvolts(maxUv)}` : microvolts(maxUv);
    if (button.querySelector(".size").textContent !== size) button.querySelector(".size").textContent = size;
    button.classList.toggle("foreign", forRunning === false);
    if (id !== uploaded) return;
    uploaded = null;
    button.scrollIntoView({ block: "nearest" });
  });
}

function showNote() {
  const template = templateOf(state.jammer.template);
  const warning = template && mismatch(template, state.stats.decoder);
  setText("template-note", [news, warning].filter(Boolean).join(" "));
}

/** The one in force if it spells, or else the first that does, and a control only as a last resort. */
function spellingTemplate() {
  if (spells(state.jammer.template)) return state.jammer.template;
  const usable = state.templates.filter(({ id, misfit }) => spells(id) && !misfit);
  const attacks = usable.filter(({ attack }) => !attack?.is_control);
  return (attacks.find((each) => each.for_running) ?? attacks[0] ?? usable[0])?.id;
}

function refuseText(reason) {
  Object.assign(byId("spell-refusal"), { textContent: reason, hidden: !reason });
  byId("spell").ariaInvalid = String(Boolean(reason));
}

/** A template that is in force only gets another text. Any other comes in at full strength. */
function sendText(event) {
  event.preventDefault();
  const template = spellingTemplate();
  if (!template) return refuseText("No template here can spell. Press “Craft new…” to make one.");
  const gain = template === state.jammer.template ? shownGain() : 1;
  swap(byId("spell-start"), template, gain, byId("spell").value, refuseText);
}

/** The slider's value. A program can set a gain between two of its steps, and then it is that. */
export function shownGain() {
  const { valueAsNumber: slider, step } = byId("gain");
  const { template, gain } = state.jammer;
  return template !== null && Math.abs(slider - gain) < 0.51 * step ? gain : slider;
}

function showGain() {
  setText("gain-value", gainPercent(shownGain()));
}

function changeGain() {
  const { template, spell } = asked ?? state.jammer;
  sliding = null;
  if (template !== null) swap(byId("gain"), template, byId("gain").valueAsNumber, spell);
}

async function uploadTemplate(file) {
  const button = byId("template-upload");
  news = `Uploading ${file.name}…`;
  showNote();
  const done = await attempt(button, async () => {
    const { id, name, misfit } = await upload("/api/templates", [["file", file]]);
    uploaded = id;
    news = `Uploaded “${name}”. ${misfit ? "It does not fit this stream: “View” says why." : "Choose it to add it."}`;
  });
  if (!done) news = "";
  showNote();
}

export function showJammer(latest) {
  state = latest;
  showRows();
  showNote();
  const off = state.jammer.template === null;
  Object.assign(byId("gain"), { disabled: off, title: off ? "Choose a template first." : "" });
  if (!sliding && !asked) follow("gain", off ? 1 : state.jammer.gain);
  showGain();
  // The box keeps its text while the jammer is off, and what is being typed into it.
  if (state.jammer.spell && !byId("spell").matches(":focus")) follow("spell", state.jammer.spell);
  else confirmed.set("spell", state.jammer.spell);
  byId("spell-stop").disabled = off;
}

byId("attack").onclick = ({ target }) => addTemplate(target, target.value);
byId("gain").oninput = showGain;
byId("gain").onchange = () => {
  clearTimeout(sliding);
  sliding = setTimeout(changeGain, SETTLE_MS);
};
byId("spell-form").onsubmit = sendText;
byId("spell").oninput = () => refuseText("");
byId("spell-stop").onclick = async ({ target }) => {
  if (await addTemplate(target, null)) byId("spell").focus();
};
byId("template-upload").onclick = () => byId("template-file").click();
byId("template-file").onchange = async ({ target }) => {
  if (target.files.length) await uploadTemplate(target.files[0]);
  target.value = "";
};
