// Every page of a sandbox, when it is empty, full and failing, as its owner, a viewer and a guest see it.

import { expect, type Page } from "@playwright/test";
import { check } from "../support/accessibility.ts";
import { button, heading, logIn, region, step, visit } from "../support/console.ts";
import { refusal, SERVER_AWAY, test } from "../support/fixtures.ts";
import { api } from "../support/mcp/agent.ts";
import { Sandbox } from "../support/sandbox.ts";
import { invite, join } from "../support/team.ts";

/** What each page must say, by its address. */
type Tour = Record<string, string | RegExp>;

async function tour(page: Page, base: string, pages: Tour, isChecked: boolean): Promise<void> {
  for (const [path, words] of Object.entries(pages)) {
    await visit(page, base + path);
    await expect(page.getByRole("main"), path).toContainText(words);
    if (isChecked) await check(page);
  }
}

test("pages that are empty, full and failing say so to an owner, a viewer and a guest", async ({
  ownServer: server,
  newBrowser,
  allowedComplaints,
}) => {
  test.setTimeout(600_000);
  allowedComplaints.push(refusal(400), refusal(403), refusal(404), refusal(409), refusal(410), SERVER_AWAY);
  const [owner, viewer, guest] = [await newBrowser(), await newBrowser(), await newBrowser()];
  await logIn(owner, server);
  await join(viewer, await invite(owner, server, "viewer", "Viewer"), "viewer");
  await tour(
    viewer,
    server.url,
    {
      "/sandboxes": "No sandboxes",
      "/inbox": "Nothing is waiting",
      "/templates": "No templates yet",
      "/volumes": "No volumes yet",
      "/vault": "The vault is empty",
      "/connections": "None is connected",
      "/usage": "Nothing ran",
      "/activity?search=absent": "No event fits",
      "/activity?cursor=x": "could not be loaded",
      "/settings": "Tool policy",
      "/system": "Not allowed",
    },
    false,
  );
  const sandbox = await Sandbox.create(server, "toured");
  const share = async () => {
    const scope = "terminal,files,changes,timeline,ports";
    const { id, url } = await server.json<{ id: string; url: string }>(
      "share",
      "new",
      sandbox.name,
      "--scope",
      scope,
    );
    await guest.goto(url);
    return `${server.url}/view/${id}`;
  };
  let view = await share();
  const all = async (ofMembers: Tour, ofLink: Tour, checked: Page[]) => {
    for (const page of [owner, viewer]) await tour(page, sandbox.page(), ofMembers, checked.includes(page));
    await tour(guest, view, ofLink, checked.includes(guest));
  };

  await all(
    {
      "": "No steps yet",
      "/changes": "0 changed files",
      "/history?kind=command": "No event fits",
      "/settings": "No connections yet",
    },
    {
      "/terminal": "No terminal is open",
      "/changes": "0 changed files",
      "/timeline?kind=command": "No event fits",
      "/ports": "opens no port",
    },
    [],
  );

  await api(server, "POST", `/sandboxes/${sandbox.name}/files/directories`, { path: "empty" });
  await all({ "/files?path=empty": "folder is empty" }, { "/files?path=empty": "folder is empty" }, []);

  await sandbox.sh("mkdir app; echo 'print(1)' >app/main.py; echo wrote it");
  await sandbox.publish(3000);
  view = await share();
  await expect.poll(() => server.pols(["checkpoint", "ls", sandbox.name])).toContain("mkdir app");
  await all(
    {
      "": /mkdir app.*wrote it/,
      "/changes": "print(1)",
      "/history": /wrote it.*print\(1\)/,
      "/files?path=app/main.py": "print(1)",
    },
    {
      "/files?find=print": "app/main.py:1",
      "/changes": "print(1)",
      "/timeline": "mkdir app",
      "/ports": "Open port 3000",
    },
    [viewer, guest],
  );
  await sandbox.sh("sudo touch /srv/unseen");
  for (const [page, count] of [
    [owner, "3 files"],
    [viewer, "2 files"],
  ] as const) {
    await visit(page, `${server.url}/sandboxes`);
    await expect(page.locator("tbody tr")).toContainText(count);
  }
  await visit(viewer, `${sandbox.page()}?panes=preview`);
  await expect(heading(viewer, "This app cannot be shown")).toBeVisible();
  await visit(viewer, sandbox.page("history"));
  await step(viewer, "mkdir app").click();
  await expect(button(region(viewer, "Step"), "Restore to here")).toHaveAccessibleDescription(
    "Only its owner or an admin can.",
  );

  await server.pols(["stop", sandbox.name]);
  await server.sql(
    "UPDATE sandboxes SET status = 'failed', last_error = 'Its disk could not be mounted.' WHERE name = 'toured'",
  );
  await all(
    {
      "/terminal": /could not be mounted.*toured has failed/,
      "/changes?from=absent": "cannot be shown",
      "/history?cursor=x": "could not be loaded",
      "/files": "toured has failed",
    },
    { "/terminal": "could not run", "/files": "could not run", "/changes?from=absent": "cannot be shown" },
    [owner],
  );
  await tour(viewer, server.url, { "/sandboxes": /Failed.*could not be mounted/ }, true);
});
