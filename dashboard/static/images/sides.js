// The two sides of an attack page: the picture before and after, and what the model says of each.

import { call, form } from "../api.js";
import { byId, element, percent, setList, setText } from "../dom.js";

/** Where the model's view starts on the canvas, as [x, y]. */
export const corner = ({ canvas, view }) => [1, 0].map((axis) => (canvas[axis] - view[axis]) >> 1);

/** A PNG, and the same decoded, so that drawing it needs no wait. */
const decoded = async (png) => ({ png, bitmap: await createImageBitmap(png) });

/** What a model says of an image, with the picture that it said it of. */
export async function preview(fields, signal) {
  const request = { method: "POST", body: form(Object.entries(fields)), signal };
  const answer = await (await call("/api/images/preview", request)).json();
  const bytes = Uint8Array.from(atob(answer.png), (letter) => letter.charCodeAt(0));
  return { ...answer, ...(await decoded(new Blob([bytes], { type: "image/png" }))) };
}

/** One side of a job's result, in the form of a preview. */
export async function storedSide(result, side) {
  const png = await (await call(result.files[`${side}.png`])).blob();
  return { ...result, top: result[side].top, ...(await decoded(png)) };
}

const rank = ({ name, probability }) =>
  element(
    "li",
    {},
    element("span", { title: name }, name),
    element("progress", { value: probability, ariaLabel: name }),
    element("span", {}, percent(probability, 1)),
  );

/** Draw the part of the picture that the model sees, with its top five classes. */
export function showSide(side, answer) {
  const [left, above] = corner(answer);
  const canvas = Object.assign(byId(side), { height: answer.view[0], width: answer.view[1] });
  canvas.getContext("2d").drawImage(answer.bitmap, -left, -above);
  setList(`${side}-top`, answer.top, rank);
  setText("size", `as ${answer.model} sees it, ${canvas.width} × ${canvas.height}`);
  if (side === "after") showVerdict(answer.success);
}

export function clearSide(side) {
  Object.assign(byId(side), { width: 1, height: 1 });
  setList(`${side}-top`, [], rank);
  showError(`${side}-error`, null);
  if (side === "after") byId("verdict").hidden = true;
  else setText("size", "");
}

function showVerdict(success) {
  setText("verdict", success ? "The attack succeeded" : "The attack failed");
  byId("verdict").className = success ? "badge succeeded" : "badge failed";
  byId("verdict").hidden = false;
}

/** In the banner of that id. With no error, it goes. */
export function showError(id, error) {
  byId(id).firstElementChild.textContent = error?.message ?? "";
  byId(id).hidden = !error;
}
