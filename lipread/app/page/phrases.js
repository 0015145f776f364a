// @ts-check
/** The lists of phrases and of deleted takes: replaying, deleting, renaming and bringing back. */

import { fill, get, make, quoted, toast } from "./dom.js";
import { on, send } from "./server.js";

/** @import {Phrase, Take} from "./server.js" */

const player = get("player", HTMLVideoElement);
const ids = (/** @type {Take[]} */ takes) => ({ takes: takes.map(({ id }) => id) });

/** @param {string} what @param {Take[]} takes */
function remove(what, takes) {
  send("delete", ids(takes));
  toast(`Deleted ${what}.`, () => send("restore", ids(takes)));
}

/** @param {string} title @param {Take} take @param {boolean} deleted */
async function replay(title, take, deleted) {
  get("replay-title").textContent = title;
  get("replay-note").textContent = take.note;
  Object.assign(get("replay-action"), {
    textContent: deleted ? "Bring it back" : "Delete this take",
    className: deleted ? "" : "danger",
    onclick: () => (deleted ? send("restore", ids([take])) : remove("the take", [take])),
  });
  get("replay", HTMLDialogElement).showModal();
  const response = await fetch(`takes/${take.id}`);
  player.hidden = !response.ok;
  if (response.ok) player.src = URL.createObjectURL(await response.blob());
}

/** @param {string} phrase */
function rename(phrase) {
  const input = get("name", HTMLInputElement);
  input.value = phrase;
  get("rename-form").onsubmit = ({ submitter }) => {
    if (submitter === get("rename-save")) send("rename", { phrase, to: input.value });
  };
  get("rename", HTMLDialogElement).showModal();
  input.select();
}

/** @param {Phrase} phrase @param {boolean} deleted */
function card({ name, takes }, deleted) {
  /** @param {string} text @param {() => void} onclick */
  const action = (text, onclick) =>
    make("button", { className: "quiet", ariaLabel: `${text}: ${name}`, onclick }, text);
  const actions = deleted
    ? [action("Bring back", () => send("restore", ids(takes)))]
    : [action("Rename", () => rename(name)), action("Remove", () => remove(quoted(name), takes))];
  const buttons = takes.map((take, index) => {
    const title = `Take ${index + 1}: ${name}`;
    const properties = {
      className: take.note ? "take doubtful" : "take",
      ariaLabel: take.note ? `${title}. ${take.note}` : title,
      value: take.id,
      onclick: () => replay(title, take, deleted),
    };
    return make("button", properties, `${take.note ? "!" : "▸"} ${index + 1}`);
  });
  if (!deleted) buttons.push(action("Add takes", () => send("record", { phrase: name })));
  const heading = make("div", { className: "row" }, make("h2", {}, make("bdi", {}, name)), ...actions);
  return make("li", { className: "card" }, heading, make("div", { className: "row" }, ...buttons));
}

on("library", ({ phrases, deleted }) => {
  fill(get("phrases"), phrases.map((phrase) => card(phrase, false)));
  fill(get("deleted"), deleted.map((phrase) => card(phrase, true)));
  get("bin").hidden = !deleted.length;
});

get("replay").onclose = () => {
  URL.revokeObjectURL(player.src);
  player.removeAttribute("src");
  player.load();
};
get("erase").onclick = () => {
  if (confirm("Erase the deleted takes? They cannot be brought back.")) send("erase", {});
};
