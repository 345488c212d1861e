// What the controls share. They show what the services have confirmed, not what was clicked.

import { attempt, send } from "../calls.js";
import { byId, element, span } from "../dom.js";

export const confirmed = new Map();

/** Set a control when the service's value changes, and leave it to the user in between. */
export function follow(id, value) {
  if (confirmed.get(id) === value) return;
  confirmed.set(id, value);
  byId(id).value = value;
}

export async function put(control, path, fields) {
  const done = await attempt(control, () => send("PUT", path, fields));
  if (!done) confirmed.clear();
  return done;
}

/** A row that deletes `id` from the API's `collection`. Only a `kept` one has a file to lose. */
export function removableRow(collection, id, name, kept) {
  const verb = kept ? "Delete" : "Take off the list";
  const button = element("button", { type: "button", value: id, ariaLabel: `${verb}: ${name}` }, verb);
  button.onclick = () => {
    if (kept && !confirm(`Delete ${name} for good?`)) return;
    attempt(button, () => send("DELETE", `/api/${collection}/${encodeURIComponent(id)}`));
  };
  return element("li", { className: "heading" }, span("cut", name), button);
}
