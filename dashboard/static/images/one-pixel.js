// The one-pixel page.

import { byId, element, percent, setText } from "../dom.js";
import { AttackPage } from "./attack.js";
import { rememberOptions, setOptions } from "./options.js";
import { corner, showSide } from "./sides.js";

const REACH = 3; // pixels shown on each side of a changed one
const CELL = 20;
const MOST_PIXELS = 5; // as in the paper
const LARGE_SIDE = 128; // of the view of a model whose queries are slow

function lens(side, x, y) {
  const span = 2 * REACH + 1;
  const canvas = element("canvas", { width: span * CELL, height: span * CELL, role: "img", ariaLabel: side });
  const context = canvas.getContext("2d");
  context.imageSmoothingEnabled = false;
  context.drawImage(byId(side), x - REACH, y - REACH, span, span, 0, 0, span * CELL, span * CELL);
  context.strokeStyle = getComputedStyle(byId(side)).getPropertyValue("--side");
  context.lineWidth = 2;
  context.strokeRect(REACH * CELL - 1, REACH * CELL - 1, CELL + 2, CELL + 2);
  return canvas;
}

function showChanges(result) {
  const [left, top] = corner(result);
  const [height, width] = result.view;
  for (const { x, y, before, after } of result.changes) {
    const caption = `Column ${x}, row ${y}: ${before.join(", ")} to ${after.join(", ")}`;
    const lenses = ["before", "after"].map((side) => lens(side, x - left, y - top));
    byId("lenses").append(element("figure", {}, ...lenses, element("figcaption", {}, caption)));
    const ring = element("span");
    ring.style.left = `${(100 * (x - left + 0.5)) / width}%`;
    ring.style.top = `${(100 * (y - top + 0.5)) / height}%`;
    ring.style.width = `max(1.6rem, ${160 / width}%)`;
    byId("rings").append(ring);
  }
}

function explainFailure({ before, after, target, changes, queries }) {
  const [was, now] = [before.top[0], after.top[0]];
  const aim = target === null ? "changed the model's answer" : `made the model say “${target}”`;
  setText(
    "why",
    `In ${queries.toLocaleString("en")} queries, nothing that was tried ${aim}. It said “${was.name}” at ${percent(was.probability, 1)}, ` +
      `and with the best change it says “${now.name}” at ${percent(now.probability, 1)}.`,
  );
  byId("more-pixels").hidden = changes.length >= MOST_PIXELS;
}

function onResult(result, after) {
  showSide("after", after);
  showChanges(result);
  const { success, queries, budget, control } = result;
  if (!success) explainFailure(result);
  byId("failure").hidden = success;
  setText("change", success ? "The change, magnified" : "The best change that it tried, magnified");
  const random = control && `Random search ${control.success ? "succeeded" : "failed"}, with ${control.queries}.`;
  setText("queries", `${queries} queries of at most ${budget}. ${random ?? ""}`);
  byId("download").href = result.files["after.png"];
  byId("download-before").href = result.files["before.png"];
  byId("found").hidden = false;
}

function onSeen() {
  byId("slow").hidden = Math.min(...page.seen.view.slice(0, 2)) < LARGE_SIDE;
}

function onClear() {
  byId("found").hidden = true;
  byId("lenses").replaceChildren();
  byId("rings").replaceChildren();
}

byId("more-pixels").onclick = () => {
  byId("pixels").value = MOST_PIXELS;
  rememberOptions();
  byId("form").requestSubmit();
};
byId("try-easy").onclick = async () => {
  setOptions({});
  await page.takeFirstSample();
  byId("form").requestSubmit();
};

const page = new AttackPage({
  kind: "one-pixel",
  easy: true,
  firstSample: "easy-1",
  keepsJob: false,
  onResult,
  onClear,
  onSeen,
});
page.open();
