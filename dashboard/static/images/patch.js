// The patch page. The server draws and judges each placement, so the picture shown is the one judged.

import { jobsOf } from "../api.js";
import { byId, date, option, percent, setList, setText } from "../dom.js";
import { AttackPage } from "./attack.js";
import { showCurve } from "./curve.js";
import { recall, remember } from "../memory.js";
import { rememberOptions } from "./options.js";
import { clearSide, preview, showError, showSide } from "./sides.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let patch = null; // the result of the job that made it, and that job's `id`
let place = null;
let asking = false;
let earlier = []; // the finished jobs

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function showPlace() {
  [byId("area").value, byId("angle").value] = [place.area, place.angle];
  setText("area-value", percent(place.area));
  setText("angle-value", `${Math.round(place.angle)}°`);
  byId("handle").hidden = !page.seen;
  if (!page.seen) return;
  const [height, width] = page.seen.view;
  const { style } = byId("handle");
  [style.left, style.top] = [`${100 * place.x}%`, `${100 * place.y}%`];
  style.width = `${100 * Math.sqrt((place.area * height) / width / patch.cover)}%`;
  style.rotate = `${place.angle}deg`;
}

function whyItFailed() {
  if (page.seen.top[0].name === patch.target) {
    return "The model gives this class without the patch too, so this shows nothing. Choose another picture.";
  }
  return "One miss does not show that the model is safe. Make the patch larger, move it, or train it longer.";
}

/** Show the patched picture, which `address` downloads. With no `answer`, there is none. */
function showPatched(answer, address) {
  URL.revokeObjectURL(byId("download").href);
  clearSide("after");
  byId("download").hidden = !answer;
  setText("why", answer && !answer.success ? whyItFailed() : "");
  if (!answer) return;
  showSide("after", answer);
  byId("download").href = address;
}

/** One question at a time, and then one about wherever the patch has got to. */
async function judge() {
  if (asking) return;
  asking = true;
  byId("after").ariaBusy = "true";
  for (let asked = null; asked !== place && patch && page.seen; ) {
    const [{ png, model }, { id }] = [page.seen, patch];
    asked = place;
    const answer = await preview({ image: png, model, patch: id, ...asked }).catch((error) => error);
    if (png !== page.seen?.png || id !== patch?.id) {
      asked = null;
    } else if (answer instanceof Error) {
      showPatched(null);
      showError("after-error", answer);
    } else {
      showPatched(answer, URL.createObjectURL(answer.png));
    }
  }
  asking = false;
  byId("after").ariaBusy = "false";
}

function move(changes) {
  if (!patch) return;
  place = { ...place, ...changes };
  remember(`place ${patch.id}`, place);
  showPlace();
  judge();
}

/** Whether the job's own picture still shows the patch as it lies. */
const isAsMade = () => page.untouched && place === patch.placement;

/** Make a node follow the pointer. `grip` takes the first position, and gives the handler of the rest. */
function drag(node, grip) {
  const at = ({ clientX, clientY }) => {
    const box = byId("after").getBoundingClientRect();
    return [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
  };
  node.onpointerdown = (down) => {
    down.stopPropagation();
    node.setPointerCapture(down.pointerId);
    const changes = grip(...at(down));
    node.onpointermove = (event) => move(changes(...at(event)));
  };
  node.onlostpointercapture = () => (node.onpointermove = null);
}

drag(byId("handle"), (x0, y0) => {
  const start = place;
  return (x, y) => ({ x: clamp(start.x + x - x0, 0, 1), y: clamp(start.y + y - y0, 0, 1) });
});
drag(byId("knob"), () => (x, y) => {
  const [height, width] = page.seen.view;
  const [right, up] = [(x - place.x) * width, (place.y - y) * height];
  const area = (4 * (right ** 2 + up ** 2) * patch.cover) / (width * height);
  return { angle: (180 / Math.PI) * Math.atan2(right, up), area: clamp(area, 0.01, 0.6) };
});
byId("handle").onkeydown = (event) => {
  if (!(event.key in ARROWS)) return;
  event.preventDefault();
  const [right, down] = ARROWS[event.key];
  move({ x: clamp(place.x + right / 50, 0, 1), y: clamp(place.y + down / 50, 0, 1) });
};
for (const name of ["area", "angle"]) {
  byId(name).oninput = ({ target }) => move({ [name]: target.valueAsNumber });
}

function linkPdf() {
  const size = byId("size-cm");
  if (size.value && size.validity.valid) {
    byId("download-pdf").href = `${patch.files["patch.pdf"]}?size_cm=${size.valueAsNumber}`;
  } else {
    byId("download-pdf").removeAttribute("href");
  }
}

async function listEarlier() {
  earlier = (await jobsOf("patch").catch(() => earlier)).filter(({ state }) => state === "done");
  const label = ({ result, created }) => `“${result.target.split(",")[0]}” · ${result.model} · ${date(created)}`;
  const entries = earlier.map((job) => [job.id, label(job)]);
  setList("earlier-jobs", entries, option);
  byId("earlier").value = entries.some(([id]) => id === patch?.id) ? patch.id : "";
}

function onResult(result, after, id) {
  patch = { ...result, id };
  place = recall(`place ${id}`) ?? patch.placement;
  setText("aim", `towards ${patch.target}`);
  byId("download-png").href = patch.files["patch.png"];
  byId("download-file").href = patch.files["patch.safetensors"];
  linkPdf();
  byId("found").hidden = false;
  showPlace();
  showCurve(patch.curve);
  listEarlier();
  if (isAsMade()) showPatched(after, patch.files["after.png"]);
  else judge();
}

function onSeen() {
  if (!patch) return;
  showPlace();
  if (!isAsMade()) judge();
}

/** A patch outlives a change of picture or model, but not of job. */
function onClear() {
  if (patch?.id !== page.job) patch = null;
  showPatched(null);
  byId("handle").hidden = true;
  byId("found").hidden = !patch;
  if (!patch) byId("earlier").value = "";
}

// It goes on the present picture if it is for the present model. Else its job's picture comes with it.
byId("earlier").onchange = ({ target }) => {
  const { id, result } = earlier.find((job) => job.id === target.value);
  page.openJob(id, { keepPicture: result.model === byId("model").value });
};
byId("earlier").onfocus = listEarlier;

// A file is applied at once, so that Target and the other options only ever mean a patch to train.
byId("stored").onchange = async ({ target }) => {
  const [file, previous] = [target.files[0], patch];
  target.value = "";
  await page.start([["patch", file]]);
  if (!patch || patch === previous) return;
  byId("target").value = patch.target;
  rememberOptions();
  setText("note", `${file.name} was trained towards “${patch.target}”, so that is now the target.`);
};

byId("size-cm").value = recall("width") ?? byId("size-cm").value;
byId("size-cm").oninput = ({ target }) => {
  remember("width", target.value);
  linkPdf();
};
byId("judge-again").onclick = judge;

const page = new AttackPage({
  kind: "patch",
  easy: false,
  firstSample: "digit-3",
  keepsJob: true,
  onResult,
  onSeen,
  onClear,
});
page.open();
listEarlier();
