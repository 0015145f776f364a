// @ts-check
/** Sends the camera's frames, and shows the lips and the hints that come back. */

import { get } from "./dom.js";
import { on, send, waiting } from "./server.js";

const LONGER_SIDE = 640;
const MOST_WAITING = 15; // frames; past this they are dropped, so that answers never lag
const STEADY = 600; // milliseconds for which a hint must hold, so that it does not flicker
const HINTS = {
  good: "I can see your lips",
  absent: "No face in view",
  far: "Too far. Come closer",
  dark: "Too dark. Add some light",
};
/** @type {Record<string, [string, string]>} */
const TROUBLES = {
  NotAllowedError: ["The camera was refused", "Allow it with the icon beside the address bar."],
  NotReadableError: ["The camera is in use", "Close the other program that is using it."],
  NotFoundError: ["No camera was found", "Plug one in, or switch it on."],
  ended: ["The camera has stopped", "Check that it is plugged in and switched on."],
};
TROUBLES.AbortError = TROUBLES.NotReadableError; // Firefox's name for it

const video = get("camera", HTMLVideoElement);
const canvas = document.createElement("canvas");
let wanted = false;
let latest = { hint: "", since: 0 };

/** @param {MediaStream | null} stream */
function use(stream) {
  if (video.srcObject instanceof MediaStream) video.srcObject.getTracks().forEach((t) => t.stop());
  video.srcObject = stream;
}

export async function startCamera() {
  wanted = true;
  get("camera-trouble").hidden = true;
  get("view").hidden = false;
  get("pause").textContent = "Pause";
  try {
    const ideal = { width: 640, height: 480, frameRate: 30, facingMode: "user" };
    const stream = await navigator.mediaDevices.getUserMedia({ video: ideal });
    stream.getVideoTracks()[0].onended = () => showTrouble("ended");
    use(stream);
    if (!wanted) use(null); // it was paused while the camera started
  } catch (error) {
    if (wanted) showTrouble(/** @type {Error} */ (error).name);
  }
}

export function stopCamera() {
  wanted = false;
  use(null);
  get("outline", SVGPathElement).removeAttribute("d");
  get("view").classList.remove("speaking", "poor");
  get("hint").textContent = "The camera is off";
  get("pause").textContent = "Resume";
}

/** @param {string} name */
function showTrouble(name) {
  stopCamera();
  const [title, advice] = TROUBLES[name] ?? ["The camera did not start", name];
  get("view").hidden = true;
  get("camera-trouble").hidden = false;
  get("camera-title").textContent = title;
  get("camera-advice").textContent = advice;
}

/** @type {VideoFrameRequestCallback} */
function capture(now, { captureTime, width, height }) {
  video.requestVideoFrameCallback(capture);
  if (waiting >= MOST_WAITING) return;
  const zoom = Math.min(1, LONGER_SIDE / Math.max(width, height));
  [canvas.width, canvas.height] = [Math.round(zoom * width), Math.round(zoom * height)];
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context?.drawImage(video, 0, 0, canvas.width, canvas.height);
  // toBlob waits for idle time, and so would deliver frames late and out of order.
  const jpeg = canvas.toDataURL("image/jpeg", 0.85).split(",")[1];
  send("frame", { time: (captureTime ?? now) / 1000, jpeg });
}

on("seen", ({ hint, speaking, contours }) => {
  if (!wanted) return;
  get("lips", SVGSVGElement).setAttribute("viewBox", `0 0 ${canvas.width} ${canvas.height}`);
  const path = contours.map((points) => `M${points.join(" ")}Z`).join("");
  get("outline", SVGPathElement).setAttribute("d", path);
  get("view").classList.toggle("speaking", speaking);
  if (hint !== latest.hint) latest = { hint, since: performance.now() };
  if (performance.now() - latest.since > STEADY && get("hint").textContent !== HINTS[hint]) {
    get("hint").textContent = HINTS[hint];
    get("view").classList.toggle("poor", hint !== "good");
  }
});

get("pause").onclick = () => (wanted ? stopCamera() : startCamera());
get("camera-retry").onclick = startCamera;
video.requestVideoFrameCallback(capture);
