// The JavaScript and TypeScript kernel. ../kernel.py has the protocol.
import { Console } from "node:console";
import { createRequire } from "node:module";
import { Socket } from "node:net";
import process from "node:process";
import { createInterface } from "node:readline";
import { inspect, types } from "node:util";
import { constants, runInThisContext } from "node:vm";

import { evaluate } from "./evaluate.js";
import { reseed } from "./random.js";
import { IMPORT, withoutImports, withoutTypes } from "./source.js";

/**
 * @typedef {object} Cell
 * @property {number} number
 * @property {number} count
 * @property {string} code
 * @property {string} seed
 * @property {string | null} cwd
 * @property {Record<string, string>} env
 * @property {Record<string, string>} lasting_env
 */

const CHANNEL = 3;
const OUR_FRAMES = /\n +at .*(node:inspector|node:vm|kiln_interpreter\/javascript)[^]*/;

const channel = new Socket({ fd: CHANNEL });
const log = new Console(process.stderr);
const { stringify, parse } = JSON;
/** @type {string | undefined} */
let seed;
let interrupt = () => {};

/** @param {object} event */
function send(event) {
  channel.write(stringify(event) + "\n");
}

/** @param {unknown} value */
function resultOf(value) {
  const text = typeof value === "string" ? value : inspect(value, { depth: 4 });
  const result = { type: "result", is_main_result: true, text, extra: {} };
  const plain = Array.isArray(value) || Object(value).constructor === Object;
  try {
    return value && plain ? { ...result, json: parse(stringify(value)) } : result;
  } catch {
    return result;
  }
}

/** @param {unknown} thrown */
function errorOf(thrown) {
  if (!types.isNativeError(thrown) && !(thrown instanceof Error)) {
    const value = typeof thrown === "string" ? thrown : inspect(thrown);
    return { type: "error", name: "Error", value, traceback: `Uncaught ${value}` };
  }
  const traceback = String(thrown.stack).replace(OUR_FRAMES, "");
  return { type: "error", name: String(thrown.name), value: String(thrown.message), traceback };
}

/** Modules are found from the directory that the cell starts in. */
function provideModules() {
  const filename = `${process.cwd()}/cell.js`;
  const importModuleDynamically = constants.USE_MAIN_CONTEXT_DEFAULT_LOADER;
  const load = runInThisContext("(name, options) => import(name, options)", {
    filename,
    importModuleDynamically,
  });
  Object.assign(globalThis, { require: createRequire(filename), [IMPORT]: load });
}

/** @param {Cell} cell */
async function run(cell) {
  if (cell.seed !== (seed ??= cell.seed)) reseed();
  seed = cell.seed;
  if (cell.cwd) process.chdir(cell.cwd);
  provideModules();

  const code = process.argv[2] === "typescript" ? withoutTypes(cell.code) : cell.code;
  const script = withoutImports(code);
  const interrupted = new Promise((_, reject) => {
    interrupt = () => reject(new Error("the cell was interrupted"));
  });
  const began = () => send({ type: "began", number: cell.number });
  const value = await Promise.race([evaluate(script, `cell-${cell.count}`, began), interrupted]);
  if (value !== undefined) send(resultOf(value));
}

/** @param {Cell} cell */
async function serve(cell) {
  Object.assign(process.env, cell.lasting_env);
  const before = Object.keys(cell.env).map((name) => ({ name, value: process.env[name] }));
  Object.assign(process.env, cell.env);
  try {
    await run(cell);
  } catch (thrown) {
    send(errorOf(thrown));
  }
  for (const { name, value } of before) {
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
  send({ type: "done", number: cell.number });
}

process.on("SIGINT", () => interrupt());
process.on("uncaughtException", (error) => log.error("Uncaught", error));
// Or output that does not fit the pipe would arrive after the cell's end.
for (const stream of [process.stdout, process.stderr]) Object(stream)._handle.setBlocking(true);

send({ type: "done", number: 0 });
for await (const line of createInterface({ input: channel })) await serve(parse(line));
process.exit();
