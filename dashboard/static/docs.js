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

const content = (body) => Object.values(body.content ?? {}).flatMap(({ schema }) => type(schema));
const row = (...cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, ...cell)));

function card(id, title, text, rows) {
  const parts = [element("h2", {}, title), text && element("p", {}, text), element("table", {}, ...rows)];
  return element("section", { id, className: "card" }, ...parts.filter(Boolean));
}

function operation(path, method, { operationId, description, requestBody, responses }) {
  const rows = Object.entries(responses).map(([status, response]) =>
    row([status], content(response), [response.description]),
  );
  if (requestBody) rows.unshift(row(["body"], content(requestBody), Object.keys(requestBody.content)));
  return card(operationId, `${method.toUpperCase()} ${path}`, description, rows);
}

function record([name, { description, properties }]) {
  const rows = Object.entries(properties).map(([field, schema]) =>
    row([field], type(schema), [schema.description ?? ""]),
  );
  return card(name, name, description, rows);
}

const { paths, components } = await (await fetch("/openapi.json")).json();
byId("reference").append(
  ...Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, details]) => operation(path, method, details)),
  ),
  ...Object.entries(components.schemas).map(record),
);
