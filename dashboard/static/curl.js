// Requests as curl commands for a POSIX shell, to be run in the folder of the user's files.

// The token itself is never on a page, where all who see the screen would have it.
const TOKEN = '-H "Authorization: Bearer ${NEUROJAM_TOKEN:-$(neurojam token)}"';

const quote = (word) => (/^[\w@:/.=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** To curl, a name with a dash first may be standard input, or an option. */
const inFolder = (name) => (name.startsWith("-") ? `./${name}` : name);

/** In a form's value, curl reads commas and semicolons, unless the name has quotes of its own. */
const formFile = (name) => (/^[\w./-]+$/.test(name) ? name : `"${name.replace(/["\\]/g, "\\$&")}"`);

export function command(options, path, body = []) {
  const address = (location.protocol === "http:" ? location.host : location.origin) + path;
  const literally = /[[\]{}]/.test(address) ? ["-g"] : [];
  const words = ["curl", ...literally, ...options, address, ...body].map(quote);
  if ("needsToken" in document.documentElement.dataset) words.push(TOKEN);
  return words.join(" ");
}

/** The shorter --json needs curl 7.82, which Ubuntu 22.04 and RHEL 9 do not have. */
export const jsonOptions = (text) => ["-H", "Content-Type: application/json", "-d", text];

/** For [name, text or file] pairs. */
export function formOptions(fields) {
  return fields.flatMap(([name, value]) => {
    if (value instanceof File) return ["-F", `${name}=@${formFile(inFolder(value.name))}`];
    return [/^[\w./-]+$/.test(value) ? "-F" : "--form-string", `${name}=${value}`];
  });
}

/** A download goes into a file, by default named as its address ends. A refusal writes none. */
export function saveOptions(path, name) {
  const ending = decodeURIComponent(path.split("/").at(-1));
  return ["-f", "-o", inFolder((name || ending).replaceAll("/", "_"))];
}
