// A session's files, ports, snapshots and forks, and the review of stages.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import { join, relative } from "node:path";
import { Readable } from "node:stream";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { Session, apply, diff, discard, run } from "pinfold";
import { closing, directory, shell, until } from "./support.js";

const open = (t, options) => closing(t, new Session(options));
const read = (...parts) => fs.readFileSync(join(...parts), "utf8");
const names = (changes) => changes.map(({ change, path }) => `${change} ${path.split("/").pop()}`);

/** A workspace with one file, and a place for its stage. */
function project(t) {
  const top = directory(t, "/var/tmp");
  const [workspace, stage] = [join(top, "work"), join(top, "stage")];
  fs.mkdirSync(workspace);
  fs.writeFileSync(join(workspace, "old"), "one\n");
  return { workspace, stage };
}

test("a file is written from text, bytes, an iterable or a stream, and read back", async (t) => {
  const session = open(t);
  const bytes = randomBytes(700_000);
  for (const [content, expected] of [
    ["é", "é"],
    ["", ""],
    [new Uint8Array(bytes).subarray(3), bytes.subarray(3)],
    [["a", Buffer.from("b"), "", "c"], "abc"],
    [[], ""],
    [Readable.from([bytes, bytes]), Buffer.concat([bytes, bytes])],
  ]) {
    await session.writeFile("new/parent/file", content);
    assert.ok((await session.readFile("new/parent/file")).equals(Buffer.from(expected)));
  }
  await session.writeFile(Buffer.from([0xff]), "#!/bin/sh\necho ran", { mode: 0o700 });
  assert.equal((await session.run(shell("stat -c %a ./?; ./?"))).stdout, "700\nran\n");
});

test("a file can be larger than a request", async (t) => {
  const session = open(t);
  const bytes = randomBytes(40 << 20);
  await session.writeFile("/tmp/big", bytes);
  const sum = createHash("sha256").update(bytes).digest("hex");
  assert.equal((await session.run(["sha256sum", "/tmp/big"])).stdout.split(" ")[0], sum);
  assert.ok((await session.readFile("/tmp/big")).equals(bytes));
  await assert.rejects(session.readFile("/tmp/big", { maxSize: 1 << 20 }), { code: "EFBIG" });
});

test("a file's errors have the codes of fs, and no link leads to the host", async (t) => {
  const outside = directory(t);
  const [secret, shown] = [join(outside, "secret"), join(outside, "shown")];
  for (const path of [secret, shown]) fs.writeFileSync(path, "canary");
  const session = open(t, { read: [shown] });
  await session.run(shell('ln -s "$0" secret; ln -s "$1" shown', secret, shown));
  assert.equal(`${await session.readFile("shown")}`, "canary");
  await assert.rejects(session.readFile("secret"), { code: "ENOENT", message: /secret/ });
  await assert.rejects(session.readFile("."), { code: "EISDIR" });
  await assert.rejects(session.readFile(""), { code: "request_invalid" });
  const endless = new Readable({ read: () => endless.push(Buffer.alloc(1 << 16)) });
  await assert.rejects(session.writeFile("shown", endless), { code: /EROFS|EACCES/ });
  await until(() => endless.destroyed);
  await assert.rejects(session.writeFile("x", "", { mode: 0o4755 }), { code: "request_invalid" });
});

test("content that fails is the error of writeFile", async (t) => {
  const session = open(t);
  await session.writeFile("file", "kept");
  const missing = fs.createReadStream(join(directory(t), "missing"));
  await assert.rejects(session.writeFile("file", missing), { code: "ENOENT", syscall: "open" });
  for (const bad of [5, [5], null]) await assert.rejects(session.writeFile("file", bad), TypeError);
  assert.equal(`${await session.readFile("file")}`, "kept");
  function* failing() {
    yield "part";
    throw new Error("broken");
  }
  await assert.rejects(session.writeFile("file", failing()), { message: "broken" });
  const signal = AbortSignal.abort();
  await assert.rejects(session.writeFile("file", "x", { signal }), { code: "cancelled" });
});

test("trees are copied in and out", async (t) => {
  const [from, to] = [directory(t), directory(t)];
  fs.writeFileSync(join(from, "tool"), "text", { mode: 0o700 });
  const session = open(t);
  await session.copyIn(`${relative(".", from)}/.`, ".");
  await session.run(shell("mkdir out; mv tool out"));
  await session.copyOut("out", pathToFileURL(to));
  assert.equal(read(to, "out/tool"), "text");
  assert.equal(fs.statSync(join(to, "out/tool")).mode & 0o777, 0o700);
  await assert.rejects(session.copyOut("missing", to), { code: "transfer_failed" });
});

test("a port is published and withdrawn", async (t) => {
  const session = open(t);
  await session.writeFile("page", "hello");
  const server = session.spawn(["python3", "-um", "http.server", "-b", "127.0.0.1", "3000"]);
  await once(server.stdout, "data");
  const hostPort = await session.publish(3000);
  assert.equal(await (await fetch(`http://127.0.0.1:${hostPort}/page`)).text(), "hello");
  assert.equal((await session.run(["true"])).status, "ok");
  await assert.rejects(session.publish(3001, { hostPort }), { name: "PinfoldError" });
  await session.withdraw(hostPort);
  assert.deepEqual((await session.status()).published, []);
  assert.equal(await session.publish(3000, { hostPort }), hostPort);
  await assert.rejects(session.publish(0), { code: "request_invalid" });
});

