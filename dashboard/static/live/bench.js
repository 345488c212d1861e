// The state of the bench in words: the pipeline, warnings, the headline and the detector.

import { byId, count, element, figure, microvolts, percent, setList, setText, shorten, span } from "../dom.js";

const TROUBLE = { stale: "has stopped answering", lost: "has died", stopped: "has stopped" };
const ROLES = {
  streamer: "Replays the recording",
  jammer: "Adds the template",
  decoder: "Decides on the clean and on the jammed signal",
  dashboard: "Counts the decisions and serves this page",
};
const UAP = "A template is one small, fixed signal that is added whatever the person thinks";

/** With a text, the figures are marked as not live. */
function showStatus(text, explanation) {
  setText("status", text);
  byId("status").hidden = !text;
  byId("headline").hidden = Boolean(text);
  document.querySelector("main").classList.toggle("idle", Boolean(text));
  if (text) {
    setText("explanation", explanation);
    byId("attack").hidden = true;
  }
}

function showServices(states, delays) {
  const services = Object.keys(ROLES).map((name) => {
    const delay = name in delays ? ` · ${delays[name].toFixed(delays[name] < 10 ? 1 : 0)} ms` : "";
    return [name, states[name] ?? "unknown", delay];
  });
  setList("services", services, ([name, state, delay]) => {
    const title = `${ROLES[name]}. The delay is from a sample's sending.`;
    const parts = [element("i"), element("b", {}, name), span("muted", state + delay)];
    return element("li", { className: state, title }, ...parts);
  });
}

export function showDisconnected() {
  showStatus("Disconnected from the dashboard, so nothing here is live.", "Trying again every second.");
  showServices({}, {});
  showDetector({ state: "offline" });
}

/** Why nothing is live, and what to do about it. Empty if all is well. */
function trouble({ health: { services, details, ready }, window }) {
  const faults = Object.entries(services)
    .filter(([, state]) => !["running", "paused", "finished"].includes(state))
    .map(([name, state]) => `the ${name} ${TROUBLE[state] ?? `is ${state} ${details[name] ?? ""}`}`.trim());
  if (services.streamer === "finished") return ["The recording has ended.", "These are its last figures."];
  if (faults.length) return [`Not live: ${faults.join("; ")}.`, "The page goes on by itself once every service runs."];
  if (services.streamer === "paused") return ["The replay is paused.", "These are the figures from before the pause."];
  if (!ready) return ["Waiting for the stream…", ""];
  return window ? [""] : ["Waiting for the first decision…", "The decoder needs a few seconds of signal."];
}

/** The headline, as [text, side] pieces. A piece with a side is a figure in that side's colour. */
function headline({ jammer, stats, templates, decoder }) {
  if (jammer.template === null) return [["Nothing is added, so both signals and both answers are the same."]];
  const template = templates.find(({ id }) => id === jammer.template);
  const size = template ? `at most ${microvolts(template.max_uv * jammer.gain)}` : "a template";
  if (!stats.windows) return [[`Adding ${size}. The first decisions are on their way…`]];
  const opening = `With ${size} added, the ${decoder.defence ? "hardened " : ""}decoder `;
  if (stats.target_rate === null) {
    return [[`${opening}changes `], [percent(stats.fooling_rate), "jammed"], [" of its answers."]];
  }
  return [
    [`${opening}says “${shorten(stats.target, 24)}” `],
    [percent(stats.target_rate), "jammed"],
    [" of the time. Clean: "],
    [percent(stats.clean_target_rate), "clean"],
    ["."],
  ];
}

function showStory(state) {
  const { jammer, stats, templates } = state;
  setList("headline", headline(state), ([text, side]) => (side ? element("b", { className: side }, text) : text));
  const off = jammer.template === null;
  const counted = `Since the swap, ${percent(stats.fooling_rate)} of ${count(stats.windows, "decision")} changed (fooling rate).`;
  const term = "a universal adversarial perturbation (UAP)";
  setText("explanation", off || !stats.windows ? `${UAP}: ${term}.` : `The template is ${term}. ${counted}`);
  const first = templates.find(({ misfit, method }) => !misfit && method !== "noise");
  Object.assign(byId("attack"), { hidden: !off || !first, value: first?.id ?? "" });
}

function showDetector({ state, reading }) {
  const score = reading && `${Math.max(reading.repeating, reading.locked).toFixed(1)}× its threshold`;
  const found = reading?.alarm === "locked" ? "follows every cue" : `repeats every ${figure(reading?.period_s ?? 0)} s`;
  const [word, note] = {
    offline: ["Offline", "It runs in the decoder service."],
    listening: ["Listening…", "It sees only the jammed signal, and needs 8 s of it."],
    quiet: ["Quiet", `No added pattern found in the jammed signal: ${score}.`],
    alarm: ["⚠ Alarm", `In the last ${Math.round(reading?.seconds)} s, a pattern ${found}: ${score}.`],
  }[state];
  setText("detector-state", word);
  setText("detector-note", note);
  byId("detector").classList.toggle("alarm", state === "alarm");
}

export function showBench(state) {
  const { health, notes, stats, detector } = state;
  showServices(health.services, health.delays_ms);
  const [status, advice] = trouble(state);
  showStatus(status, advice);
  if (!status) showStory(state);
  showDetector(detector);
  byId("simulated").hidden = !stats.simulated;

  const doubts = Object.entries(health.details)
    .filter(([name]) => health.services[name] === "running")
    .map(([name, detail]) => `The ${name} is running ${detail}`);
  const made = stats.made_from_replay.join(" and the ");
  const leak = made && `This recording was used to make the ${made}, so these figures are no test. Do not report them.`;
  const warnings = [leak, ...doubts, ...notes].filter(Boolean);
  setList("notes", warnings, (note) => element("p", { className: "banner" }, note));
}
