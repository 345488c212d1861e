// Fields that come back as they were left.

import { byId } from "../dom.js";
import { recall, remember } from "../memory.js";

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
