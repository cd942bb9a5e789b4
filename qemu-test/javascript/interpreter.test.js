// The code interpreter's SDK against a node. test_interpreter.py runs this under `kiln tunnel`.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { env } from "node:process";
import { after, before, test } from "node:test";

import { Sandbox, TimeoutError } from "@e2b/code-interpreter";

let sandbox;

before(async () => {
  assert.match(env.E2B_API_URL ?? "", /^http:\/\/127\.0\.0\.1:/, "run this under `kiln tunnel`");
  sandbox = await Sandbox.create({ timeoutMs: 900_000 });
});

after(() => sandbox?.kill());

test("a CSV is analysed over several cells and drawn", async () => {
  await sandbox.files.write("days.csv", "day,visits\n2025-03-01,3\n2025-03-05,8\n2025-03-06,5\n");
  await sandbox.runCode("import pandas as pd; days = pd.read_csv('days.csv', parse_dates=[0])");
  assert.equal((await sandbox.runCode("int(days.visits.sum())")).text, "16");
  const [figure] = (await sandbox.runCode("days.plot(x='day');")).results;
  assert.equal(Buffer.from(figure.png, "base64").toString("latin1", 1, 4), "PNG");
  assert.deepEqual(figure.chart.elements[0].points[1], ["2025-03-05T00:00:00+00:00", 8]);
});

test("JavaScript keeps its state through an error and a timeout", async () => {
  const context = await sandbox.createCodeContext({ language: "javascript", cwd: "/tmp" });
  await sandbox.runCode("import path from 'path'; const at = await path.resolve('a')", { context });
  assert.equal((await sandbox.runCode("missing", { context })).error.name, "ReferenceError");
  await assert.rejects(sandbox.runCode("for (;;);", { context, timeoutMs: 3000 }), TimeoutError);
  assert.deepEqual((await sandbox.runCode("({ at })", { context })).results[0].json, {
    at: "/tmp/a",
  });
  await sandbox.removeCodeContext(context);
});
