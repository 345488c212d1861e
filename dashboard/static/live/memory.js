// What the browser keeps of the page, so that it comes back as it was left.

import { byId } from "../dom.js";

/** Null if nothing is kept, or the browser keeps nothing. */
export function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(`live/${key}`));
  } catch {
    return null;
  }
}

export function remember(key, value) {
  try {
    localStorage.setItem(`live/${key}`, JSON.stringify(value));
  } catch {
    // The page works without it.
  }
}

/** Set a field, unless it is a menu that lacks the value. */
export function setField(id, value) {
  const { options } = byId(id);
  if (!options || [...options].some((each) => each.value === value)) byId(id).value = value;
}

/** Keep a field's value. A menu gets it back once it has its entries. */
export function keepField(id) {
  const field = byId(id);
  const isReady = () => field.options?.length !== 0;
  const observer = new MutationObserver(restore);

  function restore() {
    if (!isReady()) return;
    observer.disconnect();
    setField(id, recall(id) ?? field.value);
    field.dispatchEvent(new Event("change"));
  }

  function save() {
    if (isReady()) remember(id, field.value);
  }

  observer.observe(field, { childList: true });
  restore();
  field.addEventListener("change", save);
  addEventListener("pagehide", save); // The page changes some by itself.
}
