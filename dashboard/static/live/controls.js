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

const latest = new Map(); // the last request for each setting

/**
 * Ask for a change, and give the answer. It is null if the request was refused or a later one has
 * replaced it. Requests for one setting go in turn, so the last wins. Only a recording does not
 * wait, since the dashboard drops one that it is still reading.
 */
export async function put(control, path, fields, refuse) {
  const [setting] = Object.keys(fields);
  const before = setting === "recording" ? null : latest.get(setting);
  const request = Promise.allSettled([before]).then(async () => (await send("PUT", path, fields)).json());
  latest.set(setting, request);
  let answer = null;

  async function wait() {
    const [{ value, reason }] = await Promise.allSettled([request]);
    if (latest.get(setting) !== request) return;
    if (reason) throw reason;
    answer = value;
  }

  if (!(await attempt(control, wait, refuse))) confirmed.clear();
  return answer;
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
