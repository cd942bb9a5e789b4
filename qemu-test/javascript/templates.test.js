// Building templates with the E2B SDK. test_e2b_builds.py runs this under `kiln tunnel`.
import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { env } from "node:process";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { BuildError, Sandbox, Template, waitForFile } from "e2b";

const NAME = "from-js";
const context = mkdtempSync(join(tmpdir(), "kiln-js-"));

before(() => {
  assert.match(env.E2B_API_URL ?? "", /^http:\/\/127\.0\.0\.1:/, "run this under `kiln tunnel`");
});

after(async () => {
  rmSync(context, { recursive: true });
  await Sandbox.deleteSnapshot(NAME);
});

function recipe() {
  return Template({ fileContextPath: context })
    .fromBaseImage()
    .setWorkdir("/app")
    .copy("src", "src")
    .copy("*.json", "/app/", { gzip: false })
    .setEnvs({ WHO: "js" })
    .runCmd("echo built by $WHO as $(whoami) | tee /built", { user: "root" })
    .setStartCmd("touch /tmp/up; sleep 100000", waitForFile("/tmp/up"));
}

test("a template is built, tagged and used", async () => {
  mkdirSync(join(context, "src"));
  writeFileSync(join(context, "src/a.txt"), "a\n");
  writeFileSync(join(context, "b.json"), "b\n");
  const lines = [];
  const onBuildLogs = (entry) => lines.push(entry.message);
  const built = await Template.build(recipe(), `${NAME}:v1`, { memoryMB: 128, onBuildLogs });
  assert.ok(lines.includes("built by js as root"), lines.join("\n"));

  assert.equal(await Template.exists(NAME), true);
  await assert.rejects(Sandbox.create(NAME), /default/);
  await assert.rejects(Template.assignTags(`${NAME}:v1`, ":bad"), /tag/);
  assert.equal((await Template.assignTags(`${NAME}:v1`, "default")).buildId, built.buildId);
  await Template.removeTags(NAME, "v1");
  assert.deepEqual((await Template.getTags(built.templateId)).map(({ tag }) => tag), ["default"]);

  const sandbox = await Sandbox.create(built.templateId);
  const { stdout } = await sandbox.commands.run("cat src/a.txt b.json /built; pgrep -cx sleep");
  assert.equal(stdout, "a\nb\nbuilt by js as root\n1\n");
  await sandbox.kill();
});

test("a build in the background takes its steps from the cache", async () => {
  const started = await Template.buildInBackground(recipe(), NAME, { memoryMB: 128 });
  const lines = [];
  let page;
  do {
    await sleep(200);
    page = await Template.getBuildStatus(started, { logsOffset: lines.length });
    lines.push(...page.logEntries.map((entry) => entry.message));
  } while (page.status === "building" || page.logEntries.length > 0);
  assert.equal(page.status, "ready");
  assert.ok(lines.length > 0 && !lines.includes("built by js as root"), lines.join("\n"));
});

test("a failure has the stack of its step", async () => {
  const failingStep = (template) => template.runCmd("exit 7");
  const template = failingStep(Template().fromTemplate("tiny").setEnvs({ A: "b" })).runCmd("true");
  await assert.rejects(Template.build(template, NAME, { memoryMB: 64 }), (error) => {
    assert.ok(error instanceof BuildError, error);
    assert.match(error.stack, /failingStep/);
    return true;
  });
});
