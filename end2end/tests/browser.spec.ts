import { expect } from "@playwright/test";
import { type Agent, http, stdio, test, textOf } from "../support/mcp/agent.ts";
import type { Sandbox } from "../support/sandbox.ts";
import { closeBrowser } from "../support/scenes.ts";

const FORM = `<!doctype html><meta charset="utf-8"><title>Order & pay</title>
<h1>Order</h1>
<form action="done.html">
  <label>Name <input name="name" value="old"></label>
  <label>Password <input type="password" value="hunter22"></label>
  <label>Size <select name="size"><option value="s">Small<option value="l">Large</select></label>
  <label><input type="checkbox" name="gift"> Gift</label>
  <label>Day <input type="date" name="day"></label>
  <button disabled>Pay</button>
</form>
<button onclick="file.click()">Attach</button>
<input id="file" type="file" hidden onchange="files[0].text().then((text) => (out.textContent = 'attached ' + text))">
<button onclick="if (confirm('Really?')) this.remove()">Remove me</button>
<p style="position: relative"><button>Beneath</button><span style="position: absolute; inset: 0"></span></p>
<p id="out">Say "hi" [ref=0-1]</p>
<div style="height: 3000px"></div>
<iframe src="inner.html?near"></iframe><iframe src="http://127.0.0.1:8400/inner.html?far"></iframe>
<script>console.warn("careful", 42); fetch("missing.json"); throw new Error("broken")</script>`;
const INNER = `<button onclick="textContent += ' clicked'"></button><input><script>
  document.querySelector("button").textContent = "Frame " + location.search.slice(1);
  document.querySelector("input").ariaLabel = "Field " + location.search.slice(1)</script>`;

test.beforeAll(async ({ sandbox }) => {
  await sandbox.sh(
    "mkdir -p site; cat >site/index.html; echo '<title>Done</title>' >site/done.html; echo contents >note.txt",
    FORM,
  );
  await sandbox.sh("cat >site/inner.html", INNER);
  await sandbox.serve(8400, "python3 -m http.server --directory site 8400");
});

test.afterEach(({ sandbox }) => closeBrowser(sandbox));

function toolsOf(agent: Agent, { name: sandbox }: Sandbox) {
  const call = async (tool: string, args = {}) =>
    textOf(await agent.result(`browser_${tool}`, { sandbox, ...args }));
  const refusal = (tool: string, args = {}) => agent.refusal(`browser_${tool}`, { sandbox, ...args });
  const ref = async (element: string) => ({
    ref:
      new RegExp(`${element} \\[ref=(.*?)\\]`).exec(await call("tree", { interactive: true }))?.[1] ??
      `no ${element}`,
  });
  return { call, refusal, ref };
}

for (const [transport, target, sdk] of [
  ["stdio", stdio, "Python"],
  ["http", http, "TypeScript"],
] as const)
  test(`over ${transport}, an agent fills in a form without a screenshot`, async ({
    agent,
    server,
    sandbox,
  }) => {
    const browser = await agent(target(server, "browser"), sdk);
    const { call, refusal, ref } = toolsOf(browser, sandbox);
    expect(await refusal("text")).toMatch(/no page open/);
    expect(await call("navigate", { url: "localhost:8400" })).toContain(
      '"Order & pay" http://localhost:8400/',
    );
    const tree = await call("tree");
    expect(tree).toMatch(/heading "Order" \[ref=\w+-\d+\] level="1"/);
    expect(tree).toContain(String.raw`text "Say \"hi\" [ref=0-1]"`);
    expect(tree).not.toContain("hunter22");
    const messages = await call("console");
    for (const line of ["warning: careful 42", "error: Uncaught Error: broken", "missing.json"])
      expect(messages).toContain(line);
    expect(await call("network")).toMatch(/200 navigation .*8400\/$/m);

    await call("upload", { ...(await ref('button "Attach"')), paths: ["note.txt"] });
    await expect.poll(() => call("text")).toContain("attached contents");
    await call("fill", { ...(await ref('combobox "Size"')), value: "Large" });
    await call("fill", { ...(await ref('checkbox "Gift"')), value: "true" });
    await call("fill", { ...(await ref('Date "Day"')), value: "2030-01-31" });
    for (const frame of ["near", "far"]) {
      await call("click", await ref(`button "Frame ${frame}"`));
      await call("fill", { ...(await ref(`textbox "Field ${frame}"`)), value: `in ${frame}` });
      expect(await call("tree")).toMatch(new RegExp(`"Frame ${frame} clicked".*value="in ${frame}"`, "s"));
    }
    await sandbox.sh("sed -i 's/<button disabled>/<button>/' site/index.html");
    const name = await ref('textbox "Name"');
    await call("navigate", { url: "localhost:8400/?again", new_tab: true });
    await sandbox.sh("sed -i 's/<button>Pay/<button disabled>Pay/' site/index.html");
    expect(await refusal("click", name)).toMatch(/stale/);
    expect(
      await call("fill", { ...(await ref('textbox "Name"')), value: "Jörg 🦀", submit: true }),
    ).toContain("done.html?name=J%C3%B6rg+%F0%9F%A6%80&size=s&day=");
    expect(await call("navigate", { url: "back" })).toMatch(/\(in front\).*\?again/);

    const [front, other] = [...(await call("tabs")).matchAll(/^Tab (\w+)/gm)].map(([, id]) => id);
    await call("tabs", { switch_to: other });
    expect(await call("tabs", { close: front })).toMatch(
      new RegExp(`^Tab ${other ?? ""} \\(in front\\).*\n$`),
    );
    expect(await call("tree")).toMatch(
      /combobox "Size" \S+ value="Large".*checkbox "Gift" \S+ .*checked.*value="2030-01-31"/s,
    );
    browser.expectAllUsed(9);
    const timeline = await server.pols(["events", sandbox.name]);
    expect(timeline).toContain('fill input "Name" with 6 characters');
    expect(timeline).not.toContain("Jörg");
  });

