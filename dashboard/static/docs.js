// The API's reference, drawn from its OpenAPI document.

import { byId, element } from "./dom.js";

/** A schema's type, as text and links to the named ones. */
function type(schema) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").at(-1);
    return [element("a", { href: `#${name}` }, name)];
  }
  if (schema.anyOf) return schema.anyOf.flatMap((each) => [" or ", ...type(each)]).slice(1);
  if (schema.enum) return [schema.enum.join(" | ")];
  if (schema.items) return ["list of ", ...type(schema.items)];
  if (schema.additionalProperties) return ["map to ", ...type(schema.additionalProperties)];
  return [schema.type ?? "any"];
}

const code = (text) => element("code", {}, text);
const prose = (text = "") => text.split("`").map((piece, i) => (i % 2 ? code(piece) : piece));
const content = (body) => Object.values(body.content ?? {}).flatMap(({ schema }) => type(schema));
const row = (name, ...cells) =>
  element("tr", {}, ...[[code(name)], ...cells].map((cell) => element("td", {}, ...cell)));

function card(id, title, text, rows) {
  const parts = [element("h3", {}, code(title)), text && element("p", {}, ...prose(text)), element("table", {}, ...rows)];
  return element("section", { id, className: "card" }, ...parts.filter(Boolean));
}

function operation({ path, method, operationId, description, requestBody, responses }) {
  const rows = Object.entries(responses).map(([status, response]) =>
    row(status, content(response), prose(response.description)),
  );
  if (requestBody) rows.unshift(row("body", content(requestBody), Object.keys(requestBody.content)));
  return card(operationId, `${method.toUpperCase()} ${path}`, description, rows);
}

function record([name, { description, properties = {} }]) {
  const rows = Object.entries(properties).map(([field, schema]) => row(field, type(schema), prose(schema.description)));
  return card(name, name, description, rows);
}

const { paths, components } = await (await fetch("/openapi.json")).json();
const operations = Object.entries(paths).flatMap(([path, methods]) =>
  Object.entries(methods).map(([method, details]) => ({ path, method, ...details })),
);
for (const [topic, group] of Map.groupBy(operations, ({ tags }) => tags?.[0] ?? "Other")) {
  byId("reference").append(element("h2", {}, topic), ...group.map(operation));
}
byId("reference").append(element("h2", {}, "Records"), ...Object.entries(components.schemas).map(record));
