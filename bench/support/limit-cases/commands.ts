// Commands, terminals, and the policy and timeline that they pass through.

import { expect } from "@playwright/test";
import { range, repeat } from "../turns.ts";
import { type Fixture, KIB, type LimitCase, SANDBOX, text, values } from "./case.ts";

const HOLD_PROCESSES = `
import os, sys, time
for _ in range(int(sys.argv[1])):
    os.posix_spawn("/bin/sleep", ["sleep", "999"], {})
print("started", flush=True)
time.sleep(999)`;

export function commandCases({ server, api, exec, bash, removeAll }: Fixture): LimitCase[] {
  const setRules = (rules: string) => server.sql(`UPDATE api_keys SET tool_rules = '${rules}'`);
  let secretsGiven = 0;

  return [
    {
      name: "A JSON body of 4 MiB, as a command's input",
      size: 4000 * KIB,
      work: (bytes) => exec({ command: ["wc"], stdin: "some words ".repeat(bytes / 11) }),
    },
    {
      name: "An argument of 128 KiB",
      size: 127 * KIB,
      work: (bytes) => exec({ command: ["true", text(bytes)] }),
    },
    {
      name: "A command line of 512 KiB in short arguments",
      size: 50_000,
      work: (count) => exec({ command: ["true", ...range(count).map((number) => `a${number}`)] }),
    },
    {
      name: "128 KiB of variables",
      size: 8000,
      work: (count) => exec({ command: ["true"], env: values(count, () => "value") }),
    },
    {
      name: "1,000 values to mask",
      size: 1000,
      work: (count) => {
        const variable = (number: number) => [`KEY_${number}`, `a-secret-value-${secretsGiven++}`] as const;
        return exec({ command: ["env"], env: Object.fromEntries(range(count).map(variable)) });
      },
    },
    {
      name: "512 KiB of buffered output",
      size: 512 * KIB,
      work: (bytes) => bash(`seq 999999 | head -c ${bytes}`),
    },
    {
      name: "A script of 128 KiB against 16 KiB of rules",
      size: 700,
      before: (count) =>
        setRules(
          range(count)
            .map((number) => `deny command x${number} y`)
            .join("\n"),
        ),
      work: (count) => bash(`exit\n${"a b;".repeat(count * 45)}`),
      after: () => setRules(""),
    },
    {
      name: "10 calls of 4 MiB that wait for approval",
      size: 4000 * KIB,
      before: () => setRules("ask class execute"),
      work: (bytes) => {
        const stdin = "some words ".repeat(bytes / 11);
        return repeat(10, (number) =>
          expect(exec({ command: ["true", String(number)], stdin })).rejects.toThrow("approval_required"),
        );
      },
      after: () => server.sql("DELETE FROM approvals").then(() => setRules("")),
    },
    {
      name: "64 background commands, each with 4 KiB of input",
      size: 60,
      work: async (count) => {
        const request = { command: ["sh", "-c", "cat; sleep 999"], stdin: text(4 * KIB) };
        const started = await repeat(count, () =>
          api<{ id: string }>("POST", `${SANDBOX}/commands`, request),
        );
        for (const { id } of started) await api("DELETE", `${SANDBOX}/commands/${id}`);
      },
    },
    {
      name: "256 KiB of input to a background command",
      size: 256 * KIB,
      work: (bytes) => api("POST", `${SANDBOX}/commands`, { command: ["wc"], stdin: text(bytes) }),
    },
    {
      name: "8,192 processes, started and killed",
      size: 8000,
      work: async (count) => {
        const command = ["python3", "-c", HOLD_PROCESSES, String(count)];
        const { id } = await api<{ id: string }>("POST", `${SANDBOX}/commands`, { command });
        const path = `${SANDBOX}/commands/${id}`;
        const { stdout } = await api<{ stdout: { text: string } }>("GET", `${path}?wait_seconds=120`);
        expect(stdout.text).toContain("started");
        await api("DELETE", path);
        await bash("while pgrep -xf 'sleep 999' >/dev/null; do :; done");
      },
    },
    {
      name: "32 terminals",
      size: 30,
      work: (count) => repeat(count, () => api("POST", `${SANDBOX}/terminals`, {})),
      after: () => removeAll(`${SANDBOX}/terminals`),
    },
    {
      name: "A terminal of 1,000 columns and 500 rows",
      size: 500,
      work: (rows) => api("POST", `${SANDBOX}/terminals`, { size: { cols: 1000, rows } }),
      after: () => removeAll(`${SANDBOX}/terminals`),
    },
    {
      name: "A page of 500 events",
      size: 500,
      before: (count) => repeat(count / 10, () => bash("seq 100")),
      work: (count) => api("GET", `/events?limit=${count}`),
    },
    {
      name: "A search of 200 characters",
      size: 200,
      work: (length) => api("GET", `/events?search=${encodeURIComponent(text(length))}`),
    },
  ];
}
