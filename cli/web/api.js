// The node, by way of the tunnel. The key travels in a header, which no other site can set.

const KEY = /^#key=(\w+)$/;
const PAGES_MAX = 20;

/** Takes the key out of the address, where it would stay in the history. */
export function takeKey() {
  const given = KEY.exec(location.hash);
  if (given) {
    sessionStorage.setItem("key", given[1]);
    history.replaceState(null, "", "#/pool");
  }
}

/**
 * @typedef {{signal?: AbortSignal, body?: object, method?: string, range?: string,
 *   query?: Record<string, string | number>, keepalive?: boolean}} Options
 */

/** Throws the node's own words unless it succeeds. @param {string} path @param {Options} options */
export async function request(path, { signal, body, method, range, query = {}, keepalive } = {}) {
  const pairs = Object.entries(query).map(
    ([name, value]) => `${name}=${encodeURIComponent(value)}`,
  );
  const headers = new Headers({ "X-API-Key": sessionStorage.getItem("key") ?? "" });
  if (range) headers.set("Range", `bytes=${range}`);
  const reply = await fetch(path + (pairs.length ? `?${pairs.join("&")}` : ""), {
    method: method ?? (body ? "POST" : "GET"),
    body: body && JSON.stringify(body),
    cache: "no-store",
    headers,
    signal,
    keepalive,
  }).catch((error) => {
    throw signal?.aborted ? error : new Error("No answer: is `kiln console` still running?");
  });
  if (!reply.ok) throw new Error((await reply.json()).message, { cause: reply.status });
  return reply;
}

/** Asking again would not help, and the node records each try. @param {unknown} error */
export const isForbidden = (error) => error instanceof Error && error.cause === 403;

/** @param {string} path @param {Options} [options] @returns {Promise<any>} */
export async function ask(path, options) {
  const reply = await request(path, options);
  return reply.status === 204 ? null : reply.json();
}

/** The first pages of /v1/NAME. @param {string} name @param {AbortSignal} signal */
export async function list(name, signal) {
  /** @type {any[] & {more?: boolean}} */
  const all = [];
  /** @type {Record<string, string>} */
  let query = {};
  for (let pages = 0; pages < PAGES_MAX; pages++) {
    const page = await ask(`/v1/${name}`, { signal, query });
    all.push(...page[name]);
    all.more = Boolean(page.next);
    if (!page.next) break;
    query = { after: page.next };
  }
  return all;
}

/** @param {string} id @param {string} rest */
export const sandboxPath = (id, rest = "") => `/v1/sandboxes/${encodeURIComponent(id)}${rest}`;

/** A reply of one JSON object a line. @param {Response} reply @returns {AsyncGenerator<any>} */
export async function* lines(reply) {
  const reader = reply.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; (piece = await reader?.read()) && !piece.done; ) {
    const whole = (rest + piece.value).split("\n");
    rest = whole.pop() ?? "";
    for (const line of whole) if (line.trim()) yield JSON.parse(line);
  }
}

/**
 * Gives a function that waits for the audit log's next records, from among its last so many.
 * @param {Record<string, string>} filter @param {number} last @param {AbortSignal} signal
 */
export function follower(filter, last, signal) {
  let after = -1;
  let wait_ms = 0;
  return async () => {
    if (after < 0) {
      const newest = await ask("/v1/audit", { signal, query: { limit: 0 } });
      after = Math.max(newest.next - last, 0);
    }
    const page = await ask("/v1/audit", { signal, query: { ...filter, after, wait_ms } });
    after = page.next;
    wait_ms = page.more ? 0 : 20000;
    return /** @type {any[]} */ (page.records);
  };
}
