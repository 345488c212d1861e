// A dialog that starts a job and follows it. It finds the job again after a reload.

import { call, follow, jobsOf } from "../api.js";
import { attempt, send, showRefusal, showSend } from "../calls.js";
import { byId, percent, setText } from "../dom.js";
import { recall, remember } from "./memory.js";

const dialogs = new Map(); // by the kind of their jobs

const isActive = (job) => ["queued", "running"].includes(job?.state);

export class JobDialog {
  #job = null; // the one on show
  #following = new AbortController();
  #ability = null;
  #filled = false;
  #sending = false;
  #sameAsJob = false; // whether the fields hold the request of the job on show

  /**
   * `kind` is that of its jobs, and begins the ids of its parts. The rest:
   * - `doing`: a word for its button while a job runs
   * - `prepare(ability)` loads its menus
   * - `wanted()` gives the request that the fields hold, and `fill(request)` is the reverse
   * - `describe(job)` draws a job, and may give a note on its progress
   * - `report(result)` gives a `text`, and whether the result is `usable`
   * - `use(button, result)` puts it to work, and gives whether that was done
   */
  constructor(kind, path, parts) {
    Object.assign(this, { kind, path }, parts);
    dialogs.set(kind, this);
    this.form = byId(kind);
    this.dialog = this.form.closest("dialog");
    this.label = this.#part("open").textContent;

    this.form.onchange = this.form.oninput = () => this.#onEdit();
    this.form.onsubmit = (event) => {
      event.preventDefault();
      this.#start();
    };
    this.#part("open").onclick = () => this.open();
    this.#part("cancel").onclick = ({ target }) => attempt(target, () => send("DELETE", `/api/jobs/${this.#job.id}`));
    this.#part("use").onclick = async ({ target }) => (await this.use(target, this.#job.result)) && this.dialog.close();
    this.dialog.onclose = () => {
      if (location.hash === `#${this.#job?.id}`) history.replaceState(null, "", "/");
    };
  }

  #part(name) {
    return byId(`${this.kind}-${name}`);
  }

  /** Follow this page's own job if it still runs, or else any that does, or else show the latest. */
  async pickUp() {
    this.#ability = (await (await call("/api/abilities")).json())[this.kind];
    const before = this.#job;
    const jobs = await jobsOf(this.kind);
    if (this.#job !== before || this.#sending || this.dialog.open) return;
    const active = jobs.filter(isActive);
    const job = active.find(({ id }) => id === recall(this.kind)?.job) ?? active.at(-1) ?? jobs[0];
    this.#follow(job ?? null);
  }

  /** Open it, on `job` if one is given. The fields then hold its request. */
  async open(job) {
    const done = await attempt(this.#part("open"), async () => {
      await this.pickUp();
      await this.prepare(this.#ability);
    });
    if (!done) return;
    const left = recall(this.kind);
    if (!this.#filled && left) this.fill(left.request);
    this.#filled = true;
    if (job) {
      this.#follow(job);
      if (job.id !== left?.job) this.fill(job.request);
    }
    const isLefts = this.#job && this.#job.id === left?.job;
    this.#sameAsJob = isLefts ? !left.edited : Boolean(job);
    for (const other of document.querySelectorAll("dialog[open]")) if (other !== this.dialog) other.close();
    if (!this.dialog.open) this.dialog.showModal();
    this.#showRequest();
    this.show();
  }

  #showRequest() {
    const request = this.wanted();
    if (this.form.checkValidity()) showSend("POST", this.path, request);
  }

  #onEdit() {
    const request = this.wanted();
    const left = recall(this.kind);
    if (JSON.stringify(request) !== JSON.stringify(left?.request)) {
      this.#sameAsJob = false;
      remember(this.kind, { job: left?.job, request, edited: true });
    }
    this.#showRequest();
    this.show();
  }

  async #start() {
    const request = this.wanted();
    const before = this.#job;
    this.#sending = true;
    this.#follow(null);
    const started = await attempt(this.#part("start"), async () => {
      const { job: id } = await (await send("POST", this.path, request)).json();
      remember(this.kind, { job: id, request, edited: false });
      this.#sameAsJob = true;
      if (this.dialog.open) history.replaceState(null, "", `#${id}`);
      this.#follow(await (await call(`/api/jobs/${id}`)).json());
    });
    this.#sending = false;
    if (!started && isActive(before)) this.#follow(before);
    this.show();
  }

  #follow(job) {
    this.#following.abort();
    this.#following = new AbortController();
    const { signal } = this.#following;
    const watch = (latest) => {
      this.#job = latest;
      this.show();
    };
    watch(job);
    if (!isActive(job)) return;
    follow(job.id, watch, signal).catch((error) => {
      if (!signal.aborted && error.status) watch(null); // It was removed. A failure shows as its note.
    });
  }

  /** Call it too when the bench changes, since a result's report depends on that. */
  show() {
    const job = this.#job;
    const active = isActive(job);
    const reason = this.#ability?.reason ?? "";
    const working = this.describe?.(job) ?? `Working: ${job?.note}…`;
    const { text, usable } = job?.result ? this.report(job.result) : {};
    const notes = { queued: `Queued: ${job?.note || "waiting for other jobs"}…`, running: working, cancelled: "Cancelled.", failed: `It failed. ${job?.error}`, done: text };

    setText(`${this.kind}-open`, active ? `${this.doing} ${percent(job.progress)}` : this.label);
    setText(`${this.kind}-job`, job?.title ?? "");
    setText(`${this.kind}-note`, [notes[job?.state], reason].filter(Boolean).join(" "));
    this.#part("open").title = reason;
    this.#part("progress").value = job?.progress ?? 0;
    this.#part("start").disabled = Boolean(reason) || this.#sending || (active && this.#sameAsJob);
    this.#part("cancel").hidden = !active;
    this.#part("use").hidden = !usable;
  }
}

/** Open the job that the address names, if it is for one of these dialogs. */
export async function openAddressed() {
  const id = location.hash.slice(1);
  if (!id) return;
  try {
    const job = await (await call(`/api/jobs/${encodeURIComponent(id)}`)).json();
    await dialogs.get(job.kind)?.open(job);
  } catch ({ message }) {
    showRefusal(message);
  }
}
