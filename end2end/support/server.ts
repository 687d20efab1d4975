// A real pols-server on a data folder of its own, and the real CLI to drive it.

import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect } from "@playwright/test";

export const ACCOUNT = { email: "owner@example.test", password: "a long test password", org: "Example" };

const ROOT = resolve(import.meta.dirname, "../..");
export const BIN_DIR =
  process.env.POLS_BIN_DIR ?? resolve(ROOT, process.env.CARGO_TARGET_DIR ?? "target", "debug");

export class Server {
  /** All that it has printed, on either stream. */
  log = "";
  port = 0;
  apiKey: string | undefined;
  /** Where its next start finds `pols-server`. */
  binDir = BIN_DIR;
  /** For one that is started with HTTPS: its `--domain`, and the file of the CA that the CLI is to trust. */
  https: { domain: string; ca: string } | undefined;
  readonly #folder = mkdtempSync(join(tmpdir(), "pols-e2e-"));
  readonly dataDir = join(this.#folder, "data");
  readonly #dataDir = ["--data-dir", this.dataDir];
  #process: ChildProcess | undefined;
  #hasCrashed = false;

  constructor() {
    // The server's unprivileged half must reach its data.
    chmodSync(this.#folder, 0o755);
  }

  get url(): string {
    return this.https
      ? new URL(`https://${this.https.domain}:${this.port}`).origin
      : `http://localhost:${this.port}`;
  }

  /** Of the root process. */
  get pid(): number | undefined {
    return this.#process?.pid;
  }

  /** The files of its data folder that hold a text. */
  async filesWith(text: string): Promise<string> {
    const script = join(ROOT, "server/tests/integration/fixtures/find_bytes.py");
    return (await promisify(execFile)("python3", [script, text, join(this.#folder, "data")])).stdout;
  }

  /** For scenes that would take hours to make through the API. */
  async sql(script: string): Promise<void> {
    const run = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=60).executescript(sys.argv[2])";
    await promisify(execFile)("python3", ["-c", run, join(this.#folder, "data/state/pols.db"), script]);
  }

  /** Makes the first account, and keeps its API key for the CLI. */
  async bootstrap(): Promise<void> {
    const args = ["bootstrap", ...this.#dataDir, "--email", ACCOUNT.email, "--org", ACCOUNT.org];
    this.apiKey = (await this.#run("pols-server", args, ACCOUNT.password)).trim();
  }

  /** A later start takes the same port. */
  async start(...flags: string[]): Promise<void> {
    const since = this.log.length;
    const child = (this.#process = this.spawn(
      "pols-server",
      "serve",
      ...this.#dataDir,
      "--listen",
      `127.0.0.1:${this.port}`,
      ...flags,
    ));
    for (const stream of [child.stdout, child.stderr])
      stream?.on("data", (text: Buffer) => (this.log += text.toString()));
    const port = () => /listening on https?:\/\/127\.0\.0\.1:(\d+)/.exec(this.log.slice(since))?.[1];
    await expect.poll(() => port() ?? child.exitCode ?? false).not.toBe(false);
    expect(port(), `the server did not start:\n${this.log}`).toBeDefined();
    this.port = Number(port());
    await expect
      .poll(async () => (await fetch(`${this.url}/readyz`)).status, "the image should be built")
      .toBe(200);
  }

  /** Leaves its sandboxes running. */
  async stop(signal: "SIGTERM" | "SIGKILL" = "SIGTERM"): Promise<void> {
    if (this.#process?.kill(signal)) await once(this.#process, "exit");
    if (this.#process && this.#process.exitCode !== 0 && signal === "SIGTERM") this.#hasCrashed = true;
  }

  /** Throws, with the log, if it ever panicked or ended unasked. */
  async destroy(): Promise<void> {
    await this.stop();
    await this.#run("pols-server", ["teardown", ...this.#dataDir]);
    rmSync(this.#folder, { recursive: true });
    if (this.#hasCrashed || this.log.includes(" panicked at "))
      throw new Error(`the server crashed or panicked:\n${this.log}`);
  }

  /** Returns standard output, and throws if the command fails. */
  pols(args: string[], input?: string | Buffer): Promise<string> {
    return this.#run("pols", args, input);
  }

  async json<T>(...args: string[]): Promise<T> {
    return JSON.parse(await this.pols([...args, "--json"])) as T;
  }

  spawn(program: "pols" | "pols-server", ...args: string[]): ChildProcess {
    return spawn(join(program === "pols" ? BIN_DIR : this.binDir, program), args, {
      env: this.#env(program),
      stdio: ["ignore", "pipe", "pipe"],
    });
  }

  async #run(program: string, args: string[], input: string | Buffer = ""): Promise<string> {
    const options = { env: this.#env(program), maxBuffer: 16 << 20 };
    const running = promisify(execFile)(join(BIN_DIR, program), args, options);
    // A command may end without reading its input.
    running.child.stdin?.on("error", () => undefined).end(input);
    return (await running).stdout;
  }

  #env(program: string): NodeJS.ProcessEnv {
    const { PATH, POLS_IMAGE_DIR } = process.env;
    const forCli = { XDG_CONFIG_HOME: this.#folder, POLS_URL: this.url, POLS_API_KEY: this.apiKey };
    return program === "pols" ? { ...forCli, SSL_CERT_FILE: this.https?.ca } : { PATH, POLS_IMAGE_DIR };
  }
}
