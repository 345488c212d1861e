// The dialog that trains a decoder.

import { byId, percent } from "../dom.js";
import { runDecoder } from "./decoders.js";
import { setField } from "./fields.js";
import { JobForm } from "./job-form.js";
import { fillMenu, fillSettings, find, load, settingsOf } from "./registry.js";

const MENUS = ["model", "paradigm", "defence"];

let state = null;

async function prepare() {
  await load("models", "paradigms", "defences");
  fillMenu("train-model", "models", "As the first decoder");
  fillMenu("train-paradigm", "paradigms", "As the first decoder");
  fillMenu("train-defence", "defences", "None");
}

/** Show a field only if it `applies`, and give what has been typed into it. */
function asked(id, applies) {
  byId(id).parentNode.hidden = !applies;
  return (applies && byId(id).value.trim()) || undefined;
}

function wanted() {
  const [model, paradigm, defence] = MENUS.map((name) => byId(`train-${name}`).value || undefined);
  const running = state.decoder;
  const task = find("paradigms", paradigm) ?? { layout: running?.speller?.layout, flicker: find("paradigms", running?.paradigm)?.flicker };
  byId("train-layout").placeholder = task.layout?.join(" ") ?? "";
  const [layout, frequencies] = [asked("train-layout", task.layout?.length), asked("train-frequencies", task.flicker)];
  return { model, paradigm, layout, frequencies, defence, settings: settingsOf("train-settings", find("defences", defence)) };
}

/** A request may give as a list or an object what the field takes as text. */
function asText(value, separator) {
  if (value == null || typeof value === "string") return value ?? "";
  if (Array.isArray(value)) return value.join(separator);
  return Object.entries(value).map(([name, each]) => `${name}=${each}`).join(separator);
}

function fill(request) {
  for (const name of MENUS) setField(`train-${name}`, request[name] ?? "");
  setField("train-layout", asText(request.layout, " "));
  setField("train-frequencies", asText(request.frequencies, ", "));
  fillSettings("train-settings", find("defences", request.defence), request.settings);
}

function report({ decoder, validation, speller, warnings }) {
  if (!state?.decoders.some(({ id }) => id === decoder)) return { text: "Done. Its decoder is not in the list.", isUnlisted: true };
  const accuracy = `Its balanced accuracy in validation is ${percent(validation.bca)}${speller ? ", on single flashes" : ""}.`;
  return { text: [`Done: ${decoder}.`, accuracy, ...warnings].join(" "), usable: !state.decoder?.fixed };
}

const use = (button, { decoder }) => runDecoder(button, decoder);
export const training = new JobForm("train", "/api/decoders/train", { doing: "Training", prepare, wanted, fill, report, use });

export function showTraining(latest) {
  state = latest;
  training.show();
}
