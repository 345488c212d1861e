// A speller: the lines that it writes, each key's evidence, and the measures of its characters.

import { SIDES, byId, count, element, figure, percent, range, setList, setText, span } from "../dom.js";

const [LABEL_REM, LETTER_REM] = [5.6, 1.9]; // the widths in paradigms.css
const LINES = { meant: "Meant", clean: "Clean", jammed: "Jammed", wanted: "Attacker" };

/** The class of a letter, and the same in words. */
function verdict(line, character) {
  const { meant, clean, wanted, whole, open, [line]: letter } = character;
  if (open) return ["open", "being spelled"];
  if (!whole) return ["cut-short", "cut short, so left out"];
  if (line === "jammed" && letter === wanted) return ["taken", "the attacker's"];
  if (SIDES.includes(line) && letter !== (meant ?? clean)) return ["wrong", meant ? "wrong" : "changed"];
  return ["", ""];
}

function letter(line, character) {
  if (!character) return element("td");
  const [className, title] = verdict(line, character);
  const cell = element("td", { className, title }, character[line] ?? "");
  cell.classList.toggle("first", character.first);
  return cell;
}

function showLines(spelling) {
  let characters = spelling?.characters ?? [];
  if (spelling && spelling.present.sample !== characters.at(-1)?.sample) {
    const { meant, wanted, counts } = spelling.present;
    characters = [...characters, { meant, wanted, counts, open: true }];
  }
  const first = characters.findIndex(({ counts }) => counts);
  const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
  const room = Math.max(Math.floor((byId("lines").clientWidth / rem - LABEL_REM) / LETTER_REM), 1);
  const shown = characters.map((each, i) => ({ ...each, first: i === first && i > 0 })).slice(-room);
  const places = Array.from({ length: room }, (_, i) => shown[i]);
  setList("lines", Object.keys(LINES).map((line) => [line, places]), ([line]) => {
    const heading = element("th", { scope: "row" }, LINES[line]);
    return element("tr", { id: `${line}-line`, className: line }, heading, ...places.map((each) => letter(line, each)));
  });
}

/** A key fills with its evidence above the average, and the leading one is full at the last flash. */
function showKeys(side, layout, spelling) {
  const screen = byId(`${side}-keys`);
  const rows = layout.map((row) => [...row]);
  setList(screen.id, rows, (row) => element("div", {}, ...row.map((key) => element("b", {}, key))));
  screen.style.setProperty("--rows", rows.length);
  screen.style.setProperty("--columns", Math.max(...rows.map((row) => row.length)));

  const { present, evidence: { [side]: evidence } = {}, usual_flashes: usual } = spelling ?? {};
  const mean = evidence?.reduce((sum, each) => sum + each) / evidence?.length;
  const scale = evidence && Math.min(present.n_flashes / usual, 1) / (Math.max(...evidence) - mean);
  screen.querySelectorAll("b").forEach((node, i) => {
    node.style.setProperty("--share", Math.max((evidence?.[i] - mean) * scale, 0) || 0);
    node.classList.toggle("leads", node.textContent === present?.[side]);
    node.classList.toggle("meant", node.textContent === present?.meant);
    node.classList.toggle("wanted", side === "jammed" && node.textContent === present?.wanted);
  });
  screen.ariaLabel = `The keys on the ${side} signal. ${present ? `${present[side]} leads.` : "None leads yet."}`;
}

function estimate([name, found]) {
  const interval = span("muted", found ? range([found.low, found.high]) : "");
  return element("p", {}, span("", name), element("b", {}, percent(found?.value)), interval);
}

function showFigures({ stats, jammer }) {
  const { measures = {}, n_characters: counted = 0, n_left_out: leftOut = 0 } = stats.speller ?? {};
  for (const [side, found] of [["clean", measures.clean], ["jammed", measures.attacked]]) {
    setList(`${side}-figures`, [["Right", found?.accuracy], ["Attacker's", found?.attacker_score]], estimate);
    const rate = found?.itr ? `${figure(found.itr.value)} bits/min` : "";
    setText(`${side}-rate`, side === "jammed" && jammer.template === null ? "off" : rate);
  }
  const lost = `${count(stats.samples_lost, "sample")} lost`;
  setText("counted", `${count(counted, "character")} since the swap, 95% intervals. ${leftOut} left out, ${lost}.`);
}

export function showSpeller(state) {
  const { decoder, spelling } = state;
  showLines(spelling);
  for (const side of SIDES) showKeys(side, decoder.speller.layout, spelling);
  setText("flashes", spelling ? `flash ${spelling.present.n_flashes} of ${spelling.usual_flashes}` : "");
  showFigures(state);
}
