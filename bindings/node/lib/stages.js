// Reviewing a stage that no run or session is using.
import { isUtf8 } from "node:buffer";
import { fileURLToPath } from "node:url";

import { NO_PATHS, documentKeys } from "./encode.js";
import { launch } from "./launch.js";
import { emptyReport, parseDocument, refused, succeeded } from "./results.js";

/** @import * as api from "../index.d.ts" */
/** @import { Reply } from "./connection.js" */

/** How pinfold prints an error where it prints no JSON. It escapes newlines in the message. */
const PRINTED_ERROR = /^pinfold: (.*) \[(\w+)\]\n {2}hint: (.*)$/m;

/** @param {unknown} path */
function argument(path) {
  if (path instanceof URL) return fileURLToPath(path);
  if (path instanceof Uint8Array && isUtf8(path)) return Buffer.from(path).toString();
  if (typeof path === "string") return path;
  throw new TypeError("a path must be a string, a file: URL or UTF-8 bytes");
}

/**
 * A flag that is set by mistake, or a list that is lost, would apply or discard too much.
 * @param {object} options
 * @param {Record<string, "boolean" | "function" | "list">} kinds
 */
function checkOptions(options, kinds) {
  for (const [name, value] of Object.entries(documentKeys(options))) {
    if (!Object.hasOwn(kinds, name)) throw new TypeError(`unknown option ${JSON.stringify(name)}`);
    if (value !== undefined && (Array.isArray(value) ? "list" : typeof value) !== kinds[name]) {
      throw new TypeError(`${JSON.stringify(name)} must be a ${kinds[name]}`);
    }
  }
}

/** @param {readonly unknown[] | undefined} paths */
function chosen(paths) {
  if (paths?.length === 0) throw new TypeError(NO_PATHS);
  return (paths ?? []).map(argument);
}

/** @param {Buffer} stdout */
function readJson(stdout) {
  const document = /** @type {Reply | undefined} */ (parseDocument(stdout.toString()));
  return document && { ...emptyReport(document.error ? "error" : "ok", null), ...document };
}

/** @type {NonNullable<import("./launch.js").Request["read"]>} */
function readText(stdout, stderr, exitCode) {
  const warnings = [...stderr.matchAll(/^pinfold: (.*)$/gm)].map((match) => match[1]);
  if (exitCode === 0) return { status: "ok", stdout, warnings };
  const [, message, code, hint] = PRINTED_ERROR.exec(stderr) ?? [];
  return code ? refused(code, message, hint) : undefined;
}

/**
 * @param {() => string[]} describe
 * @param {api.HostOptions & api.Warned} options
 * @param {typeof readText} read
 */
async function review(describe, options, read) {
  const { outcome } = launch(() => ({ args: describe(), read }), options);
  const reply = succeeded(/** @type {Reply} */ (await outcome));
  for (const warning of reply.warnings) options.onWarning?.(warning);
  return reply;
}

/**
 * @overload
 * @param {api.Path} stage
 * @param {api.HostOptions & api.Warned & { patch: true }} options
 * @returns {Promise<Buffer>}
 */
/**
 * @overload
 * @param {api.Path} stage
 * @param {api.HostOptions & { patch?: false }} [options]
 * @returns {Promise<api.StagedChange[]>}
 */
/**
 * @param {api.Path} stage
 * @param {api.HostOptions & api.Warned & { patch?: boolean }} [options]
 * @returns {Promise<Buffer | api.StagedChange[]>}
 */
export async function diff(stage, options = {}) {
  const describe = () => {
    checkOptions(options, { patch: "boolean", onWarning: "function" });
    return ["diff", options.patch ? "--patch" : "--json", "--", argument(stage)];
  };
  const reply = await review(describe, options, options.patch ? readText : readJson);
  return options.patch ? reply.stdout : /** @type {api.StagedChange[]} */ (reply.changes);
}

/**
 * @param {api.Path} stage
 * @param {api.HostOptions & api.ApplyOptions} [options]
 * @returns {Promise<api.Applied>}
 */
export async function apply(stage, options = {}) {
  const describe = () => {
    const switches = /** @type {const} */ ({ force: "boolean", allowProtected: "boolean" });
    checkOptions(options, { paths: "list", exclude: "list", ...switches });
    const flags = (options.exclude ?? []).map((path) => `--exclude=${argument(path)}`);
    if (options.force) flags.push("--force");
    if (options.allowProtected) flags.push("--allow-protected");
    return ["apply", "--json", ...flags, "--", argument(stage), ...chosen(options.paths)];
  };
  const { applied, held, conflicts } = await review(describe, options, readJson);
  return { applied, held, conflicts };
}

/**
 * @param {api.Path} stage
 * @param {api.HostOptions & api.Warned & { paths?: readonly api.Path[] }} [options]
 */
export async function discard(stage, options = {}) {
  const describe = () => {
    checkOptions(options, { paths: "list", onWarning: "function" });
    return ["discard", "--", argument(stage), ...chosen(options.paths)];
  };
  await review(describe, options, readText);
}
