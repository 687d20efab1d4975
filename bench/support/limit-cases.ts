// The limits of docs/limits.md that bound an amount of work, each with work of that size.

import type { Server } from "../../end2end/support/server.ts";
import type { Api } from "./api.ts";
import { range, repeat } from "./turns.ts";

export interface LimitCase {
  name: string;
  /** At the limit, or just below it. */
  size: number;
  before?: (size: number) => Promise<unknown>;
  work: (size: number) => Promise<unknown>;
  after?: () => Promise<unknown>;
}

interface Page {
  items: { id: string; name: string }[];
}

const KIB = 1024;
const SANDBOX = "/sandboxes/bench";

/** Words that differ, so that nothing is quick because it repeats. */
const text = (bytes: number) =>
  range(bytes / 4)
    .map((number) => `w${number.toString(36)}`)
    .join(" ")
    .slice(0, bytes);

export async function prepareLimits(server: Server, api: Api): Promise<LimitCase[]> {
  await server.pols(["new", "bench"]);
  const exec = async (request: object) => {
    const result = await api<{ exit_code: number }>("POST", `${SANDBOX}/exec`, request);
    if (result.exit_code !== 0) throw new Error(`a command failed: ${JSON.stringify(result).slice(0, 300)}`);
  };
  const bash = (script: string) => exec({ command: ["bash", "-ec", script] });
  const removeAll = async (list: string, each = list) => {
    const { items } = await api<Page>("GET", list);
    for (const { id } of items) await api("DELETE", `${each}/${id}`);
  };
  const values = (count: number, value: (number: number) => string) =>
    Object.fromEntries(range(count).map((number) => [`V${number}`, value(number)]));
  const emptyVault = () => server.sql("DELETE FROM sandbox_secrets; DELETE FROM vault_entries");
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
      name: "100 links",
      size: 100,
      work: (count) => repeat(count, () => api("POST", `${SANDBOX}/links`, { scopes: ["desktop"] })),
      after: () => removeAll(`${SANDBOX}/links`, "/links"),
    },
    {
      name: "100 published ports",
      size: 100,
      work: async (count) => {
        await repeat(count, (number) => api("POST", `${SANDBOX}/ports`, { port: 3000 + number }));
        await repeat(count, (number) => api("DELETE", `${SANDBOX}/ports/${3000 + number}`));
      },
    },
    {
      name: "A network policy of 256 entries",
      size: 256,
      work: (count) => {
        const policy = range(count).map((number) => `host-${number}.example.com`);
        return api("PUT", `${SANDBOX}/egress`, { policy: policy.join(",") });
      },
    },
    {
      name: "A page of 500 events",
      size: 500,
      before: (count) => repeat(count / 10, () => bash("seq 100")),
      work: (count) => api("GET", `/events?limit=${count}`),
    },
    {
      name: "A page of 1,000 files",
      size: 1000,
      before: (count) => bash(`mkdir -p f${count}; cd f${count}; seq ${count} | xargs touch`),
      work: (count) => api("GET", `${SANDBOX}/files?path=f${count}&limit=1000`),
    },
    {
      name: "A vault value of 64 KiB",
      size: 64 * KIB,
      work: (bytes) => api("PUT", "/secrets/LARGE", { value: text(bytes) }),
      after: emptyVault,
    },
    {
      name: "An import of 2,000 vault entries",
      size: 2000,
      work: (count) => api("POST", "/secrets", { values: values(count, String) }),
      after: emptyVault,
    },
    {
      name: "A sandbox with 100 vault entries of 512 KiB",
      size: 100,
      before: (count) =>
        api("POST", "/secrets", { values: values(count, (number) => `${number} ${text(5000)}`) }),
      work: (count) =>
        api("POST", "/sandboxes?wait_seconds=60", {
          name: "held",
          secrets: Object.keys(values(count, String)),
        }),
      after: () => api("DELETE", "/sandboxes/held?wait_seconds=60").then(emptyVault),
    },
    {
      name: "10,000 typed characters",
      size: 10_000,
      work: (count) => api("POST", `${SANDBOX}/computer/input`, { action: "type", text: text(count) }),
    },
  ];
}