test("navigating waits for its own page, in a browser or a tab that has only just opened", async ({
  agent,
  server,
  sandbox,
}) => {
  const { call } = toolsOf(await agent(http(server, "browser")), sandbox);
  for (let round = 0; round < 4; round++) {
    for (const new_tab of [false, true])
      expect(await call("navigate", { url: `localhost:8400/?${String(new_tab)}`, new_tab })).toContain(
        `(in front): "Order & pay" http://localhost:8400/?${String(new_tab)}`,
      );
    await closeBrowser(sandbox);
  }
});

test("what cannot be done in a page is refused with the cause", async ({ agent, server, sandbox }) => {
  const { call, refusal, ref } = toolsOf(await agent(http(server, "browser")), sandbox);
  expect(await call("navigate", { url: "localhost:8401" })).toContain("ERR_CONNECTION_REFUSED");
  await call("navigate", { url: "localhost:8400" });
  const removable = await ref('button "Remove me"');
  expect(await call("click", removable)).toContain('"Really?", and the answer was Cancel');
  await call("click", { ...removable, confirm: true });
  const cases: [string, object, RegExp][] = [
    ["click", removable, /stale/],
    ["click", { ref: "nonsense" }, /stale or unknown/],
    ["click", await ref('button "Pay"'), /"Pay" is disabled/],
    ["click", await ref('button "Beneath"'), /covered by a span/],
    ["fill", { ...(await ref('button "Attach"')), value: "x" }, /takes no text/],
    ["fill", { ...(await ref('combobox "Size"')), value: "Huge" }, /\["Small","Large"\]/],
    ["fill", { ...(await ref('Date "Day"')), value: "tomorrow" }, /2030-01-31/],
    ["upload", { ...(await ref('button "Attach"')), paths: ["none.txt"] }, /none\.txt/],
    ["upload", { ...(await ref('button "Attach"')), paths: ["note.txt", "note.txt"] }, /takes one file/],
    ["navigate", { url: "forward" }, /no page in that direction/],
    ["tabs", { switch_to: "none" }, /no tab/],
  ];
  for (const [tool, args, cause] of cases) expect.soft(await refusal(tool, args)).toMatch(cause);
  const name = await ref('textbox "Name"');
  await call("navigate", { url: "reload" });
  expect(await refusal("fill", { ...name, value: "x" })).toMatch(/stale/);

  await sandbox.sh("seq 20000 >site/long.txt");
  await server.pols(["browser", "go", sandbox.name, "localhost:8400/long.txt"]);
  expect(await call("text")).toContain("The rest starts at offset 50000.");
  expect(await server.pols(["browser", "text", sandbox.name, "--offset", "100000"])).toMatch(/\n20000\n$/);
});
