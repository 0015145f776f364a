// @ts-check
/** Records phrases, and says how well they can be told apart. */

import { fill, get, make, quoted, toast } from "./dom.js";
import { on, send } from "./server.js";

const IDEAS = ["I am thirsty", "I am in pain", "Please call the nurse", "Thank you", "I love you"];
const input = get("phrase", HTMLInputElement);

/** @param {import("./server.js").Library} library */
function outlook({ phrases, state, ready, problem, expected, alike }) {
  if (problem) return `I could not learn the last change: ${problem}`;
  if (!phrases.length) return "Choose a phrase and mouth it five times. With two phrases, we can talk.";
  if (state === "learning") return "Learning…";
  if (!ready) return "Teach me one more phrase, and we can talk.";
  if (state === "testing") return "Ready to talk. I am testing myself on your takes…";
  if (expected === null) return "Ready to talk. With more takes I can say how well I expect to do.";
  const tenths = Math.min(9, Math.round(10 * expected)); // a few takes cannot promise more
  const advice = tenths < 8 && !alike.length ? " More takes will help." : "";
  return `Ready to talk. I expect to get about ${tenths} in 10 right.${advice}`;
}

on("library", (library) => {
  const warnings = library.alike.map((pair) => {
    const text = `${pair.map(quoted).join(" and ")} look alike. Add takes, or teach one in other words.`;
    return make("p", { className: "warning" }, text);
  });
  const known = library.phrases.map(({ name }) => name);
  const ideas = IDEAS.filter((idea) => known.length < IDEAS.length && !known.includes(idea));
  const button = (/** @type {string} */ phrase) =>
    make("button", { type: "button", onclick: () => send("record", { phrase }) }, phrase);
  fill(get("ideas"), ideas.map(button));
  fill(get("outlook"), [make("p", {}, outlook(library)), ...warnings]);
});

on("recording", ({ phrase, count, wanted }) => {
  const changed = get("recording").hidden === Boolean(phrase);
  get("recording").hidden = !phrase;
  get("new").hidden = Boolean(phrase);
  get("prompt").textContent = phrase;
  get("count").textContent = `${count} of ${wanted} takes`;
  Object.assign(get("progress"), { value: count, max: wanted });
  if (!changed) return;
  if (phrase) input.value = "";
  toast(count === wanted ? `That is ${count} takes. Thank you, you can rest.` : "");
  (phrase ? get("stop") : input).focus();
});

get("new").onsubmit = (event) => {
  event.preventDefault();
  send("record", { phrase: input.value });
};
get("stop").onclick = () => send("teach", {});
