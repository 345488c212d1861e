// The controls of the jammer: its template, its strength and a speller's text.

import { attempt, send, upload } from "../calls.js";
import { byId, choice, element, markChoice, microvolts, percent, setList, setText } from "../dom.js";
import { openAnalysis, purpose } from "./analysis.js";
import { confirmed, follow, put } from "./controls.js";

const SETTLE_MS = 250; // a slider that is moved by keys asks once, when it rests

let state = null;
let sliding = null;

const spells = (template) => state.templates.some(({ id, timing }) => id === template && timing === "chosen");
const swapFields = (template, spell) => ({ template: template || null, gain: byId("gain").valueAsNumber, spell: spell || undefined });

/** A template that spells gets the text in the box. */
export function swap(control, template, spell = spells(template) && byId("spell").value) {
  refuseText("");
  return put(control, "/api/jammer", swapFields(template, spell));
}

function templateRow(template) {
  const { id = "", misfit, max_uv: maxUv } = template ?? {};
  const about = template ? `${purpose(template)} · ${microvolts(maxUv)}` : "nothing is added";
  const button = choice(id, id || "Off", misfit ? "Does not fit this stream" : about, () => swap(button, id));
  button.disabled = Boolean(misfit);
  if (!template) return element("li", {}, button);
  const properties = { type: "button", className: "view", value: id, ariaLabel: `View ${id}` };
  return element("li", {}, button, element("button", { ...properties, onclick: () => openAnalysis(template) }, "View"));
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

export function showJammer(latest) {
  state = latest;
  setList("templates", [null, ...state.templates], templateRow);
  markChoice("templates", state.jammer.template ?? "");
  if (!sliding && !byId("gain").ariaBusy) follow("gain", state.jammer.gain);
  setText("gain-value", percent(byId("gain").valueAsNumber));
  // The box keeps its text while the jammer is off, and what is being typed into it.
  if (state.jammer.spell && !byId("spell").matches(":focus")) follow("spell", state.jammer.spell);
  else confirmed.set("spell", state.jammer.spell);
  byId("spell-stop").disabled = state.jammer.template === null;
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
