// @ts-check
/** Speaks in the browser's offline voices. The others would send the phrase over the network. */

import { fill, get, make } from "./dom.js";

const select = get("voice", HTMLSelectElement);
const offline = () => speechSynthesis.getVoices().filter((voice) => voice.localService);

/** @param {string} phrase */
export function speak(phrase) {
  const voice = offline().find(({ voiceURI }) => voiceURI === select.value);
  if (!voice) return;
  const utterance = new SpeechSynthesisUtterance(phrase);
  Object.assign(utterance, { voice, lang: voice.lang });
  speechSynthesis.speak(utterance);
}

function listVoices() {
  const voices = offline();
  const options = voices.map(({ name, voiceURI }) => make("option", { value: voiceURI }, name));
  fill(select, voices.length ? options : [make("option", {}, "None installed")]);
  const language = navigator.language.split("-")[0];
  const chosen =
    voices.find(({ voiceURI }) => voiceURI === localStorage.voice) ??
    voices.find((voice) => voice.default) ??
    voices.find(({ lang }) => lang.startsWith(language));
  if (chosen) select.value = chosen.voiceURI;
  warn();
}

function warn() {
  const text = !offline().length
    ? "This browser has no offline voice, so phrases are shown and not spoken."
    : navigator.userActivation.hasBeenActive
      ? ""
      : "Tap anywhere, or press a key, so that the browser lets me speak.";
  Object.assign(get("voice-trouble"), { hidden: !text, textContent: text });
}

select.onchange = () => (localStorage.voice = select.value);
speechSynthesis.onvoiceschanged = listVoices;
addEventListener("click", warn, { once: true });
addEventListener("keyup", warn);
listVoices();
