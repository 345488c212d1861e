// What a control asks of the API. The page shows each request as a curl command.

import { call, form, post, read } from "./api.js";
import { command, formOptions, jsonOptions, saveOptions } from "./curl.js";

const all = (selector) => document.querySelectorAll(selector);

export function showCall(options, path, ...body) {
  const line = command(options, path, body);
  for (const node of all(".curl")) node.textContent = line;
}

/** Show the request that `send` would make. */
export function showSend(method, path, fields) {
  showCall(["-X", method], path, ...(fields ? jsonOptions(JSON.stringify(fields)) : []));
}

export function showRefusal(text) {
  for (const node of all(".refusal")) {
    node.hidden = !text;
    node.firstElementChild.textContent = text;
  }
}

export function get(path) {
  showCall([], path);
  return read(path);
}

/** A request with a JSON body, or with none. */
export function send(method, path, fields) {
  showSend(method, path, fields);
  return call(path, { method, body: fields && JSON.stringify(fields), headers: { "Content-Type": "application/json" } });
}

/** Post [name, text or file] pairs. */
export function upload(path, fields) {
  const body = form(fields);
  showCall(formOptions([...body]), path);
  return post(path, body);
}

/** A refusal can make the footer taller, and on a page that scrolls the footer lies over the rest. */
function keepClearOfFooter(control) {
  const footer = document.querySelector("body > footer");
  if (!footer || control.closest("dialog")) return;
  const { top } = footer.getBoundingClientRect();
  const { bottom } = control.getBoundingClientRect();
  if (top < bottom && bottom <= innerHeight) scrollBy(0, Math.ceil(bottom - top));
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
    keepClearOfFooter(control);
    return false;
  } finally {
    control.ariaBusy = null;
  }
}

addEventListener("click", ({ target }) => {
  if (target.matches('a[download][href^="/"]')) {
    showCall(saveOptions(target.pathname, target.download), target.pathname + target.search);
  }
  if (target.matches(".dismiss")) {
    target.parentNode.hidden = true;
    if (target.closest(".refusal")) showRefusal("");
  }
  if (target.matches(".copy")) {
    getSelection().selectAllChildren(target.previousElementSibling);
    document.execCommand("copy"); // The newer call is absent over plain HTTP from another host.
  }
});
