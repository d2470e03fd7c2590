// Finding the pinfold program.
import { accessSync, constants, statSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";

import { NotStarted, refused } from "./results.js";

/** @param {string} path */
function isProgram(path) {
  try {
    if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return false;
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** @param {string} message */
export function notFound(message) {
  return refused("pinfold_not_found", message, "install pinfold, or set PINFOLD_BIN to its path");
}

export function findBinary() {
  const named = process.env.PINFOLD_BIN;
  if (named !== undefined) {
    if (isProgram(named)) return resolve(named);
    throw new NotStarted(notFound(`PINFOLD_BIN is ${JSON.stringify(named)}, which is no program`));
  }
  // A relative entry could lead into a workspace, where an earlier run may have left a "pinfold".
  const found = (process.env.PATH ?? "")
    .split(":")
    .filter((directory) => isAbsolute(directory))
    .map((directory) => join(directory, "pinfold"))
    .find(isProgram);
  if (found === undefined) throw new NotStarted(notFound("pinfold is not on PATH"));
  return found;
}
