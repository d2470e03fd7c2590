// One `pinfold serve`, and the requests that await its answers.
import { checkArguments, documentKeys, encodeDocument, encodeRequest } from "./encode.js";
import { POLICY_FLAGS, startFailure } from "./launch.js";
import { cancelled, parseDocument, poolResult, refused } from "./results.js";
import { holdHost, startServer } from "./server.js";

/** @import { ChildProcess } from "node:child_process" */
/** @import { PoolOptions, PoolResult, Report, RequestOptions } from "../index.d.ts" */

const CLOSED = refused("usage", "the pool is closed", "make a new one");

// The server reads further ahead than this, so a cancellation never waits behind requests.
const MAX_SENT = 1024;
const MAX_SENT_BYTES = 512 << 20;

export class Pool {
  /** @type {ChildProcess | undefined} */
  #child;
  /** @type {Map<number, (report: Report) => void>} */
  #pending = new Map();
  /** @type {Map<number, Buffer>} the oldest first */
  #unsent = new Map();
  #sentBytes = 0;
  #lastId = 0;
  #closing = false;
  /** @type {Report | undefined} the answer to every request, once there is no server */
  #verdict;
  /** @type {Promise<void>} */
  #gone;

  /** @param {PoolOptions} [options] */
  constructor(options = {}) {
    try {
      this.#gone = this.#start(options);
    } catch (error) {
      this.#verdict = startFailure(/** @type {Error} */ (error));
      this.#gone = Promise.resolve();
    }
  }

  /**
   * @param {PoolOptions} options
   * @returns {Promise<void>} settles when the server and its workers, which hold stderr, are gone
   */
  #start(options) {
    const document = encodeDocument(documentKeys(options, "pool", "jobs"));
    const args = ["serve", ...POLICY_FLAGS];
    if (options.pool !== undefined) args.push("--pool", `${options.pool}`);
    if (options.jobs !== undefined) args.push("--jobs", `${options.jobs}`);
    if ("signal" in options) throw new TypeError("a signal belongs to a request");
    const hear = (/** @type {string} */ line) => this.#hear(line);
    const { child, gone } = startServer({ args, document }, options.caller_env, hear);
    this.#child = child;
    child?.stdin?.on("drain", () => this.#flush());
    this.#holdHost();
    return gone.then((loss) => this.#end(this.#verdict ?? loss));
  }

  /** An idle pool does not keep Node alive. */
  #holdHost() {
    holdHost(this.#child, this.#pending.size > 0 || this.#closing);
  }

  /** @param {string} line */
  #hear(line) {
    const { id, ...report } = /** @type {Report & { id?: number | null }} */ (
      parseDocument(line) ?? {}
    );
    // No request is sent that the server could not read an id from, so this refuses the policy.
    if (id === null) this.#verdict = report;
    else if (id !== undefined) this.#pending.get(id)?.(report);
    this.#flush();
  }

  /** @param {Report} verdict */
  #end(verdict) {
    this.#verdict = verdict;
    for (const settle of this.#pending.values()) settle(structuredClone(verdict));
  }

  /** What the stream has taken cannot be taken back, so it gets no more than it can pass on. */
  #flush() {
    const stdin = this.#child?.stdin;
    for (const [id, line] of this.#unsent) {
      const sent = this.#pending.size - this.#unsent.size;
      if (sent >= MAX_SENT || this.#sentBytes > MAX_SENT_BYTES || stdin?.writableNeedDrain) return;
      this.#unsent.delete(id);
      this.#sentBytes += line.length;
      stdin?.write(line);
    }
  }

  /** @param {number} id */
  #abort(id) {
    if (this.#unsent.has(id)) this.#pending.get(id)?.(cancelled());
    else this.#child?.stdin?.write(`${JSON.stringify({ id, cancel: true })}\n`);
  }

  /** The server must go on hearing cancellations until the last result is in. */
  #update() {
    if (this.#closing && this.#pending.size === 0) this.#child?.stdin?.end();
    this.#holdHost();
  }

  /**
   * @param {readonly string[]} argv
   * @param {RequestOptions} options
   * @returns {Report | Promise<Report>}
   */
  #request(argv, { signal, ...keys }) {
    if (this.#closing || this.#verdict) return structuredClone(this.#verdict ?? CLOSED);
    if (signal?.aborted) return cancelled();
    const id = ++this.#lastId;
    const line = Buffer.from(`${encodeRequest(id, checkArguments(argv), keys)}\n`);
    const size = line.length;
    const cancel = () => this.#abort(id);
    signal?.addEventListener("abort", cancel, { once: true });
    this.#unsent.set(id, line);
    return new Promise((resolve) => {
      this.#pending.set(id, (report) => {
        signal?.removeEventListener("abort", cancel);
        this.#pending.delete(id);
        if (!this.#unsent.delete(id)) this.#sentBytes -= size;
        this.#update();
        resolve(report);
      });
      this.#flush();
      this.#update();
    });
  }

  /** @returns {number | undefined} */
  get pid() {
    return this.#child?.pid;
  }

  /**
   * @param {readonly string[]} argv
   * @param {RequestOptions} [options]
   * @returns {Promise<PoolResult>}
   */
  async run(argv, options = {}) {
    try {
      documentKeys(options);
      return poolResult(await this.#request(argv, options));
    } catch (error) {
      return poolResult(startFailure(/** @type {Error} */ (error)));
    }
  }

  /** @returns {Promise<void>} */
  async close() {
    this.#closing = true;
    this.#update();
    await this.#gone;
    this.#verdict = CLOSED;
  }

  /** @returns {Promise<void>} */
  cancel() {
    this.#child?.kill("SIGTERM");
    return this.close();
  }

  [Symbol.asyncDispose]() {
    return this.cancel();
  }
}
