// The patch page. The server draws and judges each placement, so the picture shown is the one judged.

import { AttackPage, preview, showError, showSide, showVerdict } from "./attack.js";
import { byId, percent, setText } from "../dom.js";
import { Plot, keepDrawn } from "../plot.js";

const KEPT_WITH_A_STORED_PATCH = ["model", "patch", "control", "seed"];
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

let patch = null; // {id, cover, files, curve} of the job that made it
let place = null;
let asking = false;

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function fields() {
  const all = [...new FormData(byId("form"))];
  const stored = byId("stored").files.length > 0;
  return stored ? all.filter(([name]) => KEPT_WITH_A_STORED_PATCH.includes(name)) : all;
}

function showPlace() {
  const [height, width] = page.seen.view;
  const { style } = byId("handle");
  [style.left, style.top] = [`${100 * place.x}%`, `${100 * place.y}%`];
  style.width = `${100 * Math.sqrt((place.area * height) / width / patch.cover)}%`;
  style.rotate = `${place.angle}deg`;
  [byId("area").value, byId("angle").value] = [place.area, place.angle];
  setText("area-value", percent(place.area));
  setText("angle-value", `${Math.round(place.angle)}°`);
  byId("handle").hidden = byId("found").hidden = false;
}

/** One question at a time, and then one about wherever the patch has got to. */
async function move(changes) {
  if (!patch || !page.seen) return;
  place = { ...place, ...changes };
  showPlace();
  if (asking) return;
  asking = true;
  byId("after").ariaBusy = "true";
  try {
    for (let asked = null; asked !== place && patch && page.seen; ) {
      const [seen, id] = [page.seen, patch.id];
      asked = place;
      const answer = await preview({ image: seen.png, model: byId("model").value, patch: id, ...asked });
      if (seen !== page.seen || id !== patch?.id) continue;
      await showSide("after", answer.png, answer.top, answer);
      showVerdict(answer.success);
      URL.revokeObjectURL(byId("download").href);
      byId("download").href = URL.createObjectURL(answer.png);
      showError(null);
    }
  } catch (error) {
    onClear();
    showError(error);
  }
  asking = false;
  byId("after").ariaBusy = "false";
}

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

function drawCurve() {
  const curve = patch?.curve;
  byId("measured").hidden = !curve;
  if (!curve) return;
  setText("control", curve.control_name);
  const tries = `${curve.n_tries} tries a point on ${curve.n_images} held-out images from ${curve.data}`;
  setText("evidence", `${curve.model}: ${tries}, within ±${curve.max_angle}°.`);
  const plot = new Plot(byId("curve"), [0.6, 1.2, 1.6, 2.8]);
  const widest = curve.areas.at(-1);
  for (const share of [0, 0.5, 1]) plot.level(share);
  for (const share of [0, 0.2, 0.4, 0.6, 0.8, 1]) plot.tick(share, percent(share * widest));
  const points = (rates) => rates.map((rate, i) => [plot.x(curve.areas[i] / widest), plot.y(rate)]);
  plot.line(points(curve.random), "muted", 1.5, [2, 3]);
  plot.line(points(curve.control), "clean", 1.5, [6, 4]);
  plot.line(points(curve.patch), "jammed", 2.5);
}

function linkPdf() {
  const size = byId("size-cm");
  if (size.value && size.validity.valid) {
    byId("download-pdf").href = `${patch.files["patch.pdf"]}?size_cm=${size.valueAsNumber}`;
  } else {
    byId("download-pdf").removeAttribute("href");
  }
}

function onResult({ cover, files, curve, placement, target }, id) {
  [patch, place] = [{ id, cover, files, curve }, placement];
  setText("aim", `towards ${target}`);
  byId("download").href = files["after.png"];
  byId("download-png").href = files["patch.png"];
  byId("download-file").href = files["patch.safetensors"];
  linkPdf();
  showPlace();
  drawCurve();
}

function onClear() {
  byId("handle").hidden = byId("found").hidden = true;
}

byId("size-cm").oninput = linkPdf;
byId("stored").onchange = ({ target }) => setText("start", target.value ? "Apply the patch" : "Train a patch");
keepDrawn(byId("curve"), drawCurve);

const page = new AttackPage("/api/images/patch", { fields, onResult, onClear, onImage: () => move({}) });
page.open();
