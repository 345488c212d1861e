// The controls of the replay, and the recordings on offer.

import { attempt, showCall, showRefusal, upload } from "../calls.js";
import { byId, element, option, setList, setText } from "../dom.js";
import { confirmed, follow, put, removableRow } from "./controls.js";
import { registered } from "./registry.js";

const SPEEDS = [0.5, 1, 2, 5, 10];

let state = null;
let asked = null; // the last choice of a recording on this page, until it is answered
let nChoices = 0;
let uploading = null; // a file's name

async function play(control, fields) {
  const playback = await put(control, "/api/playback", fields);
  if (playback) showReplay({ ...state, playback });
  return playback;
}

async function choose(control, recording) {
  const fields = { recording };
  asked = fields;
  nChoices += 1;
  showStatus();
  const answer = await play(control, fields);
  if (asked === fields) asked = null;
  return answer;
}

/** The recording that is on its way, whoever chose it. */
function loading() {
  return state.recordings.find((each) => (asked ? each.id === asked.recording : each.loading));
}

function showStatus() {
  const { source, playback } = state;
  let status = "";
  if (uploading) status = `Uploading ${uploading}…`;
  else if (loading()) status = `Loading ${loading().name}…`;
  setText("loading", status);
  setText("source", source && !status ? `${source.ch_names.length} channels, ${source.sfreq} Hz` : "");
  byId("no-replay").hidden = !source || Boolean(playback);
  byId("transport").hidden = !byId("no-replay").hidden;
}

/** One that the decoder cannot take is left out, unless it is playing. */
function showMenu() {
  const { source, playback, recordings } = state;
  const playing = playback?.recording ?? "own";
  const offered = recordings.filter(({ id, misfit }) => !misfit || id === playing);
  const names = new Map(offered.map(({ id, name }) => [id, source ? name : "None yet"]));
  if (!names.has(playing)) names.set(playing, source.recordings.join(", "));
  const first = byId("recording").firstChild;
  setList("recording", [...names], option);
  if (byId("recording").firstChild !== first) confirmed.delete("recording"); // A new list forgets the choice.
  follow("recording", names.has(loading()?.id) ? loading().id : playing);
}

function libraryRow({ id, name, uploaded, misfit }) {
  const row = removableRow("recordings", id, name, uploaded);
  if (misfit) row.append(element("p", { className: "muted" }, `Not in the menu. ${misfit}`));
  return row;
}

export function showReplay(latest) {
  state = latest;
  const { playback, recordings } = state;
  byId("playback").disabled = !playback;
  showStatus();
  showMenu();
  setList("recordings", recordings.slice(1).map(({ loading, ...rest }) => rest), libraryRow);

  const speed = playback?.speed ?? 1;
  const speeds = [...new Set([...SPEEDS, speed])].sort((a, b) => a - b);
  setList("speed", speeds.map((each) => [each, `${each}×`]), option);
  follow("speed", speed);
  setText("pause", playback?.paused ? "Resume" : "Pause");
}

/** Gives the new recording, or null. One that the decoder cannot take is kept, and refused. */
async function uploadRecording(button) {
  const [file] = byId("recording-file").files;
  const fields = [["file", file], ...["unit", "sfreq"].map((name) => [name, byId(`recording-${name}`).value])];
  let added = null;
  uploading = file.name;
  Object.assign(button, { disabled: true, textContent: "Uploading and reading the file…" });
  await attempt(button, async () => {
    const recording = await upload("/api/recordings", fields);
    if (recording.misfit) throw new Error(recording.misfit);
    added = recording;
  });
  uploading = null;
  Object.assign(button, { disabled: false, textContent: "Upload" });
  return added;
}

byId("pause").onclick = ({ target }) => play(target, { paused: !state.playback.paused });
byId("restart").onclick = ({ target }) => play(target, { restart: true });
byId("speed").onchange = ({ target }) => play(target, { speed: Number(target.value) });
byId("recording").onchange = ({ target }) => choose(target, target.value);
byId("library-open").onclick = () => {
  showRefusal("");
  showCall([], "/api/recordings");
  byId("recording-file").accept = registered.readers.flatMap(({ uploads }) => uploads).join();
  byId("library").showModal();
};
byId("recording-form").onsubmit = async (event) => {
  event.preventDefault();
  const button = byId("recording-upload");
  const before = nChoices;
  const added = await uploadRecording(button);
  if (!added || nChoices !== before) return; // A choice that was made during the upload stands.
  if (await choose(button, added.id)) byId("library").close();
};
