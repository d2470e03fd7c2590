import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";

import { runTool } from "pinfold";
import { directory, shell } from "./support.js";

test("a tool gets parameters, and answers whatever it prints", async () => {
  const parameters = { text: "é\u2028\0", list: [1.5, null] };
  const result = await runTool(shell("echo '{noise'; cat >&3"), { parameters });
  assert.deepEqual([result.status, result.answer, result.stdout], ["ok", parameters, "{noise\n"]);
  assert.deepEqual((await runTool(shell("cat >&3"))).answer, {});
});

test("a tool's subprocesses see 3,000 sources and nothing else", async (t) => {
  const staging_root = directory(t);
  const sources = Array.from({ length: 3000 }, (_, n) => `${n}.txt`);
  for (const name of [...sources, "not-a-source"]) writeFileSync(join(staging_root, name), "x\n");
  const command = shell('cat "$0"/* | wc -l >&3', staging_root);
  assert.equal((await runTool(command, { staging_root, sources })).answer, 3000);
});

test("a tool calls an allowed host with its key", async (t) => {
  const heard = [];
  const server = createServer((request, response) => {
    heard.push(request.headers.authorization);
    response.end('{"served": true}');
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close());
  const host = `localhost:${server.address().port}`;
  const command = shell(`echo "$KEY"; curl -sS -H "Authorization: $KEY" http://${host}/ >&3`);
  const { answer, stdout } = await runTool(command, {
    profile: { network: { allow: [host] }, credentials: ["KEY"] },
    side_effects: true,
    caller_env: { KEY: "hunter2" },
  });
  assert.deepEqual([answer, stdout, heard], [{ served: true }, "*******\n", ["hunter2"]]);
});

test("a definition must have its hash", async (t) => {
  const staging_root = directory(t);
  const path = join(staging_root, "tool.sh");
  const definition = { path, sha256: createHash("sha256").update("echo 42 >&3").digest("hex") };
  const call = () => runTool(["sh", path], { staging_root, definition });
  writeFileSync(path, "echo 42 >&3");
  assert.equal((await call()).answer, 42);
  writeFileSync(path, "echo 43 >&3");
  assert.equal((await call()).error.code, "definition_mismatch");
});

test("each bad answer and each refusal has a code", async (t) => {
  const [staging_root, outside] = [directory(t), directory(t)];
  symlinkSync(outside, join(staging_root, "link"));
  const good = "echo 1 >&3";
  for (const [code, script, options] of [
    ["answer_missing", "true"],
    ["answer_invalid", "echo '{' >&3"],
    ["answer_too_large", "head -c 2000000 /dev/zero | tr '\\0' 1 >&3"],
    ["grant_escapes_staging", good, { staging_root, sources: ["link"] }],
    ["root_grant_refused", good, { staging_root: "/", sources: [outside] }],
    ["side_effects_refused", good, { profile: { write: [outside] } }],
    ["side_effects_refused", good, { profile: { network: { allow: ["localhost:1"] } } }],
    ["policy_invalid", good, { stagingRoot: staging_root }],
    ["usage", good, { parameters: new Set([1]) }],
  ]) {
    const result = await runTool(shell(script), options);
    assert.deepEqual([result.error?.code, result.answer], [code, null]);
  }
});

test("a tool is ended at its timeout", async () => {
  assert.equal((await runTool(["sleep", "60"], { timeout: "50ms" })).status, "timeout");
});
