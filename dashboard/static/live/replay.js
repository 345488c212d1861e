// The controls of the replay, and the recordings on offer.

import { attempt, send, showCall, showRefusal, upload } from "../calls.js";
import { byId, option, setList, setText } from "../dom.js";
import { confirmed, follow, put, removableRow } from "./controls.js";
import { registered } from "./registry.js";

const SPEEDS = [0.5, 1, 2, 5, 10];

const play = (control, fields) => put(control, "/api/playback", fields);

let state = null;
let ownName = null; // of what the streamer was started with, once it has been seen

export function showReplay(latest) {
  state = latest;
  const { source, playback, recordings } = state;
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
