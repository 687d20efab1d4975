import { createHash, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { defineConfig } from "@playwright/test";
import tests from "../playwright.config.ts";
import { type Options, tlsFile } from "./fixtures.ts";

const { publicKey } = new X509Certificate(readFileSync(tlsFile("site.pem")));
const trustedKey = createHash("sha256")
  .update(publicKey.export({ type: "spki", format: "der" }))
  .digest("base64");

export default defineConfig<object, Options>({
  ...tests,
  testDir: ".",
  outputDir: "../test-results",
  // The server with HTTPS takes port 443.
  workers: 1,
  use: {
    ...tests.use,
    launchOptions: {
      ...tests.use?.launchOptions,
      args: [
        "--host-resolver-rules=MAP *.test 127.0.0.1",
        `--ignore-certificate-errors-spki-list=${trustedKey}`,
      ],
    },
  },
  // Several apps trust names under localhost and no others, so each is tried under both.
  projects: [
    { name: "http", use: { https: false } },
    { name: "https", use: { https: true }, testIgnore: "machine.spec.ts" },
  ],
});
