// The live page: the connection, and all that is shown as text.

import { drawCurve } from "./curve.js";
import { byId, element, percent, setList, setText } from "./dom.js";
import { showPicker } from "./picker.js";
import { Traces } from "./traces.js";

const RETRY_MS = 1000;
const SILENCE_MS = 5000; // the state comes four times a second, so this much silence is a fault
const FRAME_MS = 30;
const SIDES = ["clean", "jammed"];
const TROUBLE = { stale: "has stopped answering", lost: "has died", stopped: "has stopped" };

const traces = new Traces({ clean: byId("clean-traces"), jammed: byId("jammed-traces") });
let state = null;
let followed = null; // the target that the curve was last switched to

const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

function connect() {
  const socket = new WebSocket(`ws://${location.host}/api/live`);
  let watchdog = setTimeout(giveUp, SILENCE_MS);

  function giveUp() {
    clearTimeout(watchdog);
    socket.onclose = socket.onmessage = null;
    socket.close();
    showDisconnected();
    setTimeout(connect, RETRY_MS);
  }

  socket.onopen = () => traces.clear();
  socket.onclose = giveUp;
  socket.onmessage = ({ data }) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(giveUp, SILENCE_MS);
    const message = JSON.parse(data);
    if (message.type === "signal") traces.add(message);
    if (message.type === "state") show((state = message));
  };
}

/** With a text, the figures are greyed out as not live. */
function showStatus(text) {
  setText("status", text);
  byId("status").hidden = !text;
  document.body.classList.toggle("idle", Boolean(text));
}

function showDisconnected() {
  showStatus("Disconnected from the dashboard, so nothing here is live. Trying again…");
  showServices([]);
  if (state) showPicker(state, false);
}

function show(state) {
  showBench(state);
  showPicker(state, true);
  showDecisions(state);
  showCurve(state);
  showTotals(state.stats);
}

function showServices(services) {
  setList("services", services, ([name, doing]) =>
    element("li", { className: doing }, doing === "running" ? name : `${name} ${doing}`),
  );
}

function showBench({ health, source, decoder, notes, stats }) {
  const services = Object.entries(health.services);
  showServices(services);
  const trouble = services
    .filter(([, state]) => state !== "running")
    .map(([name, state]) => {
      const doing = TROUBLE[state] ?? `is ${state} ${health.details[name] ?? ""}`;
      return `the ${name} ${doing.trim()}`;
    });
  if (trouble.length) showStatus(`Not live: ${trouble.join("; ")}.`);
  else showStatus(health.ready ? "" : "Waiting for the stream…");

  setList("notes", notes, (note) => element("p", { className: "banner" }, note));
  byId("simulated").hidden = !stats.simulated;
  const facts = [
    source?.recordings.join(", "),
    source && `${count(source.ch_names.length, "channel")} at ${source.sfreq} Hz`,
    source && source.speed !== 1 && `${source.speed}× speed`,
    decoder && `${decoder.model} on ${decoder.device}`,
  ];
  setText("source", facts.filter(Boolean).join(" · "));
}

function showDecisions({ window, decoder, jammer, templates, source }) {
  for (const side of SIDES) {
    setText(`${side}-decision`, window?.[side] ?? "–");
    setList(`${side}-bars`, decoder?.classes ?? [], (name) =>
      element("label", {}, element("span", {}, name), element("progress", { value: 0 })),
    );
    byId(`${side}-bars`).querySelectorAll("progress").forEach((bar, i) => {
      bar.value = window?.[`${side}_probabilities`][i] ?? 0;
    });
  }
  byId("changed").hidden = window?.clean === window?.jammed;

  const nRows = traces.rows.length;
  setText("channels", source && nRows ? `${nRows} of ${source.ch_names.length} channels, unfiltered` : "");
  const template = templates.find(({ id }) => id === jammer.template);
  const size = template ? `at most ${(template.max_uv * jammer.gain).toFixed(1)} µV` : "a template";
  setText("added", jammer.template === null ? "nothing is added" : `${size} is added`);
}

function showCurve(state) {
  const { curve, decoder, stats } = state;
  const watched = byId("watched");
  setList("watched", decoder?.classes ?? [], (name) => element("option", { value: name }, name));
  // The curve follows each new target, and stays on it when the template is switched off.
  if (decoder && stats.target !== followed) {
    followed = stats.target;
    if (decoder.classes.includes(followed)) watched.value = followed;
  }
  setText("horizon", `over ${curve.horizon_s} s`);
  for (const side of SIDES) {
    setText(`${side}-share`, percent(curve.points.at(-1)?.[side][watched.selectedIndex]));
  }
  drawCurve(byId("curve"), state, watched.selectedIndex);
}

function showTotals(stats) {
  setText("clean-target", percent(stats.clean_target_rate));
  setText("jammed-target", percent(stats.target_rate));
  setText("fooling", percent(stats.fooling_rate));
  setText("clean-bca", percent(stats.clean?.bca));
  setText("jammed-bca", percent(stats.attacked?.bca));
  setText(
    "evidence",
    `Rates over ${count(stats.windows, "sliding window")}, accuracy over ` +
      `${count(stats.trials, "distinct trial")}. ${count(stats.samples_lost, "sample")} lost.`,
  );
}

let drawnAt = 0;

function animate(now) {
  requestAnimationFrame(animate);
  if (now - drawnAt < FRAME_MS) return;
  traces.draw(now - drawnAt, new Map(Object.entries(state?.decoder?.event_map ?? {})));
  drawnAt = now;
}

byId("watched").onchange = () => showCurve(state);
connect();
requestAnimationFrame(animate);
