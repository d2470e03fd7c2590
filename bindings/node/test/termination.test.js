import assert from "node:assert/strict";
import childProcess from "node:child_process";
import { randomBytes } from "node:crypto";
import { getEventListeners } from "node:events";
import { closeSync, openSync, readdirSync, writeSync } from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { test } from "node:test";

import { run, runTool, spawn } from "pinfold";
import { TREE, alive, directory, host, shell, treeStarted, until, verdict } from "./support.js";

const CANCELLED = ["cancelled", 143, undefined];

test("spawn streams both ways", async () => {
  const sandbox = spawn(shell("cat; exit 4"));
  const data = randomBytes(4 << 20);
  sandbox.stdin.end(data);
  assert.ok(data.equals(await buffer(sandbox.stdout)));
  assert.equal((await sandbox.result).exit_code, 4);
});

test("a spawned command can open its streams by name", async () => {
  const sandbox = spawn(shell("cat /dev/stdin >/dev/stdout; echo bye >/dev/stderr"));
  sandbox.stdin.end("hello");
  assert.deepEqual([await text(sandbox.stdout), await text(sandbox.stderr)], ["hello", "bye\n"]);
});

test("a forwarded signal reaches the command, and cancel still ends it", async () => {
  const script = "trap 'echo got' TERM; sleep 60 & echo up; wait; wait; sleep 60";
  const sandbox = spawn(shell(script), { forward_signals: ["SIGTERM"], limits: { grace: 0 } });
  const chunks = sandbox.stdout[Symbol.asyncIterator]();
  assert.equal(`${(await chunks.next()).value}`, "up\n");
  sandbox.kill();
  assert.equal(`${(await chunks.next()).value}`, "got\n");
  assert.deepEqual(verdict(await sandbox.cancel()), CANCELLED);
});

test("output can be read after the result", async () => {
  const sandbox = spawn(shell("head -c 100000 /dev/zero; echo bye >&2"));
  assert.equal((await sandbox.result).status, "ok");
  assert.equal((await buffer(sandbox.stdout)).length, 100_000);
  assert.equal(await text(sandbox.stderr), "bye\n");
});

test("a refused spawn has empty streams and a result", async () => {
  for (const sandbox of [spawn(["true"], { read: ["/"] }), spawn("true")]) {
    sandbox.stdin.end(Buffer.alloc(4 << 20));
    assert.deepEqual([await text(sandbox.stdout), await text(sandbox.stderr)], ["", ""]);
    assert.equal((await sandbox.result).status, "refused");
  }
});

test("cancel does not wait for a reader that has paused", async () => {
  const sandbox = spawn(["yes"]);
  await until(() => sandbox.stdout.readableLength >= sandbox.stdout.readableHighWaterMark);
  assert.deepEqual(verdict(await sandbox.cancel()), CANCELLED);
});

test("destroying the output stops its writer", async () => {
  const sandbox = spawn(["yes"], { limits: { timeout: 20 } });
  sandbox.stdout.destroy();
  assert.match((await sandbox.result).status, /signaled|nonzero/);
});

test("an abort ends the tree before the result comes", async (t) => {
  const workspace = directory(t);
  const controller = new AbortController();
  const result = run(TREE, { workspace, limits: { grace: "100ms" }, signal: controller.signal });
  await treeStarted(workspace);
  controller.abort();
  assert.deepEqual(verdict(await result), CANCELLED);
  assert.ok(!alive(workspace));
});

test("an abort at or before the start is a cancellation", async () => {
  assert.equal(spawn(["true"], { signal: AbortSignal.abort() }).pid, undefined);
  for (const call of [run, runTool]) {
    const controller = new AbortController();
    const early = call(["sleep", "60"], { signal: controller.signal });
    controller.abort();
    assert.deepEqual(verdict(await early), CANCELLED);
    assert.deepEqual(verdict(await call(["true"], { signal: controller.signal })), CANCELLED);
  }
});

test("a killed pinfold is an error", async () => {
  const sandbox = spawn(["sleep", "60"]);
  process.kill(sandbox.pid, "SIGKILL");
  assert.deepEqual(verdict(await sandbox.result), ["error", 125, "supervision_failed"]);
});

test("a killed host takes its run along", async (t) => {
  const workspace = directory(t);
  const program = `await pinfold.run(...${JSON.stringify([TREE, { workspace }])})`;
  const child = childProcess.spawn(process.execPath, host(program), { stdio: "ignore" });
  await treeStarted(workspace).finally(() => child.kill("SIGKILL"));
  await until(() => !alive(workspace));
});

test("runs leave no descriptor and no listener", async () => {
  const { signal } = new AbortController();
  const descriptors = () => readdirSync("/proc/self/fd").length;
  await run(["true"]);
  const before = descriptors();
  await run(["true"], { signal, input: "x" });
  await run("refused", { signal });
  await run(["true", "x".repeat(4 << 20)], { signal });
  await spawn(["echo", "unread"], { signal }).result;
  await until(() => descriptors() <= before);
  assert.deepEqual(getEventListeners(signal, "abort"), []);
});

test("100 runs are alive at once", async (t) => {
  const workspace = directory(t);
  childProcess.execFileSync("mkfifo", [join(workspace, "barrier")]);
  const barrier = openSync(join(workspace, "barrier"), "r+");
  t.after(() => closeSync(barrier));
  const command = shell('read n; : > "arrived.$n"; read _ < barrier; echo "$n"');
  const inputs = Array.from({ length: 100 }, (_, n) => `${n}\n`);
  const runs = inputs.map((input) => run(command, { workspace, input, limits: { timeout: 30 } }));
  await until(() => readdirSync(workspace).length === 101);
  writeSync(barrier, "\n".repeat(100));
  assert.deepEqual((await Promise.all(runs)).map((result) => result.stdout), inputs);
});