test("changes are listed, patched and applied while the session is up", async (t) => {
  const { workspace, stage } = project(t);
  const session = new Session({ workspace, stage });
  try {
    await session.run(shell("echo two > old; echo x > new; echo y > .envrc"));
    const changes = await session.changes();
    assert.deepEqual(names(changes), ["added .envrc", "added new", "modified old"]);
    assert.equal(changes.omitted, 0);
    const warnings = [];
    const patch = await session.patch({ onWarning: (text) => warnings.push(text) });
    assert.match(`${patch}`, /^-one\n\+two$/m);
    assert.deepEqual(warnings, ["warning: the patch has a protected path: .envrc"]);
    assert.deepEqual([await session.diff(), await session.diff({ patch: true })], [changes, patch]);
    await assert.rejects(session.apply({ paths: [] }), { code: "usage" });

    fs.writeFileSync(join(workspace, "old"), "the user's\n");
    const conflict = await session.apply().catch((error) => error);
    assert.equal(conflict.code, "stage_conflict");
    assert.deepEqual(names(conflict.result.conflicts), ["modified old"]);
    const { applied, held } = await session.apply({ exclude: ["old"] });
    assert.deepEqual([names(applied), names(held)], [["added new"], ["added .envrc"]]);
    await session.apply({ paths: ["old", ".envrc"], force: true, allowProtected: true });
    assert.deepEqual([read(workspace, "old"), read(workspace, ".envrc")], ["two\n", "y\n"]);
    assert.deepEqual(await session.changes(), []);
  } finally {
    await session.close();
  }
});

test("restore brings the files back, and cancels what runs", async (t) => {
  const session = open(t);
  await session.writeFile("file", "before");
  const snapshot = await session.snapshot();
  await session.writeFile("file", "after");
  const running = session.spawn(shell("echo up; sleep 60"));
  await once(running.stdout, "data");
  await session.restore(snapshot);
  assert.equal((await running.result).status, "cancelled");
  assert.equal(`${await session.readFile("file")}`, "before");
  await session.dropSnapshot(snapshot);
  await assert.rejects(session.restore(snapshot), { code: "request_invalid" });
});

test("a fork has its own files, and outlives its parent", async (t) => {
  const { workspace, stage } = project(t);
  const parent = open(t, { workspace, dry_run: true });
  await parent.writeFile("old", "first");
  const snapshot = await parent.snapshot();
  await parent.writeFile("old", "second");
  const now = closing(t, await parent.fork());
  const earlier = closing(t, await parent.fork({ snapshot, stage: relative(".", stage) }));
  await assert.rejects(parent.fork({ stage }), { code: "stage_invalid" });
  await earlier.writeFile("new", "");
  await parent.close();
  assert.equal((await now.run(shell("ls; cat old"))).stdout, "old\nsecond");
  await earlier.close();
  await apply(stage);
  assert.deepEqual([read(workspace, "old"), read(workspace, "new")], ["first", ""]);
});

test("a stage is shown, applied in parts and discarded", async (t) => {
  const { workspace, stage } = project(t);
  const at = (name) => join(workspace, name);
  await run(shell("echo two > old; touch a b c .envrc"), { workspace, stage });
  await discard(stage, { paths: [at("c")] });
  const listed = names(await diff(stage));
  assert.deepEqual(listed, ["added .envrc", "added a", "added b", "modified old"]);
  const warnings = [];
  const onWarning = (text) => warnings.push(text);
  const input = await diff(pathToFileURL(stage), { patch: true, onWarning });
  execFileSync("git", ["apply", "--check"], { cwd: workspace, input });
  assert.match(warnings.join(), /protected path/);

  assert.deepEqual(names((await apply(stage, { paths: [at("a")] })).applied), ["added a"]);
  fs.writeFileSync(at("old"), "the user's\n");
  await assert.rejects(apply(stage), (error) => error.result.conflicts[0].path === at("old"));
  assert.deepEqual(names((await apply(stage, { exclude: [at("old")] })).held), ["added .envrc"]);
  await apply(stage, { paths: [workspace], force: true, allowProtected: true });
  assert.deepEqual([fs.readdirSync(workspace).length, read(at("old"))], [4, "two\n"]);
  await discard(stage);
  assert.ok(!fs.existsSync(stage));
});

test("a mistake in a review changes nothing", async (t) => {
  const { workspace, stage } = project(t);
  await run(["touch", "new"], { workspace, stage });
  for (const call of [apply, discard]) {
    for (const options of [{ path: ["x"] }, { paths: [] }, { paths: "x" }, { force: "no" }]) {
      await assert.rejects(call(stage, options), { code: "usage" });
    }
  }
  for (const call of [diff, apply, discard, (path) => diff(path, { patch: true })]) {
    await assert.rejects(call(workspace), { code: "stage_invalid", message: /work/ });
    await assert.rejects(call("--help"), { code: "stage_invalid" });
  }
  assert.deepEqual(names(await diff(stage)), ["added new"]);
});
