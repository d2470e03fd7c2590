// Requests to a session that have streams: a command's input and output, a file, and events.
// The connection is always read. Each request has a window, so a slow reader holds up only its own.
import { constants } from "node:os";
import { Readable, Writable } from "node:stream";

import { INPUT_CHUNK } from "./connection.js";
import { checkArguments, checkInput, requestKeys } from "./encode.js";
import { PinfoldError } from "./results.js";

/** @import { Call, Connection, Line, Reply } from "./connection.js" */
/** @import { Command, CommandOptions, FileContent, Report, SessionEvent } from "../index.d.ts" */

const OUTPUT_WINDOW = 512 << 10;
const EVENT_WINDOW = 256;
const MAX_SIGNAL = 64;
const MAX_SIDE = 65535;

/**
 * @param {unknown} value
 * @param {number} most
 * @param {string} what
 */
function checkRange(value, most, what) {
  if (Number.isInteger(value) && Number(value) >= 1 && Number(value) <= most) return value;
  throw new RangeError(`${what} must be a whole number from 1 to ${most}`);
}

/** A command's stdout or stderr. What overfills it is acknowledged only once it is read. */
class Output extends Readable {
  #owed = 0;
  #acknowledge;

  /** @param {(size: number) => void} acknowledge */
  constructor(acknowledge) {
    super();
    this.#acknowledge = acknowledge;
  }

  /** @param {Buffer} bytes */
  add(bytes) {
    this.#owed += bytes.length;
    if (this.destroyed || this.push(bytes)) this._read();
  }

  _read() {
    if (this.#owed > 0) this.#acknowledge(this.#owed);
    this.#owed = 0;
  }

  /** @type {Readable["_destroy"]} */
  _destroy(error, done) {
    this._read();
    done(error);
  }
}

/**
 * Like a child's stdin, it is destroyed when the command ends, and its errors need no listener.
 * @param {Call} call
 */
function inputOf(call) {
  const stdin = new Writable({
    writev(chunks, done) {
      const bytes = chunks.length > 1 ? Buffer.concat(chunks.map(({ chunk }) => chunk)) : undefined;
      call.write(bytes ?? chunks[0].chunk).then(() => done(), done);
    },
    destroy(error, done) {
      call.send("input"); // also after end(), which destroys it
      done(error);
    },
  });
  call.reply.then(() => (stdin.writableEnded ? stdin : stdin.destroy()));
  return stdin.on("error", () => {});
}

/** @param {Reply} reply */
function withoutOutput(reply) {
  const kept = Object.entries(reply).filter(([key]) => !/^std(out|err)/.test(key));
  return /** @type {Report} */ (Object.fromEntries(kept));
}

/**
 * @param {Connection} connection
 * @param {readonly string[]} argv
 * @param {CommandOptions} options
 * @returns {Command}
 */
export function spawnCommand(connection, argv, options) {
  /** @param {number} size */
  const acknowledge = (size) => call.send("ack", { size });
  const outputs = { stdout: new Output(acknowledge), stderr: new Output(acknowledge) };
  const streaming = { op: "run", stream: true, more: true, window: OUTPUT_WINDOW };
  const call = connection.begin(() => ({
    argv: checkArguments(argv),
    keys: { ...requestKeys(options, "input"), ...streaming },
    signal: options.signal,
    hear: ({ stream, base64 }) => stream && outputs[stream].add(Buffer.from(`${base64}`, "base64")),
  }));
  const result = call.reply.then((reply) => {
    for (const output of Object.values(outputs)) output.push(null);
    return withoutOutput(reply);
  });
  return {
    stdin: inputOf(call),
    ...outputs,
    result,
    cancel() {
      call.send("cancel");
      return result;
    },
    kill(signal = "SIGTERM") {
      const number = typeof signal === "string" ? constants.signals[signal] : signal;
      call.send("signal", { signal: checkRange(number, MAX_SIGNAL, "a signal without a name") });
    },
    resize(rows, columns) {
      checkRange(rows, MAX_SIDE, "rows");
      checkRange(columns, MAX_SIDE, "columns");
      call.send("resize", { rows, columns });
    },
  };
}

/**
 * Input that is too large for the request's own line follows it.
 * @param {Connection} connection
 * @param {readonly string[]} argv
 * @param {CommandOptions & { input?: string | Uint8Array }} options
 */
export function runCommand(connection, argv, options) {
  /** @type {string | Uint8Array | undefined} */
  let later;
  const call = connection.begin(() => {
    const keys = { ...requestKeys(options), op: "run" };
    const input = checkInput(options.input);
    if (input !== undefined && input.length > INPUT_CHUNK) later = input;
    return {
      argv: checkArguments(argv),
      keys: later ? { ...keys, input: undefined, more: true } : keys,
      signal: options.signal,
    };
  });
  if (later) call.write(later).then(() => call.send("input"));
  return call.reply;
}

/** @param {FileContent} content */
async function* piecesOf(content) {
  for await (const piece of typeof content === "string" || content instanceof Uint8Array
    ? [content]
    : content) {
    if (typeof piece !== "string" && !(piece instanceof Uint8Array)) {
      throw new TypeError("a file's content is made of strings or bytes");
    }
    yield piece;
  }
}

/**
 * If the content fails, this rejects with its error. One that fails at once leaves the file alone.
 * @param {FileContent} content
 * @param {() => Call} begin
 */
export async function sendFile(content, begin) {
  const pieces = piecesOf(content);
  const first = await pieces.next();
  const call = begin();
  /** @type {unknown[]} */
  const failures = [];
  const feed = async () => {
    for (let next = first; !next.done; next = await pieces.next()) {
      await call.write(next.value);
      if (call.ended) return void (await pieces.return());
    }
    call.send("input");
  };
  feed().catch((error) => {
    failures.push(error);
    call.send("cancel");
  });
  const reply = await call.reply;
  if (failures.length > 0) throw failures[0];
  return reply;
}

/**
 * Written out, since a generator could not start before its first `next`, nor return during one.
 * It keeps Node alive only while an event is awaited.
 * @param {Connection} connection
 * @param {{ signal?: AbortSignal }} options
 * @returns {AsyncIterableIterator<SessionEvent>}
 */
export function followEvents(connection, options) {
  /** @type {SessionEvent[]} */
  const events = [];
  /** @type {(() => void)[]} */
  const waiting = [];
  let finished = false;
  const wake = () => waiting.splice(0).forEach((resolve) => resolve());
  const call = connection.begin(() => ({
    keys: { ...requestKeys(options), op: "events", window: EVENT_WINDOW },
    signal: options.signal,
    hear(/** @type {Line} */ { event }) {
      if (event && !finished) events.push(event);
      wake();
    },
  }));
  call.hold(false);
  call.reply.then(wake);
  return {
    async next() {
      while (events.length === 0 && !call.ended && !finished) {
        call.hold(true);
        await new Promise((resolve) => waiting.push(() => resolve(undefined)));
        call.hold(false);
      }
      const value = events.shift();
      if (value) call.send("ack", { size: 1 });
      if (value) return { done: false, value };
      const reply = finished ? undefined : await call.reply;
      finished = true;
      if (reply?.error) throw new PinfoldError(reply);
      return { done: true, value: undefined };
    },
    async return() {
      finished = true;
      events.length = 0;
      call.send("cancel");
      wake();
      return { done: true, value: undefined };
    },
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}
