// The pool and its latency, over the last two minutes.

import { ask, isForbidden, request } from "./api.js";
import { CHART_SAMPLES, chart } from "./chart.js";
import { amount, faint, fill, h, repeat, table } from "./dom.js";

const EVERY_MS = 2000;
const START = /^kiln_start_duration_seconds_(sum|count|bucket)\{start="\w+"(?:,le="(.*)")?\} (.*)/;
const RUN =
  /^kiln_operation_duration_seconds_(sum|count|bucket)\{operation="run"(?:,le="(.*)")?\} (.*)/;

/** @typedef {Map<string, number>} Histogram "sum", "count", and each bucket by its bound */
/** @typedef {{node: any, start: Histogram, run: Histogram}} Sample */

/** @type {Sample[]} */
const samples = [];

/** @param {string} page @param {RegExp} pattern */
function histogram(page, pattern) {
  /** @type {Histogram} */
  const all = new Map();
  for (const line of page.split("\n")) {
    const [, kind, bound = kind, value] = pattern.exec(line) ?? [];
    if (kind) all.set(bound, (all.get(bound) ?? 0) + Number(value));
  }
  return all;
}

/** @param {Histogram} from @param {Histogram} to @param {string} name */
const growth = (from, to, name) => (to.get(name) ?? NaN) - (from.get(name) ?? NaN);

/** @param {"start" | "run"} kind */
const means = (kind) =>
  samples.map((sample, i) => {
    const before = samples[Math.max(i - 1, 0)][kind];
    const count = growth(before, sample[kind], "count");
    return count > 0 ? (1000 * growth(before, sample[kind], "sum")) / count : NaN;
  });

/** The bound of the bucket that holds it. @param {"start" | "run"} kind @param {number} share */
function percentile(kind, share) {
  const to = samples[samples.length - 1][kind];
  const from = samples.find((sample) => sample[kind].size)?.[kind] ?? to;
  const count = growth(from, to, "count");
  const bound = [...to.keys()].find((name) => growth(from, to, name) >= share * count);
  if (!(count > 0)) return "–";
  return bound === "+Inf" ? "over 5 min" : `≤ ${Number(bound) * 1000} ms`;
}

/** @param {any} node */
function stateOf(node) {
  if (node.state.locked) return "locked";
  if (node.draining) return "draining";
  return node.ready ? "ready" : (node.problem ?? "starting");
}

/** @param {any} node */
function view(node) {
  const tiles = {
    "warm slots": node.slots.warm,
    running: node.slots.busy,
    queued: node.queued,
    [`of ${amount(node.pool.memory_bytes)} reserved`]: amount(node.pool.reserved_bytes),
    "wait for a slot, p99": percentile("start", 0.99),
    "a run, p50": percentile("run", 0.5),
  };
  const tile = (/** @type {[string, any]} */ [name, value]) =>
    h("div", { class: "card" }, h("b", {}, value), faint(name));
  return [
    h("h1", {}, node.name, " ", faint(stateOf(node))),
    h("p", {}, faint(`kiln ${node.version} · ${amount(node.state.free_bytes)} of disk free`)),
    ...node.warnings.map((/** @type {string} */ text) => h("p", { class: "bad" }, text)),
    h("div", { class: "tiles" }, ...Object.entries(tiles).map(tile)),
    h(
      "div",
      { class: "charts" },
      chart("Slots", "", {
        running: samples.map((s) => s.node.slots.busy),
        warm: samples.map((s) => s.node.slots.warm),
        queued: samples.map((s) => s.node.queued),
      }),
      chart("Mean latency", " ms", { "a run": means("run"), "wait for a slot": means("start") }),
    ),
    table(/** @type {any[]} */ (node.templates), "The pool has not started.", {
      Template: (t) => t.name,
      State: (t) => t.error ?? t.state,
      Size: (t) => t.cpus > 0 && `${t.cpus} CPU, ${amount(t.memory_bytes)}`,
      Warm: (t) => `${t.slots.warm} of ${t.warm_target}`,
      Running: (t) => t.slots.busy,
    }),
  ];
}

/** @param {HTMLElement} root @param {AbortSignal} signal */
export async function showPool(root, signal) {
  let note = "";
  let forbidden = false;
  samples.length = 0;
  await repeat(EVERY_MS, signal, async () => {
    const node = await ask("/v1/node", { signal });
    let page = "";
    try {
      if (!forbidden) [page, note] = [await (await request("/metrics", { signal })).text(), ""];
    } catch (error) {
      if (signal.aborted) return;
      forbidden = isForbidden(error);
      note = `No latency: ${/** @type {Error} */ (error).message}`;
    }
    samples.push({ node, start: histogram(page, START), run: histogram(page, RUN) });
    samples.splice(0, samples.length - CHART_SAMPLES);
    fill(root, ...view(node), h("p", {}, faint(note)));
  });
}
