// The Node half of bench/bindings.py, which gives the set-up as JSON and reads the samples.
import { spawn } from "node:child_process";
import { once } from "node:events";

import { run } from "../../bindings/node/index.js";

const { warmUp, runs, command, cli } = JSON.parse(process.argv[2]);

async function throughCli() {
  const child = spawn(cli[0], cli.slice(1), { stdio: ["ignore", "pipe", "pipe"] });
  child.stdout.resume();
  child.stderr.resume();
  const [status] = await once(child, "close");
  return status;
}

async function throughPackage() {
  return (await run(command)).exit_code;
}

const samples = { CLI: [], package: [] };
const order = Object.entries({ CLI: throughCli, package: throughPackage });
for (let round = 0; round < warmUp + runs; round++) {
  for (const [name, runOnce] of order) {
    const start = performance.now();
    const status = await runOnce();
    if (status !== 0) throw new Error(`exit status ${status}: ${name}`);
    if (round >= warmUp) samples[name].push(performance.now() - start);
  }
  order.reverse();
}
console.log(JSON.stringify(samples));
