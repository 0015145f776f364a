// @ts-check
/** Connects, and switches between talking and teaching. */

import { startCamera, stopCamera } from "./camera.js";
import { get, toast } from "./dom.js";
import "./phrases.js";
import { connect, on, send } from "./server.js";
import { startTalking } from "./talk.js";
import "./teach.js";

const notice = get("closed", HTMLDialogElement);
let started = false;

/** @param {boolean} talking */
function setMode(talking) {
  get("talk").hidden = get("settings").hidden = !talking;
  get("teach").hidden = talking;
  get("to-talk").ariaPressed = String(talking);
  get("to-teach").ariaPressed = String(!talking);
  toast("");
  if (talking) startTalking();
  else send("teach", {});
}

/** @param {boolean} elsewhere */
function closed(elsewhere) {
  started = false;
  stopCamera();
  get("closed-title").textContent = elsewhere ? "lipread is open in another tab" : "lipread has stopped";
  get("closed-advice").textContent = elsewhere
    ? "Only one tab can use the camera at a time."
    : "Your takes are saved. Run “lipread app” again, and it will open a new page.";
  get("take-over").hidden = !elsewhere;
  notice.showModal();
}

/** Someone who talks hands free touches nothing, and the screen would go to sleep. */
function stayAwake() {
  navigator.wakeLock?.request().catch(() => {});
}

on("library", ({ phrases }) => {
  if (started) return;
  started = true;
  notice.close();
  setMode(phrases.length > 1);
  send("refresh", {});
  startCamera();
});
on("problem", ({ text }) => toast(text));

get("to-talk").onclick = () => setMode(true);
get("to-teach").onclick = () => setMode(false);
get("take-over").onclick = () => connect(true, closed);
notice.onclose = () => started || notice.showModal(); // the page behind it can do nothing
document.onvisibilitychange = stayAwake;
stayAwake();
connect(false, closed);
