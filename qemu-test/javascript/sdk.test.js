// The E2B SDK against a node. test_e2b_javascript.py runs this under `kiln tunnel`.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { randomBytes, randomUUID } from "node:crypto";
import { env } from "node:process";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import {
  AuthenticationError,
  CommandExitError,
  FileNotFoundError,
  Sandbox,
  SandboxNotFoundError,
  SandboxNotRunningError,
  Secret,
  Template,
  TimeoutError,
  Volume,
} from "e2b";

const LIFE_MS = 900_000;
const DEADLINE_MS = 120_000;
const ODD_NAMES = ["a b", "line\nbreak", "100%25", "a+b", 'say "é"', "日本語", "back\\slash"];

// The tests share it, because each one of base costs a refill.
let sandbox;

before(async () => {
  assert.match(env.E2B_API_URL ?? "", /^http:\/\/127\.0\.0\.1:/, "run this under `kiln tunnel`");
  sandbox = await Sandbox.create({ timeoutMs: LIFE_MS, envs: { WHOSE: "sandbox" } });
});

after(() => sandbox?.kill());

async function waitFor(check) {
  const end = Date.now() + DEADLINE_MS;
  while (!(await check())) {
    assert.ok(Date.now() < end, `waited in vain for ${check}`);
    await sleep(50);
  }
}

test("sandboxes are created together, listed, timed out and killed", async (t) => {
  const metadata = { "odd key&=": `100% + é ${randomUUID()}` };
  const made = await Promise.all([1, 2].map(() => Sandbox.create("tiny", { metadata })));
  t.after(() => Promise.all(made.map((each) => each.kill())));
  const pages = Sandbox.list({ query: { metadata }, limit: 1 });
  const found = [...(await pages.nextItems()), ...(await pages.nextItems())];
  assert.equal(pages.hasNext, false);
  const ids = (list) => list.map((each) => each.sandboxId).sort();
  assert.deepEqual(ids(found), ids(made));

  const [expiring, killed] = made;
  const info = await (await Sandbox.connect(expiring.sandboxId)).getInfo();
  assert.deepEqual([info.templateId, info.state, info.metadata], ["tiny", "running", metadata]);
  await expiring.setTimeout(1000);
  await waitFor(async () => !(await expiring.isRunning()));
  assert.deepEqual([await killed.kill(), await killed.kill()], [true, false]);
  await assert.rejects(Sandbox.connect(killed.sandboxId), SandboxNotFoundError);
  await assert.rejects(Sandbox.list({ apiKey: "e2b_00" }).nextItems(), AuthenticationError);
});

test("a command has its user, directory, environment and status", async () => {
  const script = 'echo "$USER $PWD $WHOSE"';
  assert.equal((await sandbox.commands.run(script)).stdout, "user /home/user sandbox\n");
  const options = { user: "root", cwd: "/etc", envs: { WHOSE: "command" } };
  await assert.rejects(sandbox.commands.run(`${script}; echo why >&2; exit 3`, options), {
    exitCode: 3,
    stdout: "root /etc command\n",
    stderr: "why\n",
  });
});

test("a background command is fed, left and connected to again", async () => {
  const { commands } = sandbox;
  const first = await commands.run("cat", { background: true, stdin: true });
  await first.sendStdin(Buffer.from("one é").subarray(0, -1));
  await waitFor(() => first.stdout === "one ");
  await first.sendStdin(Buffer.from("é").subarray(-1));
  await waitFor(() => first.stdout === "one é");
  await first.disconnect();

  assert.deepEqual((await commands.list()).map((each) => each.pid), [first.pid]);
  const again = await commands.connect(first.pid);
  const input = commands.streamInput(first.pid);
  await input.send("two ");
  await waitFor(() => again.stdout === "two ");
  await input.send("three");
  await input.close();
  await again.closeStdin();
  assert.equal((await again.wait()).stdout, "two three");
});

