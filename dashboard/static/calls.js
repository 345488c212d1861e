// What a control asks of the API. The page shows each request as a curl command.

import { call, form, post } from "./api.js";

const all = (selector) => document.querySelectorAll(selector);
const quote = (word) => (/^[\w@:/.=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
const fileName = ({ name }) => (/^[\w.-]+$/.test(name) ? name : `"${name.replace(/["\\]/g, "\\$&")}"`);

export function showCall(options, path, ...body) {
  const words = ["curl", ...options, location.host + path, ...body];
  for (const node of all(".curl")) node.textContent = words.map(quote).join(" ");
}

export function showRefusal(text) {
  for (const node of all(".refusal")) Object.assign(node, { textContent: text, hidden: !text });
}

export async function get(path) {
  showCall([], path);
  return (await call(path)).json();
}

/** A request with a JSON body, or with none. */
export function send(method, path, fields) {
  const body = fields && JSON.stringify(fields);
  showCall(["-X", method], path, ...(body ? ["--json", body] : []));
  return call(path, { method, body, headers: { "Content-Type": "application/json" } });
}

/** Post [name, text or file] pairs. */
export function upload(path, fields) {
  const body = form(fields);
  const options = [...body].flatMap(([name, value]) =>
    value instanceof File
      ? ["-F", `${name}=@${fileName(value)}`]
      : [/^[\w./-]+$/.test(value) ? "-F" : "--form-string", `${name}=${value}`],
  );
  showCall(options, path);
  return post(path, body);
}

/** Do a control's work, and show why if it is refused. Gives whether it was done. */
export async function attempt(control, work, refuse = showRefusal) {
  showRefusal("");
  refuse("");
  control.ariaBusy = "true";
  try {
    await work();
    return true;
  } catch (error) {
    refuse(error.message);
    return false;
  } finally {
    control.ariaBusy = null;
  }
}

addEventListener("click", ({ target }) => {
  if (target.matches('a[download][href^="/"]')) showCall(["-OJ"], target.pathname + target.search);
  if (target.matches(".copy")) {
    getSelection().selectAllChildren(target.previousElementSibling);
    document.execCommand("copy"); // The newer call is absent over plain HTTP from another host.
  }
});
