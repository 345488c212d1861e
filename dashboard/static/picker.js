// The template picker. It shows what the jammer has confirmed, not what was clicked.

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

async function swap(button) {
  let refusal = "";
  button.ariaBusy = "true";
  try {
    const response = await fetch("/api/jammer", {
      method: "PUT",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ template: button.value || null }),
    });
    if (!response.ok) refusal = (await response.json()).detail;
  } catch {
    refusal = "The dashboard did not answer. Check that it is running.";
  }
  button.ariaBusy = "false";
  setText("refusal", refusal);
  byId("refusal").hidden = !refusal;
}

export function showPicker({ templates, jammer }, connected) {
  setList("templates", [null, ...templates], choice);
  for (const button of byId("templates").children) {
    button.ariaPressed = String(button.value === (jammer.template ?? ""));
    button.disabled = !connected || Boolean(button.title);
  }
}
