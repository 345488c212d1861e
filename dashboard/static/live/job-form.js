// A dialog whose fields are a job's request. It finds both again after a reload.

import { isActive, jobsOf, read } from "../api.js";
import { showSend } from "../calls.js";
import { byId, setText } from "../dom.js";
import { recall, remember } from "../memory.js";
import { JobView } from "./job-view.js";

const LISTED_MS = 2000; // A result can come before the state that lists what it made.

export class JobForm {
  #view;
  #ability = null;
  #filled = false;
  #activeAt = -Infinity; // when a job was last seen to run
  #sameAsJob = false; // whether the fields hold the request of the job on show

  /**
   * `kind` is that of its jobs, and begins the ids of its parts. The rest:
   * - `doing`: a word for its button while a job runs
   * - `prepare(ability)` loads its menus
   * - `wanted()` gives the request that the fields hold, and `fill(request)` is the reverse
   * - `describe(job)` draws a job, and may give a note on its progress
   * - `report(result)` gives a `text`, and whether the result is `usable` or `isUnlisted`
   * - `use(button, result)` puts it to work, and gives whether that was done
   */
  constructor(kind, path, { doing, ...parts }) {
    Object.assign(this, { kind, path }, parts);
    this.#view = new JobView(kind, kind, { doing, open: (job) => this.#open(job), show: () => this.show() });
    this.form = byId(kind);
    this.form.onchange = this.form.oninput = () => this.#onEdit();
    this.form.onsubmit = (event) => {
      event.preventDefault();
      this.#start();
    };
    this.#view.part("use").onclick = async ({ target }) => {
      if (await this.use(target, this.#view.job.result)) this.#view.dialog.close();
    };
  }

  /** Follow this page's own job if it still runs, or else any that does, or else show the latest. */
  async pickUp() {
    const view = this.#view;
    this.#ability = (await read("/api/abilities"))[this.kind];
    const before = view.job;
    const jobs = await jobsOf(this.kind);
    if (view.job !== before || view.sending || view.dialog.open) return;
    const active = jobs.filter(isActive);
    const job = active.find(({ id }) => id === recall(this.kind)?.job) ?? active.at(-1) ?? jobs[0];
    view.follow(job ?? null);
  }

  /** With a `job`, the fields then hold its request. */
  async #open(job) {
    const view = this.#view;
    const opened = await view.open(async () => {
      await this.pickUp();
      await this.prepare(this.#ability);
    });
    if (!opened) return;
    const left = recall(this.kind);
    if (!this.#filled && left) this.fill(left.request);
    this.#filled = true;
    if (job) {
      view.follow(job);
      if (job.id !== left?.job) this.fill(job.request);
    }
    const isOwn = view.job && view.job.id === left?.job;
    this.#sameAsJob = isOwn ? !left.edited : Boolean(job);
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

  #start() {
    const request = this.wanted();
    this.#view.start(this.path, request, (id) => {
      remember(this.kind, { job: id, request, edited: false });
      this.#sameAsJob = true;
    });
  }

  /** Call it too when the bench changes, since a result's report depends on that. */
  show() {
    const view = this.#view;
    const { job } = view;
    const reason = this.#ability?.reason ?? "";
    const progress = this.describe?.(job);
    const { text, usable, isUnlisted } = job?.result ? this.report(job.result) : { text: view.note };
    if (view.active || view.sending) this.#activeAt = performance.now();
    let note = text;
    if (job?.state === "running" && progress) note = progress;
    if (isUnlisted && performance.now() < this.#activeAt + LISTED_MS) note = "Finishing…";

    view.showControls();
    setText(`${this.kind}-job`, job?.title ?? "");
    setText(`${this.kind}-note`, [note, reason].filter(Boolean).join(" "));
    view.part("open").title = reason;
    view.part("start").disabled = Boolean(reason) || view.sending || (view.active && this.#sameAsJob);
    view.part("use").hidden = !usable;
  }
}
