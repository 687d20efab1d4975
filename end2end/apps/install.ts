// Brings into a sandbox what scripts/suites/apps has fetched, and the sources in projects.

import { execFileSync } from "node:child_process";
import { join } from "node:path";
import type { Sandbox } from "../support/sandbox.ts";
import { downloaded } from "./fixtures.ts";

/** Makes pip, and pipx through it, take the copied wheels for its index. */
export const FROM_WHEELS = "PIP_NO_INDEX=1 PIP_FIND_LINKS=$HOME/wheels";

async function copy(sandbox: Sandbox, parent: string, name: string): Promise<void> {
  await sandbox.sh("tar -x", execFileSync("tar", ["-cC", parent, name], { maxBuffer: 2 ** 31 }));
}

/** To the folder of that name in the home, unless it is there. */
export async function copyDownload(sandbox: Sandbox, name: string): Promise<void> {
  if ((await sandbox.read(`${name}/pins`)) === "") await copy(sandbox, downloaded(""), name);
}

export const copyProject = (sandbox: Sandbox, name: string) =>
  copy(sandbox, join(import.meta.dirname, "projects"), name);

export async function npmInstall(sandbox: Sandbox, project: string): Promise<void> {
  await copyDownload(sandbox, project);
  await copyProject(sandbox, project);
}

/** Makes a folder with a virtual environment, and returns the command that enters both. */
export async function pipInstall(sandbox: Sandbox, project: string, requirement: string): Promise<string> {
  await copyDownload(sandbox, "wheels");
  const enter = `cd ~/${project} && . .venv/bin/activate`;
  await sandbox.sh(
    `python3 -m venv ${project}/.venv && ${enter} && ${FROM_WHEELS} pip install --quiet --no-compile '${requirement}'`,
  );
  return enter;
}
