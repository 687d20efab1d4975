// The coding toolset, on a copy of this repository's own sources.

import { execFileSync } from "node:child_process";
import { resolve } from "node:path";
import { expect } from "@playwright/test";
import { connect, http, stdio, test, textOf } from "../support/mcp/agent.ts";

const ROOT = resolve(import.meta.dirname, "../..");

interface Progress {
  command_id: string;
  cursor: string;
  running: boolean;
  exit_code: number | null;
  stdout: string;
  omitted_bytes: number;
}

for (const [sdk, target] of [
  ["TypeScript", stdio],
  ["Python", http],
] as const)
  test(`the ${sdk} client works on a repository with every coding tool`, async ({ agent, server }) => {
    const coder = await agent(target(server, "coding"), sdk);
    const sandbox = `coding-${sdk.toLowerCase()}`;
    const text = async (name: string, args: object) => textOf(await coder.result(name, { sandbox, ...args }));
    const sh = async (script: string) => {
      const result = await coder.call("shell_run", { sandbox, script, cwd: "repo" });
      expect(result, script).toMatchObject({ exit_code: 0 });
      return result.stdout as string;
    };
    await coder.call("sandbox_create", { name: sandbox, size: "small" });
    const sources = execFileSync("tar", ["-cC", ROOT, "crates/api", "docs/mcp.md"], { maxBuffer: 1 << 26 });
    await server.pols(["exec", sandbox, "--", "sh", "-c", "mkdir repo && tar -xC repo"], sources);
    await text("code_write", { path: "repo/.gitignore", content: "target\n" });
    await text("code_write", { path: "repo/target/deep/made.rs", content: "pub const PORTS_PER_SANDBOX" });
    await sh("git init -q && git add . && git commit -qm first");

    const limits = "repo/crates/api/src/limits.rs";
    expect(await text("code_glob", { path: "repo", pattern: "limit*.rs" })).toBe(limits);
    expect(await text("code_glob", { pattern: "repo/**/*.rs", limit: 2 })).toMatch(/\n\[\d+ more matches/);
    const search = { path: "repo", pattern: "const PORTS_PER_\\w+" };
    const found = await text("code_grep", search);
    expect(found).toMatch(/^repo\/crates\/api\/src\/limits.rs:\d+:pub const PORTS_PER_SANDBOX.*;$/);
    expect(await text("code_grep", { ...search, include_ignored: "true" })).toContain("made.rs:1:");
    expect(await coder.refusal("code_grep", { sandbox, pattern: "f(" })).toContain("set literal");
    const [, number = "", ...rest] = found.split(":");
    const line = rest.join(":");
    expect(await text("code_read", { path: limits, start_line: number, line_count: "1" })).toMatch(
      `${number}\t${line}\n[Lines ${number} to ${number} of `,
    );

    const edit = { sandbox, path: limits, new_text: "x" };
    expect(await coder.refusal("code_edit", { ...edit, old_text: "usize" })).toMatch(/unchanged.*on lines/);
    expect(await coder.refusal("code_edit", { ...edit, old_text: "absent!" })).toContain("is not in it");
    expect(await sh("git status --short")).toBe("");
    expect(await text("code_edit", { ...edit, old_text: line, new_text: "// Gone." })).toContain(
      "\t// Gone.",
    );

    // What git makes of some work, the tool makes again.
    await sh(`git mv crates/api/src/id.rs 'crates/api/src/ids ü.rs' && git rm -q docs/mcp.md
      sed -i 's/Command/Job/' crates/api/src/exec.rs && printf 'echo hi' >run.sh && chmod +x run.sh && git add .`);
    const [tree, patch] = [
      await sh("git write-tree"),
      await server.pols(["exec", sandbox, "--cwd", "repo", "--", "git", "diff", "--cached"]),
    ];
    await sh("git reset -q --hard");
    const misfit = `${patch}--- a/.gitignore\n+++ b/.gitignore\n@@ -1 +1 @@\n-other\n+x\n`;
    expect(await coder.refusal("code_patch", { sandbox, cwd: "repo", patch: misfit })).toContain(
      "does not fit",
    );
    const unwritable = `${patch}--- /dev/null\n+++ /etc/new\n@@ -0,0 +1 @@\n+x\n`;
    expect(await coder.refusal("code_patch", { sandbox, cwd: "repo", patch: unwritable })).toContain(
      "Nothing is changed",
    );
    const emptied = "diff --git a/.gitignore b/.gitignore\ndeleted file mode 100644\n";
    expect(await coder.refusal("code_patch", { sandbox, cwd: "repo", patch: emptied })).toContain(
      "does not delete",
    );
    expect(await sh("git status --short")).toBe("");
    expect(await text("code_patch", { cwd: "repo", patch })).toContain("Patched 5 files");
    expect(await sh("git add . && git write-tree")).toBe(tree);

    await sh("printf '\\xef\\xbb\\xbfa\\r\\nb\\r\\n' >dos.bat; chmod 750 dos.bat");
    await text("code_edit", { path: "repo/dos.bat", old_text: "a\nb", new_text: "a\né" });
    await text("code_patch", {
      patch: "*** Begin Patch\n*** Update File: repo/dos.bat\n é\n+c\n*** End Patch",
    });
    expect(await sh("stat -c %a dos.bat; cat dos.bat")).toBe("750\n\ufeffa\r\né\r\nc\r\n");

    const long = await coder.call("shell_run", { sandbox, script: "seq 200000; echo SUMMARY" });
    expect(long.stdout).toMatch(/^1\n2\n[^]{16000,16400}SUMMARY\n$/);
    expect(long.stdout).toContain(`${long.omitted_bytes as number} bytes left out`);

    const follow = async (name: string, before: Progress, args: object = {}) =>
      coder.call<Progress>(name, { sandbox, command_id: before.command_id, cursor: before.cursor, ...args });
    const script = `python3 -c 'print("Hello,", input("Name? "))'; seq 300000; echo done; sleep 900`;
    const asked = await coder.call<Progress>("shell_start", { sandbox, script, tty: true, wait_seconds: 60 });
    expect(asked).toMatchObject({ running: true, stdout: "Name? " });
    let answered = await follow("shell_send", asked, { text: "Ada", wait_seconds: 60 });
    for (let tries = 0; tries < 20 && !answered.stdout.endsWith("done\n"); tries++)
      answered = await follow("shell_read", answered);
    expect(answered.stdout).toMatch(/300000\ndone\n$/);
    expect(await follow("shell_read", answered, { wait_seconds: 0 })).toMatchObject({
      running: true,
      stdout: "",
    });
    expect(await follow("shell_stop", answered)).toMatchObject({ running: false, exit_code: 137 });

    const sorting = await coder.call<Progress>("shell_start", { sandbox, script: "sort", wait_seconds: 0 });
    await follow("shell_send", sorting, { text: "b\na", close_stdin: true, wait_seconds: 0 });
    expect(await follow("shell_read", sorting, { until_exit: true, wait_seconds: 45 })).toMatchObject({
      exit_code: 0,
      stdout: "a\nb\n",
    });

    await coder.call("sandbox_stop", { sandbox });
    expect(await coder.refusal("code_read", { sandbox, path: limits })).toContain("Use sandbox_resume");
    await coder.call("sandbox_resume", { sandbox });
    expect(JSON.stringify(await coder.call("sandbox_list"))).toContain(sandbox);
    coder.expectAllUsed(15);
    await server.pols(["rm", sandbox, "--yes"]);
  });

test("edits of one file that are sent at once all arrive", async ({ server, sandbox }) => {
  const client = await connect(http(server, "coding"));
  await sandbox.sh("seq -f 'old %g.' 12 >many.txt");
  const edit = (_: unknown, index: number) => {
    const [old_text, new_text] = [`old ${index + 1}.`, `new ${index + 1}.`];
    return client.callTool({
      name: "code_edit",
      arguments: { sandbox: sandbox.name, path: "many.txt", old_text, new_text },
    });
  };
  const results = await Promise.all(Array.from({ length: 12 }, edit));
  expect(results.filter((result) => result.isError).map(textOf)).toEqual([]);
  expect(await sandbox.read("many.txt")).toBe(await sandbox.sh("seq -f 'new %g.' 12"));
  await client.close();
});
