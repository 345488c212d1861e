// The live page: its connection, and the parts that each message goes to.

import { showCall, showRefusal } from "../calls.js";
import { byId } from "../dom.js";
import { showAnswers } from "./answers.js";
import { showBench, showDisconnected } from "./bench.js";
import { showBreaking } from "./breaking.js";
import { crafting, showCrafting } from "./crafting.js";
import { showCurve } from "./curve.js";
import { showDecoders } from "./decoders.js";
import { keepField } from "./fields.js";
import { flickers, showFlicker } from "./flicker.js";
import { showJammer } from "./jammer.js";
import { openAddressed } from "./job-view.js";
import { find, load } from "./registry.js";
import { showReplay } from "./replay.js";
import { showScores } from "./scores.js";
import { Signal } from "./signal.js";
import { showSpeller } from "./speller.js";
import { Steering } from "./steering.js";
import { Traces } from "./traces.js";
import { showTraining, training } from "./training.js";

const RETRY_MS = 1000;
const SILENCE_MS = 5000; // the state comes four times a second, so this much silence is a fault
const FRAME_MS = 30;

const signal = new Signal();
const traces = new Traces(byId("traces"), signal);
const steering = new Steering(byId("steering"), signal);
let state = null;

function showState() {
  const speller = Boolean(state.decoder?.speller);
  const flicker = flickers(state.decoder);
  const { classList } = document.querySelector("main");
  classList.toggle("speller", speller);
  classList.toggle("flicker", flicker);
  const views = speller ? [showSpeller] : [showAnswers, showScores, showCurve];
  if (flicker) views.push(showFlicker);
  for (const show of [showBench, showJammer, showDecoders, showReplay, showCrafting, showTraining, showBreaking, ...views]) show(state);
}

/** Find the jobs again. Their dialogs need the bench's state. */
async function comeBack() {
  addEventListener("hashchange", openAddressed);
  await Promise.allSettled([crafting.pickUp(), training.pickUp()]);
  await openAddressed();
}

function connect() {
  const socket = new WebSocket(new URL("/api/live", location.href.replace(/^http/, "ws")));
  let watchdog = setTimeout(giveUp, SILENCE_MS);

  function giveUp() {
    clearTimeout(watchdog);
    socket.onclose = socket.onmessage = null;
    socket.close();
    showDisconnected();
    byId("controls").disabled = true;
    setTimeout(connect, RETRY_MS);
  }

  socket.onopen = () => {
    signal.clear();
    load("attacks", "defences", "readers").catch(({ message }) => showRefusal(message));
  };
  socket.onclose = giveUp;
  socket.onmessage = ({ data }) => {
    clearTimeout(watchdog);
    watchdog = setTimeout(giveUp, SILENCE_MS);
    const message = JSON.parse(data);
    if (message.type === "signal") return signal.add(message);
    const isFirst = state === null;
    state = message;
    for (const template of state.templates) template.attack = find("attacks", template.method);
    byId("controls").disabled = false;
    showState();
    if (isFirst) comeBack();
  };
}

let drawnAt = 0;

function animate(now) {
  requestAnimationFrame(animate);
  if (now - drawnAt < FRAME_MS) return;
  const seconds = (now - drawnAt) / 1000;
  drawnAt = now;
  signal.advance(seconds, state?.source?.speed ?? 1);
  traces.draw(state);
  if (byId("steering").offsetParent) steering.draw(state);
}

for (const id of ["watched", "rows", "spell", "recording-unit", "recording-sfreq"]) keepField(id);
showCall([], "/api/stats");
connect();
requestAnimationFrame(animate);
