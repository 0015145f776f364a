// @ts-check
/** Shows and speaks answers, and takes corrections. */

import { fill, get, make, quoted, toast } from "./dom.js";
import { on, send } from "./server.js";
import { speak } from "./voice.js";

const strictness = get("strictness", HTMLInputElement);
/** @type {import("./server.js").Answer | undefined} */
let answer;
/** @type {import("./server.js").Library | undefined} */
let library;
/** @type {string[]} The phrases before this answer, for a listener who looked away. */
let earlier = [];

export function startTalking() {
  answer = undefined;
  sendStrictness();
  show();
}

function sendStrictness() {
  localStorage.strictness = strictness.value;
  send("talk", { strictness: strictness.valueAsNumber });
}

function headline() {
  if (answer) return answer.phrase ?? (answer.choices.length ? "Did you mean…" : "I did not understand");
  if (library?.ready) return "Mouth a phrase, and I will say it";
  return library?.state === "learning" ? "Getting ready…" : "Teach me two phrases first";
}

/** @param {string} phrase */
function correct(phrase) {
  if (!answer) return;
  send("correct", { answer: answer.id, phrase });
  answer = { ...answer, phrase, choices: [] };
  speechSynthesis.cancel(); // the wrong phrase may still be sounding
  speak(phrase);
  show();
}

function show() {
  const choice = (/** @type {string} */ name) =>
    make("button", { dir: "auto", onclick: () => correct(name) }, name);
  const choosing = get("choices").contains(document.activeElement);
  if (get("said").textContent !== headline()) get("said").textContent = headline();
  get("said").classList.toggle("phrase", Boolean(answer?.phrase));
  get("repeat").hidden = !answer?.phrase;
  get("correct").hidden = !answer;
  get("earlier").textContent = earlier.length ? `Before: ${earlier.map(quoted).join(", ")}` : "";
  fill(get("choices"), answer?.choices.map(choice) ?? []);
  fill(get("corrections"), library?.phrases.map(({ name }) => choice(name)) ?? []);
  if (choosing && answer?.phrase) get("repeat").focus();
}

on("answer", (message) => {
  if (answer?.phrase) earlier = [answer.phrase, ...earlier].slice(0, 3);
  answer = message;
  if (answer.phrase) speak(answer.phrase);
  get("said").textContent = ""; // so that a screen reader repeats a repeated answer
  show();
});
on("library", (message) => ((library = message), show()));
on("corrected", ({ phrase, take }) =>
  toast(`Kept as a take of ${quoted(phrase)}.`, () => send("delete", { takes: [take] })),
);

get("repeat").onclick = () => answer?.phrase && speak(answer.phrase);
strictness.value = localStorage.strictness ?? strictness.value;
strictness.oninput = sendStrictness;