test("a command ends when it is killed, or its time is up", async () => {
  const killed = await sandbox.commands.run("sleep 1000", { background: true });
  assert.equal(await killed.kill(), true);
  await assert.rejects(killed.wait(), CommandExitError);
  await assert.rejects(sandbox.commands.run("sleep 1000", { timeoutMs: 1000 }), TimeoutError);
  await waitFor(async () => (await sandbox.commands.list()).length === 0);
});

test("a terminal is resized", async () => {
  let screen = "";
  const onData = (data) => (screen += Buffer.from(data));
  const terminal = await sandbox.pty.create({ cols: 80, rows: 24, onData });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size\n"));
  await waitFor(() => screen.includes("24 80\r\n"));
  await sandbox.pty.resize(terminal.pid, { cols: 100, rows: 30 });
  await sandbox.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(screen, /30 100\r\n/);
});

test("bytes come back as they were written, in each encoding", async () => {
  for (const how of [{}, { useOctetStream: true }, { gzip: true }]) {
    const data = randomBytes(100_000);
    await sandbox.files.write("deep/file", new Blob([data]).stream(), how);
    const back = await sandbox.files.read("deep/file", { format: "stream", gzip: how.gzip });
    assert.ok(data.equals(await new Response(back).bytes()), JSON.stringify(how));
  }
});

test("many files with odd names are written, listed, moved and removed", async () => {
  const { files } = sandbox;
  await files.writeFiles(ODD_NAMES.map((name) => ({ path: `odd/${name}`, data: name })));
  assert.equal((await files.rename("odd", "moved")).type, "dir");
  const entries = await files.list("moved");
  assert.deepEqual(entries.map((each) => each.name).sort(), ODD_NAMES.toSorted());
  for (const entry of entries) {
    assert.equal(await files.read(entry.path), entry.name);
    assert.equal(entry.size, Buffer.byteLength(entry.name));
  }
  await files.remove("moved");
  await assert.rejects(files.getInfo("moved"), FileNotFoundError);
});

test("a recursive watch sees what a command does", async () => {
  const seen = [];
  await sandbox.files.makeDir("watched/sub");
  const onEvent = (event) => seen.push(`${event.type} ${event.name}`);
  const watch = await sandbox.files.watchDir("watched", onEvent, { recursive: true });
  await sandbox.commands.run("echo text >watched/sub/file; rm watched/sub/file");
  await waitFor(() => seen.includes("remove sub/file"));
  await watch.stop();
  assert.deepEqual([...new Set(seen)], ["create sub/file", "write sub/file", "remove sub/file"]);
});

test("signed URLs need no key", async () => {
  const body = new FormData();
  body.append("file", new Blob(["signed"]));
  assert.ok((await fetch(await sandbox.uploadUrl("é 1+1"), { method: "POST", body })).ok);
  const download = async (useSignatureExpiration) =>
    fetch(await sandbox.downloadUrl("é 1+1", { useSignatureExpiration }));
  assert.equal(await (await download(600)).text(), "signed");
  const late = await download(-600);
  assert.equal(late.status, 401);
  assert.deepEqual(await late.json(), { code: 401, message: "signature is already expired" });
});

test("a server on the IPv6 loopback is reached with the traffic token", async () => {
  const program = `import socket
server = socket.create_server(("::1", 8000), family=socket.AF_INET6)
print("up")
peer = server.accept()[0]
peer.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + peer.recv(9999).split()[1])`;
  const server = await sandbox.commands.run('python3 -Sc "$PROGRAM"', {
    background: true,
    envs: { PROGRAM: program },
  });
  await waitFor(() => server.stdout);
  const headers = { "E2b-Sandbox-Id": sandbox.sandboxId, "E2b-Sandbox-Port": "8000" };
  const url = `${env.E2B_SANDBOX_URL}/page?a=b`;
  assert.equal((await fetch(url, { headers })).status, 403);
  headers["E2B-Traffic-Access-Token"] = sandbox.trafficAccessToken;
  assert.equal(await (await fetch(url, { headers })).text(), "/page?a=b");
  await server.wait();
});

