// What every dialog of a job does: it opens, starts the job, follows it and has an address.

import { follow, isActive, readJob } from "../api.js";
import { attempt, send, showRefusal } from "../calls.js";
import { byId, percent, setText } from "../dom.js";

const openers = new Map(); // by the kind of their jobs
let askedLast = null; // of the dialogs that were asked to open

export class JobView {
  job = null; // the one on show
  sending = false; // whether a job is being asked for
  #opening = false;
  #following = new AbortController();

  /**
   * `name` begins the ids of its parts, and `kind` is that of its jobs. The rest:
   * - `doing`: the words on its button while a job runs
   * - `open(job)` opens the dialog, on the `job` that the address names or on none
   * - `show()` is called whenever the job changes
   */
  constructor(name, kind, { doing, open, show }) {
    Object.assign(this, { name, doing, show });
    this.dialog = this.part("start").closest("dialog");
    this.label = this.part("open").textContent;
    openers.set(kind, open);

    this.part("open").onclick = () => open(null);
    this.part("cancel").onclick = ({ target }) => attempt(target, () => send("DELETE", `/api/jobs/${this.job.id}`));
    this.dialog.onclose = () => {
      if (this.isAddressed) history.replaceState(null, "", "/");
    };
  }

  part(name) {
    return byId(`${this.name}-${name}`);
  }

  get active() {
    return isActive(this.job);
  }

  get isAddressed() {
    return location.hash === `#${this.job?.id}`;
  }

  /** Open the dialog after `prepare`, which can take seconds, unless the user has turned to another. Gives whether it did. */
  async open(prepare) {
    const others = () => [...document.querySelectorAll("dialog[open]")].filter((each) => each !== this.dialog);
    for (const other of others()) other.close();
    askedLast = this;
    this.#opening = true;
    this.showControls();
    const prepared = await attempt(this.part("open"), prepare);
    this.#opening = false;
    this.showControls();
    if (!prepared || askedLast !== this || others().length) return false;
    if (!this.dialog.open) this.dialog.showModal();
    return true;
  }

  /** Ask for a job and follow it. `onStarted` gets its id. */
  async start(path, request, onStarted) {
    const before = this.job;
    this.sending = true;
    this.follow(null);
    const started = await attempt(this.part("start"), async () => {
      const { job: id } = await (await send("POST", path, request)).json();
      onStarted?.(id);
      if (this.dialog.open) history.replaceState(null, "", `#${id}`);
      this.follow(await readJob(id));
    });
    this.sending = false;
    if (started) this.show();
    else this.follow(before);
  }

  /** Show `job` from now on, or none. */
  follow(job) {
    this.#following.abort();
    this.#following = new AbortController();
    const { signal } = this.#following;
    const watch = (latest) => {
      this.job = latest;
      this.show();
    };
    watch(job);
    if (!this.active) return;
    follow(job.id, watch, signal).catch((error) => {
      if (!signal.aborted && error.status) watch(null); // It was removed. A failure shows as its note.
    });
  }

  /** How a job stands that has no result. */
  get note() {
    const { state, note, error } = this.job ?? {};
    const notes = {
      queued: `Queued: ${note || "waiting for other jobs"}…`,
      running: `Working: ${note}…`,
      cancelled: "Cancelled.",
      failed: `It failed. ${error}`,
    };
    return notes[state] ?? "";
  }

  showControls() {
    let label = this.label;
    if (this.#opening) label = "Opening…";
    else if (this.active) label = `${this.doing} ${percent(this.job.progress)}`;
    setText(`${this.name}-open`, label);
    this.part("progress").value = this.job?.progress ?? 0;
    this.part("cancel").hidden = !this.active;
  }
}

/** Open the job that the address names, if it is for one of these dialogs. */
export async function openAddressed() {
  const id = location.hash.slice(1);
  if (!id) return;
  try {
    const job = await readJob(id);
    await openers.get(job.kind)?.(job);
  } catch ({ message }) {
    showRefusal(message);
  }
}
