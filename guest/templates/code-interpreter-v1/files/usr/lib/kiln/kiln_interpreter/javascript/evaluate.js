// Runs code as a browser's console does: it may await, and declare a name again.
import { Session } from "node:inspector";
import { runInThisContext } from "node:vm";

const KEEP = Symbol.for("kiln.keep");
const objectGroup = "cell";

const session = new Session();
session.connect();

/**
 * The inspector hands out descriptions of values. This gets the value itself.
 * @param {import("node:inspector").Runtime.RemoteObject} remote
 * @returns {unknown}
 */
function valueOf({ objectId, value, unserializableValue }) {
  if (unserializableValue) return runInThisContext(unserializableValue);
  if (!objectId) return value;
  const functionDeclaration = 'function (value) { globalThis[Symbol.for("kiln.keep")] = value }';
  session.post("Runtime.callFunctionOn", {
    objectId,
    functionDeclaration,
    arguments: [{ objectId }],
  });
  const kept = Reflect.get(globalThis, KEEP);
  Reflect.deleteProperty(globalThis, KEEP);
  session.post("Runtime.releaseObjectGroup", { objectGroup });
  return kept;
}

/**
 * Gives the value of the last expression, awaited. SIGINT ends what runs before the first await.
 * @param {string} code
 * @param {string} name for stack traces
 * @param {() => void} began is called once SIGINT would do so
 * @returns {Promise<unknown>}
 */
export function evaluate(code, name, began) {
  const expression = `${code}\n//# sourceURL=${name}`;
  const order = { expression, objectGroup, replMode: true, awaitPromise: true };

  return new Promise((resolve, reject) => {
    const start = () => {
      began();
      session.post("Runtime.evaluate", order, (error, reply) => {
        const answer = /** @type {import("node:inspector").Runtime.EvaluateReturnType} */ (reply);
        if (error) reject(error);
        else (answer.exceptionDetails ? reject : resolve)(valueOf(answer.result));
      });
    };
    Reflect.set(globalThis, KEEP, start);
    runInThisContext('globalThis[Symbol.for("kiln.keep")]()', { breakOnSigint: true });
  });
}