test("a network is changed and shown, within the node's ceiling", async () => {
  const rules = { "a.test": [{ transform: { headers: { "X-Key": "hush" } } }] };
  await sandbox.updateNetwork({ allowOut: ["a.test"], denyOut: ["0.0.0.0/0"], rules });
  await assert.rejects(sandbox.updateNetwork({ allowOut: ["10.0.0.0/8"] }), /egress\.allow/);
  const { network } = await sandbox.getInfo();
  assert.deepEqual([network.allowOut, network.denyOut], [["a.test"], ["0.0.0.0/0"]]);
  assert.equal(network.rules["a.test"][0].transform.headers["X-Key"], "<hidden>");
});

test("a sandbox is paused, resumed, forked and made from a snapshot", async (t) => {
  const lifecycle = { onTimeout: "pause" };
  const source = await Sandbox.create("tiny", { timeoutMs: LIFE_MS, lifecycle });
  t.after(() => source.kill());
  await source.files.write("/note", "kept");
  assert.deepEqual([await source.pause(), await source.pause()], [true, false]);
  const info = await source.getInfo();
  assert.deepEqual([info.state, info.lifecycle.onTimeout], ["paused", "pause"]);
  assert.equal(await source.isRunning(), false);
  await assert.rejects(source.files.read("/note"), SandboxNotRunningError);
  await source.connect({ timeoutMs: LIFE_MS });

  const { snapshotId } = await source.createSnapshot();
  assert.equal((await source.listSnapshots().nextItems())[0].snapshotId, snapshotId);
  const copies = [...(await source.fork()), await Sandbox.create(snapshotId)];
  t.after(() => Promise.all(copies.map((each) => each.kill())));
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(snapshotId), false);
  for (const copy of copies) {
    assert.equal(await copy.files.read("/note"), "kept");
  }
});

test("what is not supported says so", async () => {
  for (const call of [
    () => Sandbox.create("tiny", { mcp: {} }),
    () => Template.build(Template().fromGCPRegistry("a.test/b", { serviceAccountJSON: {} }), "mine"),
  ]) {
    await assert.rejects(call, /not supported/, String(call));
  }
  assert.equal(await sandbox.isRunning(), true);
});

test("a volume is written, listed, read and destroyed", async () => {
  const volume = await Volume.create("js");
  const written = await volume.writeFile("/d/a b+é", "one", { force: true, mode: 0o600 });
  assert.deepEqual([written.type, written.size, written.mode], ["file", 3, 0o600]);
  assert.deepEqual(await volume.list("/d"), [written]);
  assert.equal(await volume.readFile(written.path), "one");
  assert.ok((await Volume.list()).some((each) => each.volumeId === volume.volumeId));

  const writer = await Sandbox.create("tiny", { volumeMounts: { "/data": volume } });
  const again = await Volume.connect(volume.volumeId);
  assert.equal(await writer.files.read(`/data${written.path}`), "one");
  await writer.files.write("/data/b", "two");
  assert.deepEqual(await again.readFile("b", { format: "bytes" }), new Uint8Array([116, 119, 111]));
  assert.equal((await again.makeDir("/e/f", { force: true })).type, "directory");
  assert.equal((await again.updateMetadata("/e/f", { uid: 7 })).uid, 7);
  assert.equal((await again.getInfo("/e/f")).gid, 1000);
  await again.remove("/e");
  assert.equal(await again.exists("/e"), false);
  await writer.kill();
  assert.equal(await Volume.destroy(volume.volumeId), true);
});

test("secrets are stored, listed and destroyed", async () => {
  const made = await Secret.create("JS-key", "one", { metadata: { a: "b" } });
  assert.equal((await Secret.update(made.secretId, "two")).version, 2);
  assert.deepEqual((await Secret.getInfo("js-key")).metadata, { a: "b" });
  assert.ok((await Secret.list().nextItems()).some((each) => each.secretId === made.secretId));
  assert.equal(await Secret.destroy("js-key"), true);
  assert.equal(await Secret.exists("js-key"), false);
});
