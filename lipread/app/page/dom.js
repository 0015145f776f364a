// @ts-check
/** Small helpers for the page. Text only ever enters it as text. */

/**
 * @template {Element} [T=HTMLElement]
 * @param {string} id
 * @param {new () => T} [kind]
 * @returns {T}
 */
export function get(id, kind) {
  const found = document.querySelector(`#${id}`);
  if (!(found instanceof (kind ?? HTMLElement))) throw new TypeError(`#${id} is missing`);
  return /** @type {T} */ (found);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {(Node | string)[]} children
 */
export function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** A phrase within a sentence, whichever way its script runs. @param {string} phrase */
export const quoted = (phrase) => `“\u2068${phrase}\u2069”`;

/**
 * Replace an element's children if they differ, and keep the keyboard's place among them.
 * @param {HTMLElement} parent
 * @param {HTMLElement[]} children
 */
export function fill(parent, children) {
  if (parent.innerHTML === children.map((child) => child.outerHTML).join("")) return;
  const focused = parent.contains(document.activeElement) && document.activeElement;
  parent.replaceChildren(...children);
  if (!focused) return;
  const name = (/** @type {Element} */ element) => element.ariaLabel ?? element.textContent;
  const same = [...parent.querySelectorAll("button")].find((b) => name(b) === name(focused));
  (same ?? parent).focus({ preventScroll: true });
}

/**
 * A message that stays until it is dismissed or replaced, for some readers are slow.
 * @param {string} text
 * @param {() => void} [undo]
 */
export function toast(text, undo) {
  get("toast").hidden = !text;
  get("toast-text").textContent = text;
  get("undo").hidden = !undo;
  get("undo").onclick = () => (toast(""), undo?.());
  get("dismiss").onclick = () => toast("");
}
