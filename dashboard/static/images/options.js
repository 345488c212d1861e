// The options in an attack's form: all its named fields but the model.

import { byId, option } from "../dom.js";
import { recall, recallFile, remember, rememberFile } from "../memory.js";

const all = [...byId("form").elements].filter(({ name }) => name && name !== "model");
const choosers = all.filter(({ type }) => type === "file");
const plain = all.filter(({ type }) => type !== "file");

/** A job may have a value that the list lacks. */
export function select(list, value) {
  if (![...list.options].some((each) => each.value === value)) list.append(option([value, value]));
  list.value = value;
}

function fill(values) {
  for (const field of plain) {
    const value = values[field.name];
    if (field.type === "checkbox") field.checked = Boolean(value);
    else if (field.type !== "select-one") field.value = value ?? "";
    else if (value == null) field.selectedIndex = 0;
    else select(field, String(value));
  }
}

export function rememberOptions() {
  const valueOf = (field) => (field.type === "checkbox" ? field.checked : field.value);
  remember("options", Object.fromEntries(plain.map((field) => [field.name, valueOf(field)])));
  remember("unfolded", byId("more").open);
}

/** Show a job's request. All that it leaves out goes back to its default. */
export function setOptions(request) {
  // Of a mask's file only the name is left, which is no shape.
  const mask = ["disc", "square"].includes(request.mask) ? request.mask : null;
  fill({ ...request, mask });
  for (const chooser of choosers) {
    chooser.value = "";
    rememberFile(chooser.name);
  }
  rememberOptions();
}

/** Bring the options back as they were left, and remember each change from now on. */
export async function keepOptions() {
  fill(recall("options") ?? {});
  byId("more").open = Boolean(recall("unfolded"));
  byId("form").oninput = byId("more").ontoggle = rememberOptions;
  byId("defaults").onclick = () => setOptions({});
  for (const chooser of choosers) {
    chooser.onchange = () => rememberFile(chooser.name, chooser.files[0]);
    const file = await recallFile(chooser.name);
    if (!file) continue;
    const transfer = new DataTransfer();
    transfer.items.add(file);
    chooser.files = transfer.files;
  }
}
