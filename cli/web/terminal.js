// A shell in a sandbox. A browser cannot stream both ways, so it is a command in the background.

import { ask, lines, request, sandboxPath } from "./api.js";
import { complain, faint, h } from "./dom.js";

const SHELL = ["sh", "-c", "command -v bash >/dev/null && exec bash -l; exec sh -l"];
const HANG_UP = 1;

/** @param {HTMLElement} place @param {AbortSignal} signal @param {string} id */
async function converse(place, signal, id) {
  const { Terminal, FitAddon } = /** @type {any} */ (globalThis);
  if (!Terminal) throw new Error("This kiln was built without xterm.js; use `kiln shell`.");
  // A guest's hyperlinks lead nowhere.
  const terminal = new Terminal({ fontSize: 14, linkHandler: { activate() {} } });
  const fitter = new FitAddon.FitAddon();
  terminal.loadAddon(fitter);
  terminal.open(place);
  fitter.fit();
  // Tab is the shell's, so Shift+Tab is the way out.
  terminal.attachCustomKeyEventHandler(
    (/** @type {KeyboardEvent} */ event) => !(event.key === "Tab" && event.shiftKey),
  );
  terminal.focus();

  const size = () => ({ cols: terminal.cols, rows: terminal.rows });
  const body = { argv: SHELL, background: true, terminal: size() };
  const { pid } = await ask(sandboxPath(id, "/exec"), { body });
  const path = sandboxPath(id, `/processes/${pid}`);

  // One request at a time keeps the keys in order.
  let unsent = "";
  let sending = Promise.resolve();
  const send = (keys = "") => {
    unsent += keys;
    sending = sending.then(async () => {
      if (keys && !unsent) return;
      const input = { stdin: unsent || undefined, resize: size() };
      unsent = "";
      await ask(`${path}/input`, { body: input, signal });
    }).catch((error) => void (signal.aborted || complain(error)));
  };
  const listeners = [terminal.onData(send), terminal.onResize(() => send())];
  const sizer = new ResizeObserver(() => fitter.fit());
  const hangUp = () =>
    request(`${path}/signal`, { body: { signal: HANG_UP }, keepalive: true }).catch(() => {});
  sizer.observe(place);
  if (signal.aborted) hangUp();
  signal.addEventListener("abort", hangUp);
  try {
    const query = { output_encoding: "base64" };
    for await (const event of lines(await request(`${path}/output`, { signal, query }))) {
      if (event.type === "error") throw new Error(event.message);
      if (event.type !== "stdout") continue;
      const bytes = Uint8Array.from(atob(event.data), (character) => character.charCodeAt(0));
      await new Promise((written) => terminal.write(bytes, written));
    }
    signal.removeEventListener("abort", hangUp);
    terminal.write("\r\n[the shell has ended]");
  } finally {
    sizer.disconnect();
    listeners.forEach((listener) => listener.dispose());
  }
}

/** No address starts a shell by itself, as another site could lead here.
 * @param {HTMLElement} root @param {AbortSignal} signal @param {string} id */
export async function showTerminal(root, signal, id) {
  const holder = h("div");
  let replaced = new AbortController();
  // Each shell holds one of the six connections that a browser gives the page.
  const start = () => {
    replaced.abort();
    replaced = new AbortController();
    const ended = AbortSignal.any([signal, replaced.signal]);
    const place = h("div", { id: "terminal" });
    holder.replaceChildren(place);
    converse(place, ended, id).catch((error) => ended.aborted || complain(error));
  };
  const help = faint("Shift+Tab leaves the terminal. The shell ends when you leave this page.");
  const button = h("button", { click: start }, "Start a shell");
  root.append(h("div", { class: "row" }, button, help), holder);
}
