// What both attack pages do: take a picture and a model, follow a job, and come back as they were left.

import { follow, isActive } from "../api.js";
import { get, send, upload } from "../calls.js";
import { byId, option, setList, setText } from "../dom.js";
import { recall, recallFile, remember, rememberFile } from "../memory.js";
import { keepOptions, select, setOptions } from "./options.js";
import { markSample, offerSamples } from "./samples.js";
import { clearSide, preview, showError, showSide, storedSide } from "./sides.js";

const BUNDLED = ["digits", "photos"];

function routeNote(model) {
  if (model === "digits") return "This looks like a digit, so it goes to the digits model.";
  const note = `This looks like a photo, so it goes to the model ${model}.`;
  return model === "photos" ? `${note} That small one knows only two classes.` : note;
}

export class AttackPage {
  picture = null; // {fields, label, about}. The one field is `image`, `sample` or `image_of`.
  seen = null; // what the model says of that picture
  job = null; // the id of the job on show
  untouched = false; // whether the picture and the model are still the job's
  #modelByHand = false;
  #busy = false;
  #samples = Promise.resolve([]);
  #looking = new AbortController();
  #following = new AbortController();

  /**
   * `hooks` has the job's `kind`, whether its samples are the `easy` ones, the `firstSample`, whether it
   * `keepsJob` over a change of picture or model, and onResult(result, after), onSeen() and onClear().
   */
  constructor(hooks) {
    this.hooks = hooks;
  }

  async open() {
    try {
      const models = await get("/api/images/models");
      const named = ({ id, pretrained }) => option([id, pretrained ? `${id} (pretrained)` : id]);
      byId("model").append(...models.map(named));
      await keepOptions();
      const left = await this.#recall();
      this.#listen();
      byId("form").inert = false;
      this.#samples = this.#offerSamples();
      const asked = location.hash.slice(1);
      if (asked && asked !== left?.job) await this.openJob(asked);
      else if (left?.picture) await this.#restore(left);
      else if (left?.job) await this.openJob(left.job);
      else await this.takeFirstSample();
    } catch (error) {
      showError("error", error);
    }
  }

