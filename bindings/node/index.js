export { plan, probe, run, runTool } from "./lib/commands.js";
export { Pool } from "./lib/pool.js";
export { outputBytes } from "./lib/results.js";
export { spawn } from "./lib/spawn.js";
