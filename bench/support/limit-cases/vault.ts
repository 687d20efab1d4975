// Vault entries.

import { range } from "../turns.ts";
import { type Fixture, KIB, type LimitCase, text, values } from "./case.ts";

export function vaultCases({ server, api }: Fixture): LimitCase[] {
  const emptyVault = () => server.sql("DELETE FROM sandbox_secrets; DELETE FROM vault_entries");

  return [
    {
      name: "A vault value of 64 KiB",
      size: 64 * KIB,
      work: (bytes) => api("PUT", "/secrets/LARGE", { value: text(bytes) }),
      after: emptyVault,
    },
    {
      name: "A value that is bound to 32 hosts",
      size: 32,
      work: (count) => {
        const hosts = range(count).map((number) => `host-${number}.example.com`);
        return api("PUT", "/secrets/BOUND", { value: "a bound value", kind: "bound", hosts });
      },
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
  ];
}
