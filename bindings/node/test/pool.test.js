import assert from "node:assert/strict";
import childProcess from "node:child_process";
import { randomBytes } from "node:crypto";
import { getEventListeners } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { test } from "node:test";

import { Pool, outputBytes } from "pinfold";
import { TREE, alive, directory, host, ownEnvironment } from "./support.js";
import { treeStarted, until, verdict } from "./support.js";

const CANCELLED = ["cancelled", 143, undefined];

function open(t, options) {
  const pool = new Pool({ pool: 1, ...options });
  t.after(() => pool[Symbol.asyncDispose]());
  return pool;
}

test("a request has input, variables and a timeout", async (t) => {
  const pool = open(t);
  const input = randomBytes(500_000);
  assert.ok(input.equals(outputBytes(await pool.run(["cat"], { input }))));
  assert.equal((await pool.run(["printenv", "A"], { env: { A: "é\u2028" } })).stdout, "é\u2028\n");
  assert.equal((await pool.run(["sleep", "60"], { timeout: "50ms" })).status, "timeout");
});

test("close lets every request get its own result", async (t) => {
  const pool = open(t);
  const texts = Array.from({ length: 24 }, (_, number) => `${number}`.repeat(50_000));
  const results = Promise.all(texts.map((input) => pool.run(["cat"], { input })));
  await pool.close();
  assert.ok((await results).every((result, number) => result.stdout === texts[number]));
  assert.ok(!existsSync(`/proc/${pool.pid}`));
  assert.deepEqual(verdict(await pool.run(["true"])), ["refused", 125, "usage"]);
});

test("a bad request is refused and the pool goes on", async (t) => {
  const pool = open(t, { limits: { timeout: 60 } });
  const options = [null, { input: 1 }, { input: Buffer.alloc(25 << 20) }, { signal: 1 }];
  options.push({ timeout: 61 }, { timeout: 1e19 }, { timeout: NaN }, { read: ["/srv"] });
  options.push({ env: { "\0": "" } }, { env: { "\ud800": "" } }, { cancel: true });
  options.push({ env: JSON.parse("[".repeat(2100) + "]".repeat(2100)) });
  for (const each of options) assert.equal((await pool.run(["true"], each)).status, "refused");
  for (const argv of ["true", [], Array(600_000).fill("")]) {
    assert.equal((await pool.run(argv)).status, "refused");
  }
  assert.equal((await pool.run(["echo", "\ud800"])).stdout, "\ufffd\n");
});

test("a pool that cannot start answers with the reason", async (t) => {
  const check = async (pool, code) => {
    assert.deepEqual(verdict(await pool.run(["true"])), ["refused", 125, code]);
    assert.deepEqual(verdict(await pool.run(["true"])), ["refused", 125, code]);
  };
  await check(open(t, { read: ["/"] }), "root_grant_refused");
  await check(open(t, { jobs: 0 }), "usage");
  await check(open(t, { read: new Map() }), "policy_invalid");
  ownEnvironment(t);
  process.env.PINFOLD_BIN = "/nonexistent";
  await check(open(t), "pinfold_not_found");
});

test("an abort ends a running or waiting request, even during close", async (t) => {
  const workspace = directory(t);
  const pool = open(t, { workspace, jobs: 1, limits: { grace: "50ms" } });
  const controller = new AbortController();
  const { signal } = controller;
  const results = [pool.run(TREE, { signal }), pool.run(TREE, { signal }), pool.run(["true"])];
  await treeStarted(workspace);
  const closed = pool.close();
  controller.abort();
  const verdicts = (await Promise.all(results)).map(verdict);
  assert.deepEqual(verdicts, [CANCELLED, CANCELLED, ["ok", 0, undefined]]);
  assert.deepEqual([alive(workspace), getEventListeners(signal, "abort")], [false, []]);
  await closed;
});

for (const [name, end, expected] of [
  ["cancel", (pool) => pool.cancel(), CANCELLED],
  ["a dead server", (pool) => process.kill(pool.pid, 9), ["error", 125, "supervision_failed"]],
]) {
  test(`${name} gives results once all is gone`, async (t) => {
    const workspace = directory(t);
    const pool = open(t, { workspace });
    const result = pool.run(TREE);
    await treeStarted(workspace);
    end(pool);
    assert.deepEqual([verdict(await result), alive(workspace)], [expected, false]);
  });
}

test("only a busy pool keeps Node alive", () => {
  const program = `new pinfold.Pool({ pool: 1 });
    new pinfold.Pool({ pool: 1 }).run(["sleep", "0.1"]).then((r) => console.log(r.status));`;
  const options = { timeout: 20_000, encoding: "utf8" };
  assert.equal(childProcess.execFileSync(process.execPath, host(program), options), "ok\n");
});

test("the server dies with its host", async (t) => {
  const workspace = directory(t);
  const [options, argv] = [{ workspace }, TREE].map((value) => JSON.stringify(value));
  const child = childProcess.spawn(
    process.execPath,
    host(`await new pinfold.Pool(${options}).run(${argv});`),
  );
  t.after(() => child.kill("SIGKILL"));
  await treeStarted(workspace);
  child.kill("SIGKILL");
  await until(() => !alive(workspace));
});

test("a request brings files and takes some away", async (t) => {
  const pool = open(t);
  const data = randomBytes(300_000);
  const content = "#!/bin/sh\ncp in out; printf é >../__proto__; mkfifo pipe; seq 9";
  const result = await pool.run(["./run"], {
    cwd: "d",
    files: { "d/in": data, "d/run": { content, mode: 0o700 } },
    collect: ["d/{out,pipe}", "_*"],
    limits: { capture: 4 },
  });
  assert.equal(result.stdout, "1\n9\n");
  assert.deepEqual(result.files, { "d/out": data, ["__proto__"]: Buffer.from("é") });
  assert.deepEqual(result.files_skipped, [{ path: "d/pipe", reason: "not_regular" }]);
  const bad = [new Map(), [], { "\0": "" }, { a: 1 }, { a: null }, { a: { content, mode: 755 } }];
  for (const files of bad) assert.equal((await pool.run(["true"], { files })).status, "refused");
  const plain = await pool.run(["true"]);
  assert.deepEqual([plain.status, plain.files, plain.files_omitted], ["ok", {}, 0]);
});

test("no aborted request runs, however many wait", { timeout: 60_000 }, async (t) => {
  const workspace = directory(t);
  const pool = open(t, { workspace, jobs: 1, limits: { grace: "50ms" } });
  const first = new AbortController();
  pool.run(TREE, { signal: first.signal });
  const controllers = Array.from({ length: 3000 }, () => new AbortController());
  const results = controllers.map(({ signal }, n) => pool.run(["touch", `ran-${n}`], { signal }));
  await treeStarted(workspace);
  const kept = [2500, 500].map((n) => (controllers.splice(n, 1), results.splice(n, 1)[0]));
  for (const controller of controllers) controller.abort();
  for (const result of await Promise.all(results)) assert.deepEqual(verdict(result), CANCELLED);
  first.abort();
  await Promise.all(kept);
  const ran = readdirSync(workspace).filter((name) => name.startsWith("ran-"));
  assert.deepEqual(ran.sort(), ["ran-2500", "ran-500"]);
});
