// The one-pixel page.

import { AttackPage, corner } from "./attack.js";
import { byId, element, setText } from "../dom.js";

const REACH = 3; // pixels shown on each side of a changed one
const CELL = 20;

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

function onResult(result) {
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
  const { queries, budget, control } = result;
  const random = control && `Random search ${control.success ? "succeeded" : "failed"}, with ${control.queries}.`;
  setText("queries", `${queries} queries of at most ${budget}. ${random ?? ""}`);
  byId("download").href = result.files["after.png"];
  byId("download-before").href = result.files["before.png"];
  byId("found").hidden = false;
}

function onClear() {
  byId("found").hidden = true;
  byId("lenses").replaceChildren();
  byId("rings").replaceChildren();
}

const fields = () => new FormData(byId("form"));
new AttackPage("/api/images/one-pixel", { fields, onResult, onClear, onImage() {} }).open();
