import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { existsSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import * as pinfold from "pinfold";
import { directory, host, ownEnvironment, shell, verdict } from "./support.js";

const { outputBytes, plan, probe, run, runTool, spawn } = pinfold;

test("the package exports what its types declare", () => {
  const classes = ["PinfoldError", "Pool", "Session"];
  const calls = ["apply", "diff", "discard", "outputBytes", "plan", "probe", "run", "runTool"];
  assert.deepEqual(Object.keys(pinfold), [...classes, ...calls, "spawn"]);
});

test("a result has the status and both streams", async () => {
  const result = await run(shell("echo out; echo err >&2; exit 3"));
  assert.deepEqual(verdict(result), ["nonzero", 3, undefined]);
  assert.deepEqual([result.stdout, result.stderr], ["out\n", "err\n"]);
});

test("the workspace is scratch unless named", async (t) => {
  const workspace = directory(t);
  assert.equal((await run(["pwd"])).stdout, "/run/pinfold/workspace\n");
  await run(["touch", "made"], { workspace: pathToFileURL(workspace) });
  assert.ok(existsSync(join(workspace, "made")));
});

test("bytes that are not UTF-8 survive", async (t) => {
  const parent = directory(t);
  const path = Buffer.from(`${parent}/\xff`, "latin1");
  writeFileSync(path, Uint8Array.of(0xfe));
  const result = await run(shell('cat "$0"/* -; printf é >&2', parent), {
    read: [path],
    input: Uint8Array.of(0, 0xfc),
  });
  assert.deepEqual([...outputBytes(result)], [0xfe, 0, 0xfc]);
  assert.deepEqual(outputBytes(result, "stderr"), Buffer.from("é"));
});

test("large input and output do not deadlock", async () => {
  const input = randomBytes(4 << 20).toString("hex");
  const result = await run(shell("tee /dev/stderr | sha256sum"), { input });
  assert.equal(result.stdout.split(" ")[0], createHash("sha256").update(input).digest("hex"));
  assert.equal(result.stderr.length + result.stderr_omitted, input.length);
});

test("input or a policy that nobody reads is no error", async () => {
  const input = Buffer.alloc(4 << 20);
  assert.equal((await run(["true"], { input })).status, "ok");
  const result = await run(["true"], { input, env: { A: "x".repeat(20 << 20) } });
  assert.deepEqual(verdict(result), ["refused", 125, "policy_too_large"]);
});

test("a policy of 50,000 paths arrives whole", async (t) => {
  const parent = directory(t);
  const paths = Array.from({ length: 50_000 }, (_, n) => `${parent}/${n}`);
  writeFileSync(paths.at(-1), "here");
  assert.equal((await run(["cat", paths.at(-1)], { read_optional: paths })).stdout, "here");
});

test("caller_env is where pinfold reads variables", async (t) => {
  ownEnvironment(t);
  process.env.OWN = "from the host";
  const command = shell('echo "$OWN/$GIVEN/${#KEY}"');
  const pass_env = ["OWN", "GIVEN"];
  assert.equal((await run(command, { pass_env })).stdout, "from the host//0\n");
  const caller_env = { GIVEN: "given", KEY: "hunter2" };
  const result = await run(command, { pass_env, credentials: ["KEY"], caller_env });
  assert.equal(result.stdout, "/given/7\n");
});

test("an unknown key reaches pinfold and is refused", async () => {
  const result = await run(["true"], { timeout: 5 });
  assert.deepEqual(verdict(result), ["refused", 125, "policy_invalid"]);
  assert.match(`${result.error.message} ${result.error.hint}`, /limits\.timeout/);
  assert.equal((await run(["sleep", "60"], { limits: { timeout: 0.05 } })).status, "timeout");
});

test("a value that JSON would lose is refused", async () => {
  for (const limits of [new Map([["timeout", 1]]), () => 1, { timeout: NaN }, { pids: 1n }]) {
    assert.deepEqual(verdict(await run(["true"], { limits })), ["refused", 125, "policy_invalid"]);
  }
  assert.equal((await run(["true"], { limits: undefined })).status, "ok");
});

test("a setting that an object only inherits is refused, not dropped", async () => {
  const limits = { timeout: "1m" };
  const computed = new (class {
    get timeout() {
      return "1m";
    }
  })();
  const lossy = [Object.create({ limits }), new Map([["limits", limits]]), { limits: computed }];
  for (const options of lossy) {
    assert.deepEqual(verdict(await run(["true"], options)), ["refused", 125, "policy_invalid"]);
  }
  const plain = new (class {
    timeout = "1m";
    describe() {}
  })();
  for (const options of [{ limits: plain }, Object.assign(Object.create(null), { limits })]) {
    assert.equal((await run(["true"], options)).status, "ok");
  }
});

test("bad arguments are refused", async () => {
  const calls = [["true"], [[]], [["a\0b"]], [[1]], [["true"], { input: 5 }]];
  for (const call of [...calls, [["true"], { signal: new AbortController() }]]) {
    assert.deepEqual(verdict(await run(...call)), ["refused", 125, "usage"]);
  }
});

test("a bad PINFOLD_BIN is refused although PATH has one", async (t) => {
  const keys = (result) => Object.keys(result).sort();
  const calls = () =>
    Promise.all([
      run(["true"], { bad: 1 }),
      runTool(["true"], { bad: 1 }),
      spawn(["true"], { bad: 1 }).result,
    ]);
  const real = await calls();
  ownEnvironment(t);
  process.env.PATH = directory(t);
  symlinkSync(process.env.PINFOLD_BIN, join(process.env.PATH, "pinfold"));
  for (const named of ["/nonexistent", process.env.PATH, ""]) {
    process.env.PINFOLD_BIN = named;
    const results = await calls();
    assert.deepEqual(results.map(keys), real.map(keys));
    for (const result of [...results, await plan(), await probe()]) {
      assert.deepEqual(verdict(result), ["refused", 125, "pinfold_not_found"]);
    }
  }
});

test("only absolute entries of PATH are searched", async (t) => {
  const bin = directory(t);
  ownEnvironment(t);
  symlinkSync(process.env.PINFOLD_BIN, join(bin, "pinfold"));
  delete process.env.PINFOLD_BIN;
  process.env.PATH = relative(".", bin);
  assert.equal((await run(["true"])).error.code, "pinfold_not_found");
  process.env.PATH = `/nonexistent:${bin}`;
  assert.equal((await run(["true"], { caller_env: {} })).status, "ok");
});

test("a pinfold that leaves no result is an error", async (t) => {
  ownEnvironment(t);
  process.env.PINFOLD_BIN = join(directory(t), "pinfold");
  const script = `#!/bin/sh\necho '{"vers'; printf 'oh\\033no' >&2\n`;
  writeFileSync(process.env.PINFOLD_BIN, script, { mode: 0o755 });
  const result = await run(["true"]);
  assert.deepEqual(verdict(result), ["error", 125, "supervision_failed"]);
  assert.match(result.error.message, /oh\\u001bno/);
});

test("an argument too long for the kernel is a result", async () => {
  const result = await run(["true", "x".repeat(4 << 20)]);
  assert.deepEqual(verdict(result), ["error", 125, "setup_failed"]);
});

test("a shortage of descriptors is a result", () => {
  const program = `
    import { openSync } from "node:fs";
    const { stdout } = process;
    try { for (;;) openSync("/dev/null"); } catch {}
    const results = [await pinfold.run(["true"]), await pinfold.spawn(["true"]).result];
    stdout.write(results.map((result) => result.error.code).join());`;
  const limited = ["-c", 'ulimit -n 64; exec "$@"', "-", process.execPath, ...host(program)];
  assert.equal(execFileSync("sh", limited).toString(), "setup_failed,setup_failed");
});

test("plan shows the grants or the refusal", async (t) => {
  const path = directory(t);
  const { entries } = await plan({ read: [path] });
  assert.equal(entries.find((entry) => entry.path === path).access, "read");
  assert.deepEqual(verdict(await plan({ read: ["/"] })), ["refused", 125, "root_grant_refused"]);
});

test("probe proves the controls, and passes a policy on", async () => {
  const { probes } = await probe();
  assert.equal(probes.find((each) => each.name === "seccomp").state, "proved");
  assert.deepEqual(verdict(await probe({ raed: [] })), ["refused", 125, "policy_invalid"]);
});
