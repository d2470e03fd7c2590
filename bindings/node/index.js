export { plan, probe, run, runTool } from "./lib/commands.js";
export { Pool } from "./lib/pool.js";
export { PinfoldError, outputBytes } from "./lib/results.js";
export { Session } from "./lib/session.js";
export { spawn } from "./lib/spawn.js";
export { apply, diff, discard } from "./lib/stages.js";
