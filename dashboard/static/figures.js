// What the live page and the history both say about a swap's figures.

import { count } from "./dom.js";

/** Such as "12.5%": a gain is a setting, so it is not rounded as a rate is. */
export const gainPercent = (gain) => `${Number((100 * gain).toPrecision(3))}%`;

/** Such as "400 flashes". `words` are the paradigm's, for one trial and for several. */
export const trialCount = (number, [one, several]) => `${number.toLocaleString("en")} ${number === 1 ? one : several}`;

/** What the rates of `stats` are over. */
export const basis = (stats, words) => (stats.over === "trials" ? trialCount(stats.trials, words) : count(stats.windows, "window"));

/** The sum of counts by cause. */
export const total = (counts) => Object.values(counts).reduce((sum, each) => sum + each, 0);

/** The share of a speller's written characters that the jammer changed. */
export function changedCharacters({ clean, attacked }) {
  if (!attacked) return null;
  const written = [...attacked];
  return [...clean].filter((key, i) => key !== written[i]).length / written.length;
}
