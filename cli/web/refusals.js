// The connections that the node has refused, each with the rule that would allow it.

import { follower } from "./api.js";
import { faint, fill, h, link, repeat, table, when } from "./dom.js";

const RECENT_RECORDS = 100000;
const ROWS_MAX = 200;

/** A guest chose the host, and a person may paste this, so it is never a wildcard or shell text.
 * @param {any} record */
function ruleFor({ host, port }) {
  if (!/^[a-z0-9_][a-z0-9._-]*$|^[0-9a-f:]+$/i.test(host ?? "")) return null;
  const name = host.includes(":") ? `[${host}]` : host;
  return port ? `${name}:${port}` : name;
}

/** @param {any} record */
function cure(record) {
  const rule = ruleFor(record);
  const { reason } = record;
  const advice = (/** @type {string} */ text, /** @type {string} */ where) =>
    h("span", {}, h("code", {}, text), " ", faint(where));
  if (!rule) return faint("no rule can name it");
  const [list, option] = [`{allow: ["${rule}"]}`, `--allow '${rule}'`];
  if (record.rule) return advice(`network: ${list}`, "in that policy, with no deny for it");
  // What the node lacks then is an address that the record does not have.
  if (/^its address .*egress\.allow|sandbox's proxy/.test(reason)) return faint("see the reason");
  if (/egress\.allow/.test(reason)) return advice(`egress: ${list}`, "in the node's configuration");
  if (/parent's|ancestor's/.test(reason)) return advice(option, "for the sandbox above it");
  if (/allow list|--allow|allow the name/.test(reason)) return advice(option, "for the sandbox");
  return faint("none: see the reason");
}

/** @param {HTMLElement} root @param {AbortSignal} signal */
export async function showRefusals(root, signal) {
  /** @type {Map<string, any>} */
  const rows = new Map();
  const next = follower({ action: "egress" }, RECENT_RECORDS, signal);
  await repeat(500, signal, async () => {
    for (const record of await next()) {
      const key = JSON.stringify([record.sandbox, record.host, record.port, record.reason]);
      const count = (rows.get(key)?.count ?? 0) + (record.repeats ?? 1);
      rows.delete(key);
      rows.set(key, { ...record, count });
    }
    for (const old of [...rows.keys()].slice(0, -ROWS_MAX)) rows.delete(old);
    fill(
      root,
      h("h1", {}, "Refused connections"),
      table([...rows.values()].reverse(), "None lately.", {
        When: (r) => when(r.time) + (r.count > 1 ? ` ×${r.count}` : ""),
        Sandbox: (r) => r.sandbox && link(r.sandbox, "sandboxes", r.sandbox),
        To: (r) => h("code", {}, r.host, r.port && `:${r.port}`),
        Reason: (r) => r.reason,
        "To allow it": cure,
      }),
    );
  });
}
