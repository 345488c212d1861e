// One job in the list: what it is, how it stands, and its controls.

import { isActive } from "../api.js";
import { attempt, send } from "../calls.js";
import { count, date, element, microvolts, percent, span } from "../dom.js";

const STATES = { queued: "Waiting", running: "Running", done: "Done", failed: "Failed", cancelled: "Cancelled" };

function verdict({ success, before, after }) {
  const [was, is] = [before, after].map(({ top }) => top[0].name);
  const change = was === is ? `the model still says “${is}”` : `“${was}” became “${is}”`;
  return `The attack ${success ? "succeeded" : "failed"}: ${change}.`;
}

// Each kind's page, and its result in a line.
const KINDS = {
  craft: ["/", ({ template, max_uv: maxUv }) => `It adds at most ${microvolts(maxUv)}, and has the id ${template}.`],
  train: ["/", ({ decoder, validation }) => `Made the decoder ${decoder}. Its balanced accuracy in validation is ${percent(validation?.bca)}.`],
  "breaking-point": ["/", ({ decoders }) => decoders.map(({ verdict }) => verdict).join(" ")],
  patch: ["/patch", verdict],
  "one-pixel": ["/one-pixel", (result) => `${verdict(result)} It changed ${count(result.changes.length, "pixel")}.`],
};

function outcome({ kind, result, error, note }) {
  if (result) return `${KINDS[kind]?.[1](result) ?? ""}${result.simulated ? " The EEG is simulated." : ""}`;
  return error ?? note.charAt(0).toUpperCase() + note.slice(1);
}

/** The browser fires nothing for the address that it is at, but the page may have moved on. */
function open({ target }) {
  target.closest("dialog").close();
  if (target.href === location.href) dispatchEvent(new HashChangeEvent("hashchange"));
}

export class JobRow {
  #state = span("badge");
  #outcome = element("p", { className: "outcome" });
  #progress;
  #open;
  #cancel;
  #remove;

  /** `refresh` is called when a control has changed the job. */
  constructor({ id, kind, title, created }, refresh) {
    const address = `/api/jobs/${encodeURIComponent(id)}`;
    const erase = (control, path) => attempt(control, () => send("DELETE", path).then(refresh));
    const named = (tag, text, properties) => element(tag, { ariaLabel: `${text}: ${title}`, ...properties }, text);

    this.#progress = element("progress", { ariaLabel: `Progress: ${title}` });
    this.#open = named("a", "Open", { className: "button", href: `${KINDS[kind]?.[0] ?? "/"}#${id}`, onclick: open });
    this.#cancel = named("button", "Cancel", { onclick: ({ target }) => erase(target, address) });
    this.#remove = named("button", "Remove");
    this.#remove.onclick = ({ target }) => {
      if (confirm(`Remove “${title}” and its files for good?`)) erase(target, `${address}/record`);
    };
    const time = element("time", { className: "muted", dateTime: created }, date(created));
    const heading = element("p", {}, element("strong", {}, title), " ", this.#state, " ", time);
    const about = element("div", { className: "about" }, heading, this.#progress, this.#outcome);
    this.node = element("li", {}, about, element("p", { className: "row" }, this.#open, this.#cancel, this.#remove));
    this.node.dataset.job = id;
  }

  show(job) {
    const running = job.state === "running";
    const active = isActive(job);
    this.node.dataset.state = job.state;
    this.#state.textContent = running ? `${STATES.running} ${percent(job.progress)}` : STATES[job.state];
    this.#outcome.textContent = outcome(job);
    Object.assign(this.#progress, { hidden: !running, value: job.progress });
    if (!active && document.activeElement === this.#cancel) this.#open.focus();
    this.#cancel.hidden = !active;
    this.#remove.hidden = active;
  }
}
