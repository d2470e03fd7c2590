// Runs a command in a sandbox: node run.mjs
import { run } from "pinfold";

const result = await run(["tr", "a-z", "A-Z"], {
  input: "hello from the sandbox\n",
  limits: { timeout: "5s" },
});
if (result.error) console.error(`${result.error.code}: ${result.error.message}`);
process.stdout.write(result.stdout);
process.exitCode = result.exit_code;
