// The state of the bench in words: the pipeline, warnings, the headline and the detector.

import { byId, count, element, figure, microvolts, percent, setList, setText, shorten, span } from "../dom.js";
import { basis, changedCharacters, total } from "../figures.js";

const TROUBLE = { stale: "has stopped answering", lost: "has died", stopped: "has stopped" };
const ROLES = {
  streamer: "Replays the recording",
  jammer: "Adds the template",
  decoder: "Decides on the clean and on the jammed signal",
  dashboard: "Counts the decisions and serves this page",
};
const REMEDIES = {
  missing: "Check the amplifier's link.",
  flat: "Check the electrodes and the amplifier.",
  too_small: "Check the amplifier's gain and unit.",
  too_large: "Check the electrodes, and the amplifier's gain and unit.",
  late: "Check the amplifier's link, and restart its program.",
};
const UAP = "A template is one small, fixed signal: a universal adversarial perturbation (UAP).";

/** With a text, the figures are marked as not live. With an explanation too, it takes the headline's place. */
function showStatus(text, explanation) {
  const replaces = explanation !== undefined;
  setText("status", text);
  byId("status").hidden = !text;
  byId("headline").hidden = replaces;
  byId("story").classList.toggle("at-rest", Boolean(text) && !replaces);
  document.querySelector("main").classList.toggle("idle", Boolean(text));
  if (replaces) {
    setText("explanation", explanation);
    byId("explanation").classList.remove("doubt");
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
  document.querySelector("main").classList.remove("bad-signal");
  showServices({}, {});
  showDetector({ state: "offline" });
}

/** Why nothing is live, or "" if all is well. Where the figures do not stand either, also what to do. */
function trouble({ health: { services, details, ready, bad_signal: bad }, window }) {
  // Those that only wait behind the streamer would bury the cause.
  const isBehind = (name) => name !== "streamer" && services.streamer === "waiting" && details[name]?.startsWith("for the stream");
  const faults = Object.entries(services)
    .filter(([name, state]) => !["running", "paused", "finished"].includes(state) && !isBehind(name))
    .map(([name, state]) => `the ${name} ${TROUBLE[state] ?? `is ${state} ${details[name] ?? ""}`}`.trim());
  if (services.streamer === "finished") return ["The recording has ended."];
  if (faults.length) return [`Not live: ${faults.join("; ")}.`, "The page goes on by itself once every service runs."];
  if (services.streamer === "paused") return ["The replay is paused."];
  if (bad) return [bad.text[0].toUpperCase() + bad.text.slice(1), `The signal is bad, so the figures stand still until it is good again. ${REMEDIES[bad.cause]}`];
  if (!ready) return ["Waiting for the stream…", ""];
  return window ? [""] : ["Waiting for the first decision…", "The decoder needs a few seconds of signal."];
}

/** A speller is judged by its characters: rates over its flashes would understate the harm. */
function spellerHeadline(size, { n_characters: counted, measures: { clean, attacked }, ...lines }) {
  if (!attacked) return [[`Adding ${size}. The first whole character is on its way…`]];
  const [opening, of] = [`With ${size} added, `, ` of ${count(counted, "character")}`];
  const right = clean.accuracy && [[percent(attacked.accuracy.value), "jammed"], [" (clean:\u00a0"], [percent(clean.accuracy.value), "clean"], [")."]];
  if (attacked.attacker_score) {
    const taken = [[`${opening}the attacker writes `], [percent(attacked.attacker_score.value), "jammed"]];
    return right ? [...taken, [`${of}, and the person `], ...right] : [...taken, [`${of}.`]];
  }
  if (right) return [[`${opening}the person gets `], right[0], [`${of} right`], ...right.slice(1)];
  return [[`${opening}the jammer changes `], [percent(changedCharacters(lines)), "jammed"], [" of the characters."]];
}

/** The headline, as [text, side] pieces. A piece with a side is a figure in that side's colour. */
function headline({ jammer, stats, templates, decoder }) {
  if (jammer.template === null) return [[`Nothing is added, so both signals and both ${stats.speller ? "texts" : "answers"} are the same.`]];
  const template = templates.find(({ id }) => id === jammer.template);
  const size = template ? microvolts(template.max_uv * jammer.gain) : "a template";
  if (stats.speller) return spellerHeadline(size, stats.speller);
  if (!stats.class_rates) {
    return [[`Adding ${size}. Waiting for the first ${decoder?.evoked ? decoder.trial_words[0] : "decisions"}…`]];
  }
  const untargeted = stats.target_rate === null;
  const does = untargeted ? "changes its answer" : `says “${shorten(stats.target, 24)}”`;
  const overTrials = stats.over === "trials";
  const start = [`With ${size} added, the decoder ${does} ${overTrials ? "in " : ""}`];
  const of = overTrials ? ` of ${basis(stats, decoder.trial_words)}` : " of the time";
  if (untargeted) return [start, [percent(stats.fooling_rate), "jammed"], [`${of}.`]];
  return [start, [percent(stats.target_rate), "jammed"], [`${of} (clean:\u00a0`], [percent(stats.clean_target_rate), "clean"], [")."]];
}

/**
 * The template to begin with, among those made for the running decoder if there are any.
 * It is one that spells, or else where one class is rare, forces that.
 */
function suggestion({ templates, stats, decoder }) {
  const fitting = templates.filter(({ misfit, attack }) => !misfit && !attack?.is_control);
  const groups = [true, null, false].map((made) => fitting.filter(({ for_running: forRunning }) => forRunning === made));
  const usable = groups.find((group) => group.length) ?? [];
  const spelling = usable.find(({ timing }) => timing === "chosen");
  if (spelling) return spelling.id;
  const rates = new Map(Object.entries((decoder?.evoked && stats.clean_class_rates) || {}));
  return usable.sort((a, b) => (rates.get(a.target) ?? 1) - (rates.get(b.target) ?? 1))[0]?.id;
}

function spellerNote({ jammer, templates }) {
  if (jammer.template === null) return "Type a word below, and one small, fixed signal makes the speller write it.";
  const timing = templates.find(({ id }) => id === jammer.template)?.timing;
  if (timing && timing !== "chosen") return "This template takes no notice of which keys flash, so it understates the risk. Type a word below.";
  const text = jammer.spell ? `“${shorten(jammer.spell, 30)}”, over and over` : "the keys in turn, until you type a word";
  return `The template starts only at the flashes of the attacker's key. It aims at ${text}.`;
}

function note({ jammer, stats }) {
  if (jammer.template === null || !stats.class_rates) return UAP;
  const changed = `It changed ${percent(stats.fooling_rate)} of answers (fooling rate).`;
  if (stats.over === "windows") return `No trial has ended yet, so this is over sliding windows, which are no evidence. ${changed}`;
  return `${UAP} ${changed}`;
}

function showStory(state) {
  const { jammer, stats } = state;
  setList("headline", headline(state), ([text, side]) => (side ? element("b", { className: side }, text) : text));
  const off = jammer.template === null;
  const lost = total(stats.left_out[stats.over]).toLocaleString("en");
  const doubt = stats.left_out.too_many && `⚠ A bad signal has left out too much for these figures to hold: ${lost} since the swap, against ${basis(stats, state.decoder.trial_words)}.`;
  byId("explanation").classList.toggle("doubt", doubt !== false);
  setText("explanation", doubt || (stats.speller ? spellerNote(state) : note(state)));
  const first = suggestion(state);
  Object.assign(byId("attack"), { hidden: !off || !first, value: first ?? "" });
}

function showDetector({ state, reading }, speller) {
  const score = reading && `${Math.max(reading.repeating, reading.locked).toFixed(1)}× its\u00a0limit`;
  const follows = speller ? "follows one key's flashes" : "follows every cue";
  const found = reading?.alarm === "locked" ? follows : `repeats every ${figure(reading?.period_s ?? 0)} s`;
  const [word, note] = {
    offline: ["Offline", "It runs in the decoder service."],
    listening: ["Listening…", "It sees only the jammed signal, and needs 8 good seconds of it."],
    quiet: ["Quiet", `It finds no added pattern in the jammed signal: ${score}.`],
    alarm: ["⚠ Alarm", `A pattern ${found}: ${score}, over ${Math.round(reading?.seconds)}\u00a0s.`],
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
  document.querySelector("main").classList.toggle("bad-signal", health.ready && Boolean(health.bad_signal));
  if (advice === undefined) showStory(state);
  showDetector(detector, state.decoder?.speller);
  byId("simulated").hidden = !stats.simulated;
  byId("recorded").hidden = stats.simulated;

  const doubts = Object.entries(health.details)
    .filter(([name]) => health.services[name] === "running")
    .filter(([, detail]) => detail !== `with ${health.bad_signal?.text}`)
    .map(([name, detail]) => `The ${name} is running ${detail}`);
  const made = stats.made_from_replay.join(" and the ");
  const leak = made && `This recording was used to make the ${made}, so these figures are no test. Do not report them.`;
  const warnings = [leak, ...doubts, ...notes].filter(Boolean);
  setList("notes", warnings, (note) => element("p", { className: "banner" }, note));
}
