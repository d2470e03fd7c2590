import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const PATIENCE_MS = 20_000;

process.env.PINFOLD_BIN ??= fileURLToPath(new URL("../../../build/pinfold", import.meta.url));

export const shell = (script, ...words) => ["sh", "-c", script, ...words];
export const verdict = (result) => [result.status, result.exit_code, result.error?.code];

// Every process of it ignores SIGTERM and holds a lock, which is free once the last one is gone.
export const TREE = shell(
  "trap '' TERM; exec 9>lock; flock 9; setsid sleep 60 & touch ready; sleep 60",
);

export function alive(workspace) {
  return spawnSync("flock", ["-n", join(workspace, "lock"), "true"]).status === 1;
}

export async function until(condition) {
  const deadline = Date.now() + PATIENCE_MS;
  while (!condition()) {
    assert.ok(Date.now() < deadline, "the condition never came true");
    await setTimeout(5);
  }
}

export async function treeStarted(workspace) {
  await until(() => existsSync(join(workspace, "ready")));
  assert.ok(alive(workspace));
}

export function directory(t, parent = tmpdir()) {
  const path = mkdtempSync(join(parent, "pinfold-node."));
  t.after(() => rmSync(path, { recursive: true }));
  return path;
}

/** Lets a test change process.env, until it ends. */
export function ownEnvironment(t) {
  const saved = process.env;
  process.env = { ...saved };
  t.after(() => (process.env = saved));
}

/** Node's arguments for a program of its own, which has `pinfold` at hand. */
export function host(program) {
  const index = JSON.stringify(new URL("../index.js", import.meta.url));
  return ["--input-type=module", "-e", `import * as pinfold from ${index};\n${program}`];
}

/** Closes a session when the test ends. */
export function closing(t, session) {
  t.after(() => session.close());
  return session;
}
