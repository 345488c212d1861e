// The template picker. It shows what the jammer has confirmed, not what was clicked.

import { call, follow } from "./api.js";
import { byId, element, setList, setText } from "./dom.js";

const TIMINGS = { free: "repeats", locked: "at each cue", mini: "short bursts" };

function purpose({ method, target }) {
  if (target !== null) return `Pushes towards “${target}”`;
  return method === "noise" ? "Random, for comparison" : "Pushes to any wrong class";
}

function choice(template) {
  const lines = template
    ? [purpose(template), `${TIMINGS[template.timing]} · up to ${template.max_uv.toFixed(1)} µV`]
    : ["Nothing is added"];
  if (template?.misfit) lines[1] = "Does not fit this stream";
  const button = element(
    "button",
    { type: "button", value: template?.id ?? "", title: template?.misfit ?? "" },
    element("strong", {}, template?.id ?? "Off"),
    ...lines.map((line) => element("span", { className: "muted" }, line)),
  );
  button.onclick = () => swap(button);
  return button;
}

/** Do some work, and show why if it is refused. */
async function attempt(work) {
  const refusal = await work().then(() => "", (error) => error.message);
  setText("refusal", refusal);
  byId("refusal").hidden = !refusal;
}

const send = (method, path, body) =>
  call(path, { method, headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

async function swap(button) {
  button.ariaBusy = "true";
  await attempt(() => send("PUT", "/api/jammer", { template: button.value || null }));
  button.ariaBusy = "false";
}

/** The new template comes with the next state, like any other. */
async function craft() {
  const wanted = { target: byId("craft-target").value || null, xi: byId("craft-xi").valueAsNumber };
  const { job } = await (await send("POST", "/api/templates/craft", wanted)).json();
  await follow(job, ({ progress }) => (byId("craft-progress").value = progress));
}

byId("craft").onsubmit = async (event) => {
  event.preventDefault();
  [byId("craft-start").disabled, byId("craft-progress").hidden] = [true, false];
  await attempt(craft);
  [byId("craft-start").disabled, byId("craft-progress").hidden] = [false, true];
};

export function showPicker({ templates, jammer, decoder }, connected) {
  setList("craft-target", [...(decoder?.classes ?? []), null], (name) =>
    element("option", { value: name ?? "" }, name ?? "any wrong class"),
  );
  setList("templates", [null, ...templates], choice);
  for (const button of byId("templates").children) {
    button.ariaPressed = String(button.value === (jammer.template ?? ""));
    button.disabled = !connected || Boolean(button.title);
  }
}
