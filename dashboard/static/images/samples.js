// The sample pictures that an attack page offers.

import { read } from "../api.js";
import { byId, element, setList } from "../dom.js";

/** Show a button for each sample, and give them all. The easy ones have to wait for their model. */
export async function offerSamples(easy, take) {
  const samples = await read(`/api/images/samples?easy=${easy}`);
  setList("samples", samples, (sample) => {
    const picture = element("img", { src: `/api/images/samples/${sample.name}`, alt: sample.name });
    return element("button", { type: "button", value: sample.name, onclick: () => take(sample) }, picture);
  });
  return samples;
}

export function markSample(name) {
  for (const button of byId("samples").children) button.ariaPressed = String(button.value === name);
}
