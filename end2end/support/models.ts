// Scripted models for the real Claude Code and Codex, behind the gateway's proxy.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Server } from "./server.ts";

const KEYS = { ANTHROPIC_API_KEY: "api.anthropic.com", OPENAI_API_KEY: "api.openai.com" };

/** For each prompt, the steps that follow it. server/tests/integration/egress/models.py describes them. */
export type Scripts = Record<string, object[]>;

export interface Models {
  /** For `pols-server serve`. */
  flags: string[];
  /** Resolves at the next request of an agent's own loop. */
  nextRequest: () => Promise<unknown>;
  close: () => void;
}

export async function startModels(scripts: Scripts): Promise<Models> {
  const cwd = mkdtempSync(join(tmpdir(), "pols-models-"));
  chmodSync(cwd, 0o755);
  writeFileSync(join(cwd, "scripts.json"), JSON.stringify(scripts));
  const certify = (name: string, more: string) => {
    const request = `req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -keyout ${name}.key`;
    execFileSync("openssl", `${request} -out ${name}.pem -subj /CN=${name} ${more}`.split(" "), {
      cwd,
      stdio: "ignore",
    });
  };
  const names = Object.values(KEYS).map((host) => `DNS:${host}`);
  certify("ca", "-addext keyUsage=keyCertSign");
  certify(
    "site",
    `-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=${names.join(",")}`,
  );
  const proxy = spawn("python3", ["-B", join(import.meta.dirname, "model_proxy.py")], {
    cwd,
    stdio: ["ignore", "pipe", "ignore"],
  });
  const lines = createInterface(proxy.stdout);
  const [port] = (await once(lines, "line")) as [string];
  return {
    flags: ["--egress-proxy", `http://127.0.0.1:${port}`, "--egress-ca", join(cwd, "ca.pem")],
    nextRequest: () => once(lines, "line", { signal: AbortSignal.timeout(60_000) }),
    close: () => {
      proxy.kill();
      rmSync(cwd, { recursive: true });
    },
  };
}

export async function bindModelKeys(server: Server): Promise<void> {
  for (const [name, host] of Object.entries(KEYS))
    await server.pols(["vault", "set", name, "--kind", "bound", "--host", host], "a-key-for-tests");
}

/** Starts the server again, with these models for as long as `work` lasts. */
export async function withModels(server: Server, scripts: Scripts, work: () => Promise<void>): Promise<void> {
  const models = await startModels(scripts);
  try {
    await server.stop();
    await server.start(...models.flags);
    await work();
  } finally {
    models.close();
  }
}
