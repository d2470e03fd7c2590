// The calls that run pinfold to its end.
import { checkArguments, checkInput, encodeDocument, encodeParameters } from "./encode.js";
import { CALL_FLAGS, LIFELINE_FLAGS, POLICY_FLAGS, launch } from "./launch.js";
import { NO_OUTPUT } from "./results.js";

/** @import { HostOptions, Options, Plan, Probe, Result } from "../index.d.ts" */
/** @import { RunOptions, ToolOptions, ToolResult } from "../index.d.ts" */
/** @import { Request } from "./launch.js" */

/**
 * @template T
 * @param {() => Request} describe
 * @param {HostOptions} options
 * @param {object} [defaults] the keys that this kind of result adds to a report
 * @returns {Promise<T>}
 */
async function complete(describe, options, defaults = NO_OUTPUT) {
  const document = await launch(describe, options).outcome;
  return /** @type {T} */ ("status" in document ? { ...defaults, ...document } : document);
}

/**
 * @param {readonly string[]} argv
 * @param {RunOptions} [options]
 * @returns {Promise<Result>}
 */
export function run(argv, { input, signal, caller_env, ...policy } = {}) {
  const flags = [...POLICY_FLAGS, ...LIFELINE_FLAGS, "--quiet", "--json"];
  const describe = () => ({
    args: ["run", ...flags, "--", ...checkArguments(argv)],
    document: encodeDocument(policy),
    input: checkInput(input),
  });
  return complete(describe, { signal, caller_env });
}

/**
 * @param {readonly string[]} command
 * @param {ToolOptions} [options]
 * @returns {Promise<ToolResult>}
 */
export function runTool(command, { parameters = {}, signal, caller_env, ...call } = {}) {
  const describe = () => ({
    args: ["tool", ...CALL_FLAGS, ...LIFELINE_FLAGS],
    document: encodeDocument({ ...call, command: checkArguments(command) }),
    input: encodeParameters(parameters),
  });
  return complete(describe, { signal, caller_env }, { ...NO_OUTPUT, answer: null });
}

/**
 * @param {Options} [options]
 * @returns {Promise<Plan | Result>}
 */
export function plan({ signal, caller_env, ...policy } = {}) {
  const describe = () => ({
    args: ["plan", "--json", ...POLICY_FLAGS],
    document: encodeDocument(policy),
  });
  return complete(describe, { signal, caller_env });
}

/**
 * @param {Options} [options]
 * @returns {Promise<Probe | Result>}
 */
export function probe({ signal, caller_env, ...policy } = {}) {
  const describe = () =>
    Object.keys(policy).length === 0
      ? { args: ["probe", "--json"] }
      : { args: ["probe", "--json", ...POLICY_FLAGS], document: encodeDocument(policy) };
  return complete(describe, { signal, caller_env });
}
