// A session's commands, and its end.
import assert from "node:assert/strict";
import childProcess from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { getEventListeners, once } from "node:events";
import { readdirSync } from "node:fs";
import { Readable } from "node:stream";
import { buffer, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { test } from "node:test";

import { PinfoldError, Session, outputBytes } from "pinfold";
import { TREE, alive, closing, directory, host, ownEnvironment, shell } from "./support.js";
import { treeStarted, until, verdict } from "./support.js";

const CANCELLED = ["cancelled", 143, undefined];
const USAGE = ["refused", 125, "usage"];

const open = (t, options) => closing(t, new Session(options));

/** Gives the session time to do what it would, by making it answer many times. */
async function settle(session) {
  for (let turn = 0; turn < 50; turn++) assert.equal((await session.run(["true"])).status, "ok");
}

test("commands share files and background processes, in a scratch workspace", async (t) => {
  const session = open(t);
  assert.equal((await session.run(["ls", "-A"])).stdout, "");
  await session.run(shell("mkdir sub; sleep 60 & echo $! > /tmp/pid"));
  const script = 'kill -0 "$(cat /tmp/pid)" && echo "${PWD##*/} $A $(cat)"';
  const result = await session.run(shell(script), { cwd: "sub", env: { A: "é" }, input: "in" });
  assert.deepEqual([result.status, result.stdout, "id" in result], ["ok", "sub é in\n", false]);
});

test("a command's input can be larger than a request", async (t) => {
  const session = open(t);
  const input = randomBytes(40 << 20);
  assert.equal((await session.run(["wc", "-c"], { input })).stdout, `${input.length}\n`);
  const head = await session.run(["head", "-c", "600000"], { input: input.subarray(7) });
  assert.ok(outputBytes(head).equals(input.subarray(7, 600_007)));
});

test("a command can narrow the policy", async (t) => {
  const session = open(t);
  const socket = ["python3", "-c", "import socket; socket.socket()"];
  for (const [argv, options] of [
    [socket, { network: false }],
    [shell("/bin/true; /bin/true"), { children: false }],
    [["seq", "1000"], { limits: { output: 10 } }],
    [["sleep", "0.3"], { timeout: "20ms" }],
  ]) {
    assert.equal((await session.run(argv)).status, "ok");
    assert.match((await session.run(argv, options)).status, /nonzero|limit|timeout/);
  }
});

test("a bad command is a result, and the session goes on", async (t) => {
  const session = open(t);
  for (const [code, argv, options] of [
    ["usage", "true"],
    ["usage", ["true"], { stream: true }],
    ["usage", ["true"], { signal: "SIGINT" }],
    ["usage", ["true"], { input: 5 }],
    ["usage", ["true"], { timeout: NaN }],
    ["policy_invalid", ["true"], new Map()],
    ["request_invalid", []],
    ["request_invalid", ["true"], { network: true }],
    ["request_invalid", ["true"], { timeOut: 1 }],
  ]) {
    const result = await session.run(argv, options);
    assert.deepEqual([result.error?.code, result.stdout], [code, ""]);
    const command = session.spawn(argv, options);
    assert.deepEqual([(await command.result).error?.code, await text(command.stdout)], [code, ""]);
  }
  assert.equal((await session.run(["true"])).status, "ok");
});

test("a refused policy is every command's result, and every other call's error", async (t) => {
  for (const [code, policy] of [
    ["path_not_found", { read: ["/no/such/path"] }],
    ["policy_invalid", { reed: [] }],
    ["usage", { signal: AbortSignal.abort() }],
  ]) {
    const session = open(t, policy);
    assert.equal((await session.run(["true"])).error.code, code);
    await assert.rejects(session.snapshot(), { code });
    await assert.rejects(session.events().next(), { code });
    await assert.rejects(Session.start(policy), { code, constructor: PinfoldError });
  }
  ownEnvironment(t);
  process.env.PINFOLD_BIN = "/no/such/program";
  await assert.rejects(Session.start(), { code: "pinfold_not_found" });
});

test("an abort ends that command's tree, and nothing else", async (t) => {
  const workspace = directory(t);
  const session = open(t, { workspace, limits: { grace: "50ms" } });
  const other = session.spawn(["cat"]);
  const controller = new AbortController();
  const result = session.run(TREE, { signal: controller.signal });
  await treeStarted(workspace);
  controller.abort();
  assert.deepEqual([verdict(await result), alive(workspace)], [CANCELLED, false]);
  assert.deepEqual(verdict(await session.run(["true"], { signal: controller.signal })), CANCELLED);
  assert.deepEqual(getEventListeners(controller.signal, "abort"), []);
  other.stdin.end("alive");
  assert.equal(await text(other.stdout), "alive");
});

test("a spawned command streams both ways", async (t) => {
  const command = open(t).spawn(shell("cat; echo done >&2; exit 3"));
  const input = randomBytes(8 << 20);
  const pieces = ["", input.subarray(0, 5), input.subarray(5, 9), input.subarray(9)];
  const fed = pipeline(Readable.from(pieces), command.stdin);
  const [stdout, stderr] = await Promise.all([buffer(command.stdout), text(command.stderr), fed]);
  const result = await command.result;
  assert.ok(stdout.equals(input));
  assert.deepEqual([stderr, result.exit_code, "stdout" in result], ["done\n", 3, false]);
});

test("unread output and input wait, and hold up no other command", async (t) => {
  const session = open(t);
  const talker = session.spawn(["head", "-c", "20000000", "/dev/zero"]);
  const deaf = session.spawn(["sleep", "60"]);
  let taken = 0;
  for (let n = 0; n < 100; n++) deaf.stdin.write(Buffer.alloc(1 << 20), (e) => e || taken++);
  await until(() => talker.stdout.readableLength > 0);
  await settle(session);
  assert.ok(talker.stdout.readableLength < 2 << 20, `${talker.stdout.readableLength}`);
  assert.ok(taken < 2, `${taken}`);
  assert.equal((await buffer(talker.stdout)).length, 20_000_000);
  assert.deepEqual(verdict(await deaf.cancel()), CANCELLED);
});

test("output stays readable after the result, and a destroyed stream's is dropped", async (t) => {
  const command = open(t).spawn(shell("head -c 5000000 /dev/zero; echo kept >&2"));
  await until(() => command.stdout.readableLength > 100_000);
  command.stdout.destroy();
  assert.equal((await command.result).status, "ok");
  assert.equal(await text(command.stderr), "kept\n");
});

test("a command gets signals", async (t) => {
  const command = open(t).spawn(shell("trap 'exit 7' USR1; echo ready; sleep 60 & wait"));
  await once(command.stdout, "data");
  for (const signal of ["SIGNO", 0, 1.5]) assert.throws(() => command.kill(signal), RangeError);
  command.kill("SIGUSR1");
  assert.equal((await command.result).exit_code, 7);
  command.kill();
});

test("a terminal has a size, and can be resized", async (t) => {
  const options = { terminal: true, rows: 10, columns: 30 };
  const command = open(t).spawn(shell("stty size; read _; stty size >&2; cat"), options);
  let screen = "";
  command.stdout.on("data", (chunk) => (screen += chunk));
  await until(() => screen.includes("10 30\r\n"));
  assert.throws(() => command.resize(0, 1), RangeError);
  command.resize(50, 132);
  command.stdin.end("\n");
  assert.equal((await command.result).status, "ok");
  await until(() => screen.includes("50 132\r\n"));
});

test("events come from the oldest, and a late reader misses none at the end", async () => {
  const session = await Session.start();
  await session.run(["echo", "first"]);
  const events = session.events();
  await Promise.all(Array.from({ length: 200 }, () => session.run(["true"])));
  await session.close();
  const seen = [];
  for await (const event of events) seen.push(event);
  assert.deepEqual([seen[0].event, seen[0].argv], ["started", ["echo", "first"]]);
  assert.equal(seen.filter(({ event }) => event === "ended").length, 201);
});

test("events go on beyond a window, and end when asked", async (t) => {
  const session = open(t);
  const runs = Promise.all(Array.from({ length: 200 }, () => session.run(["true"])));
  for await (const { seq } of session.events()) if (seq === 400) break;
  await runs;
  const quiet = open(t);
  const controller = new AbortController();
  const [left, aborted] = [quiet.events(), quiet.events({ signal: controller.signal })];
  const ends = [left.next(), aborted.next(), left.return()];
  controller.abort();
  for (const end of ends) assert.equal((await end).done, true);
});

test("close ends every process, cancels what runs, and leaves no descriptor", async (t) => {
  const workspace = directory(t);
  const descriptors = () => readdirSync("/proc/self/fd").length;
  const before = descriptors();
  const session = await Session.start({ workspace, limits: { grace: "50ms" } });
  const result = session.run(TREE);
  await treeStarted(workspace);
  await Promise.all([session[Symbol.asyncDispose](), session.close()]);
  assert.deepEqual([(await result).status, alive(workspace)], ["cancelled", false]);
  assert.deepEqual(verdict(await session.run(["true"])), USAGE);
  await assert.rejects(session.changes(), { code: "usage" });
  await until(() => descriptors() <= before);
});

test("a killed pinfold is an error", async (t) => {
  const session = closing(t, await Session.start());
  const command = session.spawn(["sleep", "60"]);
  process.kill(session.pid, "SIGKILL");
  assert.deepEqual(verdict(await command.result), ["error", 125, "supervision_failed"]);
  await assert.rejects(session.snapshot(), { code: "supervision_failed" });
});

for (const [what, way] of [["session", ""], ["fork", ".fork()"]]) {
  test(`a killed host takes its ${what} along`, async (t) => {
    const program = `
      const session = await new pinfold.Session()${way};
      await session.run(["sh", "-c", "setsid sleep 60 &"]);
      console.log((await session.status()).session.pid);
      await session.run(["sleep", "60"]);`;
    const child = childProcess.spawn(process.execPath, host(program));
    t.after(() => child.kill("SIGKILL"));
    const pid = `${(await once(child.stdout, "data"))[0]}`.trim();
    const state = () => `${childProcess.spawnSync("cat", [`/proc/${pid}/status`]).stdout}`;
    assert.match(state(), /State:\t[RSD]/);
    child.kill("SIGKILL");
    await until(() => !/State:\t[RSD]/.test(state()));
  });
}

test("an idle session lets Node exit, and ends with it", async (t) => {
  const workspace = directory(t);
  const program = `
    const session = new pinfold.Session(${JSON.stringify({ workspace })});
    session.events();
    await session.run(["sh", "-c", "exec 9>lock; flock 9; sleep 60 &"]);
    console.log((await session.run(["flock", "-n", "lock", "true"])).exit_code);
    await new pinfold.Session().fork();`;
  const options = { encoding: "utf8", timeout: 20_000 };
  assert.equal(childProcess.execFileSync(process.execPath, host(program), options), "1\n");
  await until(() => !alive(workspace));
});

test("a named session outlives close, and ends by stop", async (t) => {
  const name = `node-${randomUUID()}`;
  const cli = (...words) => childProcess.spawnSync(process.env.PINFOLD_BIN, ["session", ...words]);
  assert.equal(cli("start", name, "--scratch", "--idle", "1m").status, 0);
  t.after(() => cli("stop", name));
  const first = await Session.attach(name);
  await first.writeFile("note", "kept");
  const running = first.run(["sleep", "60"]);
  await first.close();
  assert.deepEqual(verdict(await running), CANCELLED);
  const second = await Session.attach(name);
  assert.equal(`${await second.readFile("note")}`, "kept");
  assert.equal((await second.stop()).error, null);
  await assert.rejects(Session.attach(name), { code: "session_not_found" });
  for (const bad of ["--help", 5]) await assert.rejects(Session.attach(bad), { code: "usage" });
});
