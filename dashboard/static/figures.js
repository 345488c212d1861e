// What the live page and the history both say about a swap's figures.

import { count } from "./dom.js";

/** Such as "12.5%": a gain is a setting, so it is not rounded as a rate is. */
export const gainPercent = (gain) => `${Number((100 * gain).toPrecision(3))}%`;

/** Such as "400 flashes". `words` are the paradigm's, for one trial and for several. */
export const trialCount = (number, [one, several]) => `${number.toLocaleString("en")} ${number === 1 ? one : several}`;

/** What the rates of `stats` are over. */
export const basis = (stats, words) => (stats.over === "trials" ? trialCount(stats.trials, words) : count(stats.windows, "window"));

/** Why a signal is bad, by the name of the cause. */
export const CAUSES = {
  missing: "missing samples",
  flat: "flat channels",
  too_small: "too small a signal",
  too_large: "too large a signal",
  late: "a late source",
};

/** How many of what the rates of `stats` are over were left out for a bad signal, and why. Null if none was. */
export function leftOut(stats, words) {
  const counts = Object.entries(stats.left_out[stats.over]);
  if (!counts.length) return null;
  const total = counts.reduce((sum, [, number]) => sum + number, 0);
  return {
    counted: `${stats.over === "trials" ? trialCount(total, words) : count(total, "window")} left out`,
    why: counts.map(([cause, number]) => (counts.length > 1 ? `${number.toLocaleString("en")} for ` : "for ") + CAUSES[cause]).join(", "),
  };
}

/** The share of a speller's written characters that the jammer changed. */
export function changedCharacters({ clean, attacked }) {
  if (!attacked) return null;
  const written = [...attacked];
  return [...clean].filter((key, i) => key !== written[i]).length / written.length;
}