  #listen() {
    byId("file").onchange = ({ target }) => {
      this.#takeFile(target.files[0]);
      target.value = ""; // Or choosing that file again would be no change.
    };
    document.ondragover = (event) => event.preventDefault();
    document.ondrop = (event) => {
      if (event.target.type === "file" && event.target.id !== "file") return;
      event.preventDefault();
      this.#takeFile(event.dataTransfer.files[0]);
    };
    byId("model").onchange = ({ target }) => {
      this.#modelByHand = true;
      if (this.picture) this.#take({ ...this.picture, routed: false }, target.value);
    };
    byId("ask-again").onclick = () => this.#look();
    byId("cancel").onclick = () => send("DELETE", `/api/jobs/${this.job}`).catch((e) => showError("error", e));
    byId("form").onsubmit = (event) => {
      event.preventDefault();
      this.start([...new FormData(byId("form"))]);
    };
    addEventListener("hashchange", () => {
      const asked = location.hash.slice(1);
      if (asked && !(asked === this.job && this.untouched)) this.openJob(asked);
    });
  }

  // The page as it was left

  #remember() {
    const { picture, job, untouched } = this;
    remember("page", { picture, job, untouched, model: byId("model").value, byHand: this.#modelByHand });
    history.replaceState(null, "", job ? `#${job}` : location.pathname);
  }

  async #recall() {
    const left = recall("page");
    if (left?.picture?.fields.image) {
      const image = await recallFile("image");
      left.picture = image?.name === left.picture.label ? { ...left.picture, fields: { image } } : null;
    }
    return left;
  }

  async #restore({ picture, model, byHand, job, untouched }) {
    this.#modelByHand = byHand;
    this.#setPicture(picture, model);
    this.#look();
    if (job && (untouched || this.hooks.keepsJob)) await this.#follow(job, { untouched, remembered: true });
  }

  // The picture and the model

  async #offerSamples() {
    try {
      const samples = await offerSamples(this.hooks.easy, (sample) => this.#takeSample(sample));
      markSample(this.picture?.fields.sample);
      return samples;
    } catch (error) {
      showError("error", error);
      return [];
    }
  }

  /** Unless the user has picked a picture while the samples were on their way. */
  async takeFirstSample() {
    const present = this.picture;
    const first = (await this.#samples).find(({ name }) => name === this.hooks.firstSample);
    if (first && this.picture === present) await this.#takeSample(first);
  }

  /** Whether the model was chosen by hand, or is that of the patch on show. */
  get #modelIsWanted() {
    return this.#modelByHand || (this.hooks.keepsJob && this.job !== null);
  }

  #takeSample({ name, about, model }) {
    const present = byId("model").value;
    const keep = present && !BUNDLED.includes(present) && this.#modelIsWanted && !this.hooks.easy;
    return this.#take({ fields: { sample: name }, label: name, about }, keep ? present : model);
  }

  /** The dashboard chooses its model, so that no photo goes to the digits unasked. */
  #takeFile(image) {
    if (!image) return;
    rememberFile("image", image);
    const present = byId("model").value;
    const model = present !== "digits" && this.#modelIsWanted ? present : "";
    this.#take({ fields: { image }, label: image.name, routed: !model }, model);
  }

  async #take(picture, model) {
    if (!this.hooks.keepsJob) this.#leaveJob();
    if (model !== byId("model").value) this.#modelByHand = false;
    this.untouched = false;
    showError("error", null);
    this.#setPicture(picture, model);
    await this.#look();
  }

  #setPicture(picture, model) {
    this.#looking.abort();
    this.picture = picture;
    this.seen = null;
    select(byId("model"), model);
    if (!picture?.fields.image) rememberFile("image", null);
    byId("asking").hidden = true;
    clearSide("before");
    this.#clearResult();
    this.#showState();
  }

  /** Ask the model about the picture. A later question ends an earlier one. */
  async #look() {
    this.#looking.abort();
    this.#looking = new AbortController();
    const { signal } = this.#looking;
    showError("before-error", null);
    byId("asking").hidden = Boolean(this.seen);
    try {
      const answer = await preview({ ...this.picture.fields, model: byId("model").value }, signal);
      signal.throwIfAborted();
      byId("model").value = answer.model;
      setList("classes", answer.classes, (name) => option([name, ""]));
      this.#see(answer);
      this.hooks.onSeen();
    } catch (error) {
      if (signal.aborted) return;
      byId("asking").hidden = true;
      if (error.status === 404) await this.takeFirstSample(); // Its job has been removed.
      else showError("before-error", error);
    }
  }

  #see(answer) {
    this.seen = answer;
    byId("asking").hidden = true;
    showSide("before", answer);
    this.#showState();
  }

  #showState() {
    const { picture } = this;
    const model = byId("model").value;
    setText("picked", picture?.label ?? "");
    setText("about", (picture?.routed && model ? routeNote(model) : picture?.about) ?? "");
    markSample(picture?.fields.sample);
    byId("start").disabled = this.#busy || !this.seen;
    byId("progress").hidden = byId("cancel").hidden = !(this.#busy && this.job);
    this.#remember();
  }

  // The job

  #clearResult() {
    clearSide("after");
    this.hooks.onClear();
  }

  #leaveJob() {
    this.#following.abort();
    this.job = null;
    this.#busy = false;
    setText("note", "");
    showError("error", null);
    this.#clearResult();
  }

  /** Start a job on the picture with these [name, value] pairs. A refusal leaves the page as it is. */
  async start(fields) {
    const { picture, job } = this;
    if (!picture || !this.seen) return showError("error", new Error("Wait until the model has seen a picture."));
    byId("start").disabled = true;
    try {
      const all = [...fields, ["model", byId("model").value], ...Object.entries(picture.fields)];
      const started = await upload(`/api/images/${this.hooks.kind}`, all);
      const untouched = this.picture === picture;
      if (untouched || (this.hooks.keepsJob && this.job === job)) await this.#follow(started.job, { untouched });
    } catch (error) {
      showError("error", error);
      this.#showState();
    }
  }

  /** Show a job with its options and, unless the present ones are to be kept, its picture and model. */
  async openJob(id, { keepPicture = false } = {}) {
    const onFound = ({ request, result }) => {
      // Jobs of release 0.1.0 have no request, and a stored patch's has no target.
      const implied = !request.model || request.patch ? { target: result?.target } : {};
      setOptions({ ...implied, ...request });
      if (keepPicture) return;
      this.untouched = true;
      this.#adoptPicture(id, request, result);
    };
    await this.#follow(id, { untouched: false, onFound });
  }

  /** An uploaded picture is kept only in a finished job. Until then there is none. */
  #adoptPicture(id, request, result) {
    const earlier = result ? id : request.image_of;
    let picture = null;
    if (request.sample) {
      picture = { fields: { sample: request.sample }, label: request.sample };
    } else if (earlier) {
      const about = "As the job's model saw it.";
      picture = { fields: { image_of: earlier }, label: request.image ?? "The job's picture", about };
    }
    this.#setPicture(picture, result?.model ?? request.model ?? "");
    if (!picture) return setText("about", "The job's picture is kept only once the job is done.");
    this.#look();
    this.#samples.then((samples) => {
      picture.about ??= samples.find(({ name }) => name === request.sample)?.about;
      this.#showState();
    });
  }

  async #follow(id, { untouched, onFound = () => {}, remembered = false }) {
    this.#leaveJob();
    this.#following = new AbortController();
    const { signal } = this.#following;
    Object.assign(this, { job: id, untouched });
    this.#showState();
    let found = null;
    const watch = (job) => {
      if (job.kind !== this.hooks.kind) throw Object.assign(new Error("That job is another page's."), { status: 404 });
      this.#busy = isActive(job);
      if (!found) {
        this.#showState();
        onFound(job);
      }
      found = job;
      byId("progress").value = job.progress;
      setText("note", job.note);
    };
    try {
      const result = await follow(id, watch, signal);
      if (result && !this.picture) this.#adoptPicture(id, found.request, result);
      if (result) await this.#showResult(result, signal);
      else setText("note", "Cancelled.");
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === 404) {
        this.#leaveJob();
        if (!this.picture) await this.takeFirstSample();
      }
      if (error.status !== 404 || !remembered) showError("error", error);
    }
    if (this.job !== id && this.job !== null) return;
    this.#busy = false;
    this.#showState();
  }

  async #showResult(result, signal) {
    const [before, after] = await Promise.all(["before", "after"].map((side) => storedSide(result, side)));
    signal.throwIfAborted();
    if (this.untouched) this.#see(before);
    this.hooks.onResult(result, after, this.job);
  }
}
