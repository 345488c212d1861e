// The choice of the decoder.

import { byId, choice, markChoice, percent, setList, setText } from "../dom.js";
import { put, removableRow } from "./controls.js";
import { titleOf } from "./registry.js";

export const runDecoder = (control, decoder) => put(control, "/api/decoder", { decoder });

function decoderButton({ id, titles, defence, state, error, barred }) {
  const about = { ready: defence ?? "no defence", failed: "training failed" }[state] ?? "";
  const button = choice(id, id, barred ? "cannot be run here" : about, () => runDecoder(button, id));
  button.disabled = state === "preparing" || barred;
  button.title = barred ? "The decoder service runs a file of its own." : (error ?? `${id}: ${titles}`);
  return button;
}

export function showDecoders({ decoder, decoders, stats }) {
  setText("model", decoder ? `${decoder.model_title ?? decoder.model} · ${decoder.paradigm_title ?? decoder.paradigm}` : "");
  const titled = ({ progress, ...rest }) => ({ ...rest, titles: `${titleOf("models", rest.model)}, ${titleOf("defences", rest.defence) ?? "no defence"}` });
  const isBarred = ({ id }) => Boolean(decoder?.fixed) && id !== stats.decoder;
  setList("decoders", decoders.map((each) => ({ ...titled(each), barred: isBarred(each) })), decoderButton);
  decoders.forEach(({ state, progress }, i) => {
    if (state === "preparing") byId("decoders").children[i].lastChild.textContent = `training ${percent(progress)}`;
  });
  markChoice("decoders", stats.decoder);
  const trained = decoders.filter(({ trained, state }) => trained && state !== "preparing").map(({ id }) => id);
  setList("trained", trained, (id) => removableRow("decoders", id, id, true));
}
