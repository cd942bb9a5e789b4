// Building the page. Every string becomes a text node: nothing here parses markup.

import { isForbidden } from "./api.js";

/** @typedef {Node | string | number | null | undefined | false} Child */

const RETRY_MS = 3000;

/** @param {string} character */
const spelt = (character) =>
  `<U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}>`;

/** Spells out what could hide or reorder the text around it. @param {string} text */
export const plain = (text) => text.replace(/(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, spelt);

/** For an approver: only printable ASCII stands for itself. @param {string} text */
export const exact = (text) =>
  text
    .replace(/[^ -~\n]|<(?=U\+)| $/gmu, spelt)
    .replace(/ {33,}|\n{4,}/g, (run) => spelt(run).replace(">", ` x${run.length}>`));

/** @param {Child[]} children */
const nodes = (children) =>
  children
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : plain(String(child))));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string | ((event: Event) => void)>} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "string") element.setAttribute(name, value);
    else element.addEventListener(name, value);
  }
  element.append(...nodes(children));
  return element;
}

/** Replaces what it holds, unless that is the same, and keeps the keyboard's place.
 * @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  const next = /** @type {Element} */ (parent.cloneNode());
  next.append(...nodes(children));
  if (next.isEqualNode(parent)) return;
  const focused = parent.contains(document.activeElement) && document.activeElement;
  parent.replaceChildren(...next.childNodes);
  if (focused) [...parent.querySelectorAll("a")].find((a) => a.isEqualNode(focused))?.focus();
}

/** @param {string} text @param {string[]} route */
export const link = (text, ...route) =>
  h("a", { href: `#/${route.map(encodeURIComponent).join("/")}` }, text);

/** @param {Child[]} children */
export const faint = (...children) => h("span", { class: "faint" }, ...children);

/**
 * @template T
 * @param {T[] & {more?: boolean}} items @param {string} none
 * @param {Record<string, (item: T) => Child>} columns
 */
export function table(items, none, columns) {
  if (!items.length) return h("p", {}, faint(none));
  const cells = Object.entries(columns);
  const row = (/** @type {T} */ item) =>
    h("tr", {}, ...cells.map(([label, cell]) => h("td", { "data-label": label }, cell(item))));
  return h(
    "table",
    {},
    items.more && h("caption", {}, faint(`Only the first ${items.length} are shown.`)),
    h("thead", {}, h("tr", {}, ...cells.map(([label]) => h("th", { scope: "col" }, label)))),
    h("tbody", {}, ...items.map(row)),
  );
}

/** Those that have a value. @param {Record<string, Child>} values */
export const facts = (values) =>
  h(
    "dl",
    {},
    ...Object.entries(values).flatMap(([name, value]) =>
      value ? [h("dt", {}, name), h("dd", {}, value)] : [],
    ),
  );

/** @param {number} bytes */
export function amount(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${unit}`;
}

/** @param {string} time */
export function when(time) {
  const date = new Date(time);
  const today = date.toDateString() === new Date().toDateString();
  return today ? date.toLocaleTimeString() : date.toLocaleString();
}

/** Shows an error at the top of the page, or with none clears it. @param {unknown} [error] */
export function complain(error) {
  const text = error instanceof Error ? error.message : "";
  fill(/** @type {Element} */ (document.getElementById("trouble")), text);
}

/**
 * Does the work over and over, until the view is left, it returns false, or it is forbidden.
 * @param {number} gap_ms @param {AbortSignal} signal @param {() => Promise<unknown>} work
 */
export async function repeat(gap_ms, signal, work) {
  for (let failed = false; !signal.aborted; ) {
    try {
      if ((await work()) === false) return;
      if (failed) complain();
      failed = false;
    } catch (error) {
      failed = true;
      if (!signal.aborted) complain(error);
      if (isForbidden(error)) return;
    }
    await new Promise((wake) => setTimeout(wake, failed ? RETRY_MS : gap_ms));
  }
}
