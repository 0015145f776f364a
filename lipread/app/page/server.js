// @ts-check
/**
 * The connection to `lipread app`, and the messages that cross it. See session.py.
 *
 * @typedef {{id: string, note: string | null}} Take
 * @typedef {{name: string, takes: Take[]}} Phrase
 * @typedef {object} Library
 * @prop {Phrase[]} phrases
 * @prop {Phrase[]} deleted
 * @prop {boolean} ready  whether there is a model
 * @prop {"learning" | "testing" | "done"} state
 * @prop {string | null} problem  why the last update failed
 * @prop {number | null} expected  the share of answers that should be right
 * @prop {[string, string][]} alike
 *
 * @typedef {"good" | "absent" | "far" | "dark"} Hint
 * @typedef {{hint: Hint, speaking: boolean, contours: number[][][]}} Seen
 * @typedef {{phrase: string | null, count: number, wanted: number}} Recording
 * @typedef {{id: number, phrase: string | null, choices: string[]}} Answer
 * @typedef {{phrase: string, take: string}} Corrected
 * @typedef {{library: Library, seen: Seen, recording: Recording, answer: Answer,
 *   corrected: Corrected, problem: {text: string}}} Incoming
 *
 * @typedef {{frame: {time: number, jpeg: string}, talk: {strictness: number}, teach: {},
 *   record: {phrase: string}, correct: {answer: number, phrase: string},
 *   delete: {takes: string[]}, restore: {takes: string[]}, rename: {phrase: string, to: string},
 *   erase: {}, refresh: {}}} Outgoing
 */

const ELSEWHERE = 4001;
const events = new EventTarget();
/** @type {WebSocket | undefined} */
let socket;
/** How many messages the server has yet to answer. */
export let waiting = 0;

/**
 * @param {boolean} takeOver  from another tab
 * @param {(elsewhere: boolean) => void} closed
 */
export function connect(takeOver, closed) {
  const address = new URL(takeOver ? "socket?take_over" : "socket", location.href);
  socket = new WebSocket(address.href.replace("http", "ws"));
  waiting = 0;
  socket.onclose = ({ code }) => closed(code === ELSEWHERE);
  socket.onmessage = ({ data }) => {
    const content = JSON.parse(data);
    if (Array.isArray(content)) waiting -= 1; // the replies to one message
    for (const detail of [content].flat()) events.dispatchEvent(new CustomEvent(detail.type, { detail }));
  };
}

/**
 * @template {keyof Incoming} Type
 * @param {Type} type
 * @param {(message: Incoming[Type]) => void} handle
 */
export function on(type, handle) {
  events.addEventListener(type, (event) => handle(/** @type {CustomEvent} */ (event).detail));
}

/**
 * @template {keyof Outgoing} Type
 * @param {Type} type
 * @param {Outgoing[Type]} content
 */
export function send(type, content) {
  if (socket?.readyState !== WebSocket.OPEN) return;
  socket.send(JSON.stringify({ type, ...content }));
  waiting += 1;
}
