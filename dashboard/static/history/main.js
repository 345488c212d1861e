// The history page: the list of runs, one run in full, and the audit reports.

import { attempt, get, send } from "../calls.js";
import { byId, choice, count, date, element, markChoice, setList, setText, span } from "../dom.js";
import { Plot, keepDrawn } from "../plot.js";
import { conditionRow, spellerRows, swapRow, templateName } from "./tables.js";

let run = null;

const minutes = (seconds) => `${Math.floor(Math.round(seconds) / 60)}:${String(Math.round(seconds) % 60).padStart(2, "0")}`;

function drawTimeline() {
  const plot = new Plot(byId("timeline"), [1.3, 0, 2.3, 0]);
  if (!run?.swaps.length || run.last_sample === null) return plot.notice("No decision was made in this run.");
  const { swaps, alarms } = run;
  const first = Math.min(...swaps.map((swap) => swap.from_sample));
  const length = Math.max(run.last_sample, swaps.at(-1).from_sample, first + 1) - first;
  const x = (sample) => plot.x((sample - first) / length);
  swaps.forEach((swap, i) => {
    const right = swaps[i + 1] ? x(swaps[i + 1].from_sample) : plot.right;
    const [colour, strength] = swap.template ? ["jammed-ink", 0.25 + 0.6 * swap.gain] : ["clean-ink", 0.3];
    plot.box(x(swap.from_sample), plot.top, right, plot.bottom, colour, strength);
  });
  for (const { first_sample: from, last_sample: to } of run.bad_stretches) {
    plot.box(x(from), plot.bottom - 0.6 * plot.rem, Math.max(x(to), x(from) + 2), plot.bottom, "text", 0.85);
  }
  const label = (swap) => `${swap.number}. ${{ decoder: swap.decoder, recording: swap.recording_name }[swap.what] ?? templateName(swap)}`;
  plot.marks(swaps.map((swap) => [x(swap.from_sample), label(swap)]));
  alarms.forEach(({ sample }, i) => {
    const room = (alarms[i + 1] ? x(alarms[i + 1].sample) : plot.right) - x(sample);
    const text = room > 4 * plot.rem ? "▲ alarm" : "▲";
    plot.text(text, x(sample) - 0.4 * plot.rem, plot.bottom + 0.6 * plot.rem, "left", "alarm");
  });
  const y = plot.bottom + 1.7 * plot.rem;
  plot.text("0:00", plot.left, y);
  plot.text(`${minutes(length / swaps[0].sfreq)} of signal`, plot.right, y, "right");
}

/** In place of the run. */
function showNotice(text) {
  setText("empty", text);
  byId("empty").hidden = false;
  byId("run").hidden = true;
}

function showRun() {
  byId("empty").hidden = true;
  byId("run").hidden = false;
  markChoice("runs", run.id);
  setText("run-name", `Run ${run.id}, ${date(run.started)}`);
  byId("simulated").hidden = !run.simulated;
  setText("current", `Still running${run.current ? "" : " on another bench"}. As of ${new Date().toLocaleTimeString()}`);
  byId("current").hidden = !run.live;
  Object.assign(byId("delete"), { disabled: run.live, title: run.live ? "It is still being written." : "" });
  const counts = [count(run.n_swaps, "swap"), count(run.n_decisions, "decision"), count(run.alarms.length, "alarm")];
  setText("summary", [...run.recordings, ...counts].filter(Boolean).join(" · "));
  const causes = [...new Set(run.bad_stretches.map(({ cause }) => cause.replace("_", " ")))];
  setText("bad-signal", `The bars mark a bad signal (${causes.join(", ")}). Its trials and windows are in no figure.`);
  byId("bad-signal").hidden = !causes.length;
  for (const [link, name] of Object.entries({ csv: "decisions.csv", json: "export.json" })) {
    Object.assign(byId(link), { href: `/api/runs/${run.id}/${name}`, download: `neurojam-run-${run.id}-${name}` });
  }
  const spellers = run.conditions.filter(({ speller }) => speller);
  const others = run.conditions.filter(({ speller }) => !speller);
  byId("spellers").replaceChildren(...spellers.flatMap(spellerRows));
  setList("conditions", others, conditionRow);
  byId("on-characters").hidden = !spellers.length;
  byId("on-trials").hidden = spellers.length > 0 && !others.length;
  byId("of-spellers").hidden = !spellers.length;
  byId("of-windows").hidden = !run.swaps.some(({ stats }) => stats.over === "windows" && stats.windows);
  setList("swaps", run.swaps, swapRow);
  drawTimeline();
}

const report = ({ id, name, written }) =>
  element("li", {}, element("a", { href: `/api/reports/${id}` }, name), span("muted", date(written)));

function runButton({ id, started, recordings, n_swaps: swaps, simulated }) {
  const about = `${simulated ? "Simulated" : recordings.join(", ") || "No stream"} · ${count(swaps, "swap")}`;
  return choice(id, `Run ${id}, ${date(started)}`, about, () => (location.hash = id));
}

/** The run that the address names, or else the newest. Only the latest question's answer is shown. */
async function load() {
  const asked = location.hash;
  const reports = await get("/api/reports");
  setList("reports", reports, report);
  byId("no-reports").hidden = reports.length > 0;
  const runs = await get("/api/runs");
  setList("runs", runs.map(({ updated, n_decisions, ...rest }) => rest), runButton);
  const found = await get(`/api/runs/${(runs.find(({ id }) => asked === `#${id}`) ?? runs[0]).id}`);
  if (asked !== location.hash) return;
  run = found;
  showRun();
}

async function refresh() {
  if (await attempt(byId("refresh"), load)) return;
  showNotice("The history could not be read. Press Refresh to try again.");
}

byId("delete").onclick = async ({ target }) => {
  if (!confirm(`Delete run ${run.id} and its ${count(run.n_decisions, "decision")} for good?`)) return;
  if (!(await attempt(target, () => send("DELETE", `/api/runs/${run.id}`)))) return;
  byId("runs").querySelector('[aria-pressed="true"]').hidden = true;
  showNotice(`Run ${run.id} is deleted. Choose another.`);
};
byId("refresh").onclick = refresh;
addEventListener("hashchange", refresh);
keepDrawn(byId("timeline"), drawTimeline);
refresh();
