// The API's reference: Swagger UI, in the page's theme.

import { command, formOptions, jsonOptions, saveOptions } from "./curl.js";

const followTheme = () => document.documentElement.classList.toggle("dark-mode", document.documentElement.dataset.theme === "dark");
addEventListener("theme", followTheme);
followTheme();

/** Swagger UI's own command breaks on a comma in a file's name, and prints pictures to the terminal. */
function asCommand(request) {
  const { pathname, search } = new URL(request.get("url"), location.href);
  const body = request.get("body");
  const options = request.get("method") === "GET" ? [] : ["-X", request.get("method")];
  if (/^(image\/|application\/(pdf|octet-stream))/.test(request.getIn(["headers", "accept"]))) options.push(...saveOptions(pathname));
  if (!body) return command(options, pathname + search);
  if (typeof body === "string") return command(options, pathname + search, jsonOptions(body));
  // The fields of a list are numbered, as in "ensemble_**[]1".
  const fields = [...body.entries()].map(([name, value]) => [name.split("_**[]")[0], value]);
  return command([...options, ...formOptions(fields.filter(([, value]) => value !== ""))], pathname + search);
}

const plugin = () => ({
  fn: { requestSnippetGenerator_shell: asCommand },
  afterLoad({ fn }) {
    const label = fn.getSchemaObjectTypeLabel;
    this.fn.getSchemaObjectTypeLabel = (schema) => (fn.isFileUploadIntended(schema) ? "file" : label(schema));
  },
});

SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#reference",
  plugins: [plugin],
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
  validatorUrl: null,
  requestSnippetsEnabled: true,
  requestSnippets: { generators: { shell: { title: "As a command", syntax: "bash" } }, languages: ["shell"] },
});
