// What is registered, by neurojam and by installed plugins, and the menus and fields that show it.

import { read } from "../api.js";
import { byId, element, setList } from "../dom.js";

export const registered = { attacks: [], models: [], paradigms: [], defences: [], readers: [] };
export const find = (kind, name) => registered[kind].find((each) => each.name === name);
export const titleOf = (kind, name) => find(kind, name)?.title || name;

export async function load(...kinds) {
  for (const kind of kinds) registered[kind] = (await read(`/api/registry/${kind}`)).filter(({ error }) => !error);
}

/** `none` is the title of a first entry that chooses nothing. */
export function fillMenu(id, kind, none) {
  const choices = registered[kind].filter((each) => each.makes_template !== false);
  if (none) choices.unshift({ name: "", title: none, summary: "" });
  setList(id, choices, ({ name, title, summary }) => element("option", { value: name, title: summary }, title || name));
}

/** Show a field for each setting of `choice`, and give what has been typed into them. */
export function settingsOf(id, choice) {
  const fields = Object.entries(choice?.settings ?? {}).map(([name, schema]) => ({ ...schema, name, owner: choice.name }));
  byId(id).parentNode.hidden = !fields.length;
  setList(id, fields, ({ name, title = name, description = "", default: usual }) =>
    element("label", { title: description }, title, element("input", { name, type: "text", placeholder: usual ?? description })),
  );
  const typed = [...byId(id).querySelectorAll("input")].map(({ name, value }) => [name, value.trim()]).filter(([, value]) => value);
  return typed.length ? Object.fromEntries(typed) : undefined;
}

/** Show the fields of `choice`, with these `values` in them. */
export function fillSettings(id, choice, values = {}) {
  settingsOf(id, choice);
  for (const field of byId(id).querySelectorAll("input")) field.value = values[field.name] ?? "";
  byId(id).parentNode.open = Object.keys(values).length > 0;
}
