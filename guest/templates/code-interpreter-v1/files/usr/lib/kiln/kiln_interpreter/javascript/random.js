// V8's generator cannot be given a new seed, so a copy of the kernel gets another generator.
import { closeSync, openSync, readSync } from "node:fs";

const words = new Uint32Array(2048);
let used = words.length;

// Not from node:crypto, whose state was copied too.
function refill() {
  const source = openSync("/dev/urandom", "r");
  readSync(source, words);
  closeSync(source);
  used = 0;
}

function random() {
  if (used === words.length) refill();
  return (words[used++] * 2 ** 21 + (words[used++] >>> 11)) / 2 ** 53;
}

/** @type {() => number} */
let ours = Math.random;

/** A generator that code has put in its place stays. */
export function reseed() {
  used = words.length;
  if (Math.random === ours) Math.random = ours = random;
}
