// Shows the view that the address names. Each gets a signal that ends its work when it is left.

import { isForbidden, list, takeKey } from "./api.js";
import { showApprovals } from "./approvals.js";
import { complain, fill, h } from "./dom.js";
import { showPool } from "./pool.js";
import { showRefusals } from "./refusals.js";
import { showSandboxes } from "./sandboxes.js";
import { showStorage } from "./storage.js";
import { showTasks } from "./tasks.js";

const PENDING_EVERY_MS = 3000;

/** @typedef {(root: HTMLElement, signal: AbortSignal, ...rest: string[]) => Promise<void>} View */

/** @type {Map<string, View>} */
const views = new Map([
  ["pool", showPool],
  ["sandboxes", showSandboxes],
  ["tasks", showTasks],
  ["refusals", showRefusals],
  ["approvals", showApprovals],
  ["storage", showStorage],
]);
const main = /** @type {HTMLElement} */ (document.querySelector("main"));
let leaving = new AbortController();

async function show() {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  takeKey();
  complain();
  try {
    const [, asked, ...rest] = location.hash.split("/").map(decodeURIComponent);
    const name = views.has(asked) ? asked : "pool";
    for (const tab of document.querySelectorAll("header a")) {
      if (tab.getAttribute("href") === `#/${name}`) tab.setAttribute("aria-current", "page");
      else tab.removeAttribute("aria-current");
    }
    const root = h("div");
    main.replaceChildren(root);
    await views.get(name)?.(root, signal, ...rest);
  } catch (error) {
    if (!signal.aborted) complain(error);
  }
}

async function countPending() {
  let count = 0;
  try {
    count = (await list("approvals", new AbortController().signal)).length;
  } catch (error) {
    if (isForbidden(error)) return;
  } finally {
    fill(/** @type {Element} */ (document.getElementById("pending")), count || "");
    document.title = count ? `(${count}) kiln` : "kiln";
  }
  setTimeout(countPending, PENDING_EVERY_MS);
}

addEventListener("hashchange", () => {
  main.focus({ preventScroll: true });
  show();
});
addEventListener("pagehide", () => leaving.abort());
addEventListener("pageshow", (event) => event.persisted && show());
show();
countPending();
