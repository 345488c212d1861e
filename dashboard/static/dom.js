// Building the page. Strings only ever become text nodes, never markup.

export const SIDES = ["clean", "jammed"];

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export const span = (className, ...children) => element("span", { className }, ...children);

/** Change a node's text only if it differs, which spares selections and screen readers. */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

const shown = new Map();

/** Give a node one child for each item, unless it shows the same items already. */
export function setList(id, items, build) {
  const key = JSON.stringify(items);
  if (shown.get(id) === key) return;
  shown.set(id, key);
  byId(id).replaceChildren(...items.map(build));
}

export const option = ([value, text]) => element("option", { value }, text);

/** A button that stands for `value`, with its name above a line about it. */
export function choice(value, name, about, onclick) {
  const lines = [element("strong", { className: "cut" }, name), span("muted cut", about)];
  const title = `${name}: ${about}`;
  return element("button", { type: "button", className: "choice", value, title, onclick }, ...lines);
}

/** Press the button for `value`, and bring it into view in a long list. */
export function markChoice(id, value) {
  for (const button of byId(id).querySelectorAll(".choice")) {
    const pressed = String(button.value === String(value));
    if (button.ariaPressed === pressed) continue;
    button.ariaPressed = pressed;
    if (pressed === "true") byId(id).scrollTop = button.offsetTop - byId(id).offsetTop - byId(id).clientHeight / 2;
  }
}

/** A share and its interval, drawn on a line from 0 to 1. */
export function whisker(share, [low, high]) {
  const node = span("whisker");
  for (const [name, value] of Object.entries({ share, low, high })) {
    node.style.setProperty(`--${name}`, value);
  }
  return node;
}

const ROUNDING = 1e-12; // of floating point, as in an interval that ends at 0 or 1

/** A share as a percentage with `digits` decimals. Only none reads 0%, and only all 100%. */
export function percent(share, digits = 0) {
  if (share == null) return "–";
  const step = 10 ** -digits;
  const rounded = Math.round((100 * share) / step) * step;
  if (rounded < step / 2 && share > ROUNDING) return `<${step.toFixed(digits)}%`;
  if (rounded > 100 - step / 2 && share < 1 - ROUNDING) return `>${(100 - step).toFixed(digits)}%`;
  return `${rounded.toFixed(digits)}%`;
}

/** An interval. Its ends may round outwards to 0% and 100%, and never inwards to them. */
export function range([low, high]) {
  const from = Math.min(Math.round(100 * low), low < 1 - ROUNDING ? 99 : 100);
  const to = Math.max(Math.round(100 * high), high > ROUNDING ? 1 : 0);
  return `${from}–${to}%`;
}

export const date = (text) => new Date(text).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const figure = (value) => String(Number(value.toPrecision(value < 100 ? 2 : 3)));
export const microvolts = (value) => `${figure(value)}\u00a0µV`;
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
