// Building the page. Strings only ever become text nodes, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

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

export const percent = (share) => (share == null ? "–" : `${Math.round(100 * share)}%`);
