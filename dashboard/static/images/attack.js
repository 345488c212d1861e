// What both attack pages do: take an image and a model, run a job, and show pictures and classes.

import { call, follow, form, post } from "../api.js";
import { get, send, upload } from "../calls.js";
import { byId, element, setList, setText } from "../dom.js";

const SAMPLES = [..."0123456789"].map((digit) => `digit-${digit}`).concat("china", "flower");
const CREDITS = { china: "danielbuechele", flower: "vultilion" };

export const fetchBlob = async (path) => (await call(path)).blob();

export function showError(error) {
  setText("error", error?.message ?? "");
  byId("error").hidden = !error;
}

/** What a model says of an image, and the PNG that it said it of. */
export async function preview(fields) {
  const answer = await post("/api/images/preview", form(Object.entries(fields)));
  const bytes = Uint8Array.from(atob(answer.png), (letter) => letter.charCodeAt(0));
  return { ...answer, png: new Blob([bytes], { type: "image/png" }) };
}

/** Where the model's view starts on the canvas, as [x, y]. */
export const corner = ({ canvas, view }) => [1, 0].map((axis) => (canvas[axis] - view[axis]) >> 1);

const rank = ({ name, probability }) =>
  element(
    "li",
    {},
    element("span", { title: name }, name),
    element("progress", { value: probability }),
    element("span", {}, `${(100 * probability).toFixed(1)}%`),
  );

/** Draw the part of a PNG that the model sees, with its top five classes. */
export async function showSide(side, png, top, sizes) {
  const bitmap = await createImageBitmap(png);
  const [left, above] = corner(sizes);
  const canvas = Object.assign(byId(side), { height: sizes.view[0], width: sizes.view[1] });
  canvas.getContext("2d").drawImage(bitmap, -left, -above);
  setList(`${side}-top`, top, rank);
  setText("size", `as the model sees it, ${canvas.width} × ${canvas.height}`);
}

export function showVerdict(success) {
  setText("verdict", success ? "The attack succeeded" : "The attack failed");
  byId("verdict").hidden = success === null;
}

export class AttackPage {
  image = null; // the user's file
  seen = null; // the preview of that image under the chosen model
  #looks = 0;
  #job = null;

  /** `hooks` has fields(), onResult(result, id), onClear() and onImage(). */
  constructor(endpoint, hooks) {
    Object.assign(this, { endpoint, hooks });
  }

  async open() {
    this.#listen();
    try {
      const models = await get("/api/images/models");
      const options = models.map(({ id, pretrained }) =>
        element("option", { value: id }, pretrained ? `${id} (pretrained)` : id),
      );
      byId("model").append(...options);
      if (location.hash) await this.#run(async () => location.hash.slice(1), true);
      else if (!this.image) await this.#sample("digit-3");
    } catch (error) {
      showError(error);
    }
  }

  #listen() {
    for (const name of SAMPLES) {
      const picture = element("img", { src: `/api/images/samples/${name}`, alt: name });
      const onclick = () => this.#sample(name, true).catch(showError);
      byId("samples").append(element("button", { type: "button", onclick }, picture));
    }
    byId("file").onchange = ({ target }) => this.#take(target.files[0]);
    document.ondragover = (event) => event.preventDefault();
    document.ondrop = (event) => {
      if (event.target.type === "file" && event.target.id !== "file") return;
      event.preventDefault();
      this.#take(event.dataTransfer.files[0]);
    };
    byId("model").onchange = () => this.#look();
    byId("cancel").onclick = () => send("DELETE", `/api/jobs/${this.#job}`).catch(showError);
    byId("form").onsubmit = (event) => {
      event.preventDefault();
      const fields = [...this.hooks.fields(), ["image", this.image]];
      this.#run(async () => (await upload(this.endpoint, fields)).job, false);
    };
  }

  async #sample(name, chosen) {
    const blob = await fetchBlob(`/api/images/samples/${name}`);
    if (this.image && !chosen) return;
    // Each bundled model is for its own kind of sample.
    if (["digits", "photos"].includes(byId("model").value)) {
      byId("model").value = CREDITS[name] ? "photos" : "digits";
    }
    const credit = CREDITS[name] ? `, by ${CREDITS[name]} (CC BY 2.0)` : "";
    await this.#take(new File([blob], name), `Drop an image here, or use ${name}${credit}`);
  }

  async #take(file, label = file?.name) {
    if (!file || this.#job) return;
    this.image = file;
    setText("picked", label);
    await this.#look();
  }

  /** Ask the model about the image. Only the latest question's answer is shown. */
  async #look() {
    const look = ++this.#looks;
    this.seen = null;
    this.#clear();
    byId("start").disabled = true;
    setText("note", "Asking the model. Its first use takes a moment, and may download it.");
    const answer = await preview({ image: this.image, model: byId("model").value }).catch((e) => e);
    if (look !== this.#looks) return;
    setText("note", "");
    if (answer instanceof Error) {
      this.#blank("before");
      return showError(answer);
    }
    this.seen = answer;
    setList("classes", answer.classes, (name) => element("option", { value: name }));
    await showSide("before", answer.png, answer.top, answer);
    this.#blank("after");
    byId("start").disabled = false;
    this.hooks.onImage();
  }

  #blank(side) {
    Object.assign(byId(side), { width: byId("before").width, height: byId("before").height });
    setList(`${side}-top`, [], rank);
  }

  #clear() {
    showError(null);
    showVerdict(null);
    this.#blank("after");
    this.hooks.onClear();
    history.replaceState(null, "", location.pathname);
  }

  #busy(busy) {
    for (const input of byId("form").elements) input.disabled = busy && input.id !== "cancel";
    byId("start").disabled = busy || !this.seen;
    byId("progress").hidden = byId("cancel").hidden = !busy;
  }

  /** Follow a job. Its id goes into the address, so that a reload comes back to it. */
  async #run(start, resumed) {
    const started = start();
    this.#clear();
    this.#busy(true);
    try {
      location.replace(`#${(this.#job = await started)}`);
      const result = await follow(this.#job, ({ state, progress, note }) => {
        byId("progress").value = progress;
        setText("note", state === "queued" ? "Waiting for other jobs…" : note);
      });
      setText("note", result ? "" : "Cancelled.");
      if (result) await this.#show(result, resumed);
    } catch (error) {
      setText("note", "");
      showError(error);
    }
    this.#job = null;
    this.#busy(false);
  }

  async #show(result, resumed) {
    const [before, after] = await Promise.all(
      ["before.png", "after.png"].map((name) => fetchBlob(result.files[name])),
    );
    if (resumed) [this.image, byId("model").value] = [before, result.model];
    this.seen = { ...result, png: before };
    await showSide("before", before, result.before.top, result);
    await showSide("after", after, result.after.top, result);
    showVerdict(result.success);
    this.hooks.onResult(result, this.#job);
  }
}
