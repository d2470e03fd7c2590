// Checked by tsc, never run: index.d.ts must declare exactly what the code exports.
import * as declared from "pinfold";

import type * as commands from "../lib/commands.js";
import type { Pool } from "../lib/pool.js";
import type { outputBytes } from "../lib/results.js";
import type * as streaming from "../lib/spawn.js";

type Public = Pick<Pool, keyof Pool>;
type Others = {
  outputBytes: typeof outputBytes;
  Pool: new (...options: ConstructorParameters<typeof Pool>) => Public;
};
type Implemented = typeof commands & typeof streaming & Others;

declare const implemented: Implemented;
implemented satisfies typeof declared;
declared satisfies Implemented;

const result = await declared.run(["true"], { read: ["/usr"], limits: { timeout: "5s" } });
result.error?.code satisfies string | undefined;

// @ts-expect-error: the timeout belongs under limits
await declared.run(["true"], { timeout: 5 });
// @ts-expect-error: a command is a list
await declared.run("true");
// @ts-expect-error: a spawned command's output is in its streams
void (await declared.spawn(["true"]).result).stdout;

const planned = await declared.plan();
// @ts-expect-error: it may be a refusal
void planned.entries;
if (!("status" in planned)) planned.entries satisfies declared.PlanEntry[];
