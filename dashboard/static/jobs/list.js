// The header's control for jobs, and their list. Every page has them.

import { read } from "../api.js";
import { attempt, showCall } from "../calls.js";
import { byId, count, percent, setText } from "../dom.js";
import { JobRow } from "./row.js";

const POLL_MS = 1000;
const PAGE = 100; // jobs in one answer

const dialog = byId("jobs-dialog");
let rows = new Map(); // by their jobs' ids
let pages = 1;
let listed = null; // the revision that the rows are of

function showControl(jobs) {
  const running = jobs.find(({ state }) => state === "running");
  const progress = running?.progress ?? 0;
  setText("jobs-label", jobs.length ? `${count(jobs.length, "job")} · ${percent(progress)}` : "Jobs");
  Object.assign(byId("jobs-progress"), { hidden: !jobs.length, value: progress });
  byId("jobs-open").classList.toggle("busy", jobs.length > 0);
  byId("jobs-open").title = jobs.map(({ title, state }) => `${title}: ${state}`).join("\n");
}

/** Rows are kept and changed in place, so that no click or focus is lost to a refresh. */
function showRows(jobs) {
  const focused = document.activeElement;
  const before = [...rows.keys()].join();
  rows = new Map(jobs.map((job) => [job.id, rows.get(job.id) ?? new JobRow(job, refresh)]));
  if ([...rows.keys()].join() !== before) {
    byId("jobs-list").replaceChildren(...[...rows.values()].map(({ node }) => node));
    (focused.isConnected ? focused : dialog.querySelector("button")).focus({ preventScroll: true });
  }
  for (const job of jobs) rows.get(job.id).show(job);
  byId("jobs-none").hidden = jobs.length > 0;
  byId("jobs-older").hidden = jobs.length < pages * PAGE;
}

/** Results are fetched only while the list is open, and only when it has changed. */
async function ask() {
  const { jobs, revision } = await read("/api/queue");
  showControl(jobs);
  if (!dialog.open) return;
  if (revision === listed) return jobs.forEach((job) => rows.get(job.id)?.show(job));
  const latest = [];
  for (let page = 0; page < pages; page++) latest.push(...(await read(`/api/jobs?offset=${page * PAGE}`)));
  const activeButOlder = jobs.filter((job) => !latest.some(({ id }) => id === job.id));
  showRows([...activeButOlder, ...latest]);
  listed = revision;
}

let asking = Promise.resolve();

/** One question at a time, so that no answer is shown after a later one. */
function refresh() {
  asking = asking.then(ask, ask);
  return asking;
}

async function poll() {
  try {
    if (!document.hidden) await refresh();
  } catch {
    showControl([]); // The dashboard is away, so nothing is known to run.
    listed = null;
  }
  setTimeout(poll, POLL_MS);
}

function list(control, nPages) {
  pages = nPages;
  listed = null;
  showCall([], pages === 1 ? "/api/jobs" : `/api/jobs?offset=${(pages - 1) * PAGE}`);
  attempt(control, refresh);
}

byId("jobs-open").onclick = () => {
  dialog.showModal();
  list(byId("jobs-list"), 1);
};
byId("jobs-older").onclick = ({ target }) => list(target, pages + 1);
poll();
