// What the ordinary user of a Debian server installs and runs, with no sudo.

import { existsSync } from "node:fs";
import { expect } from "@playwright/test";
import { downloaded, test } from "./fixtures.ts";
import { copyDownload, FROM_WHEELS } from "./install.ts";

test("a program from npm install -g runs by its name", async ({ server, sandbox }) => {
  await copyDownload(sandbox, "tarballs");
  await sandbox.sh("npm install -g --offline ./tarballs/prettier-*.tgz");
  const format = ["exec", sandbox.name, "--", "prettier", "--parser", "babel"];
  expect(await server.pols(format, "greet( 'you' )")).toBe('greet("you");\n');
});

test("a program from pipx install runs by its name", async ({ server, sandbox }) => {
  await copyDownload(sandbox, "wheels");
  await sandbox.sh(`${FROM_WHEELS} pipx install pycowsay`);
  expect(await server.pols(["exec", sandbox.name, "--", "pycowsay", "moo"])).toContain("< moo >");
});

test("rclone mounts a remote, through which files are read and written", async ({ server, sandbox }) => {
  const rclone = downloaded("rclone/conda/bin/rclone");
  test.skip(!existsSync(rclone), "rclone comes from conda-forge, and micromamba is not installed");
  await server.pols(["cp", rclone, `${sandbox.name}:rclone`]);
  await sandbox.sh("mkdir remote mounted && echo there >remote/old.txt");
  await sandbox.serve(8080, "./rclone serve webdav remote");
  await sandbox.sh("./rclone mount :webdav: mounted --webdav-url http://localhost:8080 --daemon");

  expect(await sandbox.sh("findmnt -no FSTYPE mounted")).toBe("fuse.rclone\n");
  expect(await sandbox.sh("cat mounted/old.txt")).toBe("there\n");
  await sandbox.sh("echo back >mounted/new.txt");
  await expect.poll(() => sandbox.read("remote/new.txt")).toBe("back\n");
  expect(await sandbox.sh("fusermount3 -u mounted && ls mounted")).toBe("");
});
