// What pols adds to the start of a coding agent, and to each of its steps.
import { setTimeout as sleep } from "node:timers/promises";
import { bindModelKeys, startModels } from "../../end2end/support/models.ts";
import { cliOf, type Lab, NO_POOL } from "../support/lab.ts";
import { SETTLE_MILLIS, settled } from "../support/pair.ts";
import type { Result } from "../support/report.ts";
import { bash } from "../support/shell.ts";
import { byTurns, millis } from "../support/turns.ts";

/** Each answers the agent's first-run questions, and then starts it without pols's hooks or its MCP server. */
const BY_HAND = {
  claude: {
    prepare: `echo '{"skipDangerousModePermissionPrompt": true}' | install -D /dev/stdin .claude/settings.json
      jq -n '{hasCompletedOnboarding: true, projects: {"/home/user": {hasTrustDialogAccepted: true}},
        customApiKeyResponses: {approved: [env.ANTHROPIC_API_KEY[-20:]]}}' >.claude.json`,
    command: "claude --dangerously-skip-permissions Hello",
  },
  codex: {
    prepare: `printf '%s\\n' 'model_provider = "own"' 'projects."/home/user".trust_level = "trusted"' '[model_providers.own]' \
      'name = "OpenAI"' 'base_url = "https://api.openai.com/v1"' 'env_key = "OPENAI_API_KEY"' |
      install -D /dev/stdin .codex/config.toml`,
    command: "codex --no-daemon --dangerously-bypass-approvals-and-sandbox Hello",
  },
};

/** Runs both hooks of a command as an agent does, through a shell, and prints how long each took. */
const HOOKS = `
import json, subprocess, time
for number in range(100):
    call = {"tool_name": "Bash", "tool_use_id": str(number), "tool_input": {"command": "make test"}, "cwd": "/home/user"}
    for event in ["PreToolUse", "PostToolUse"]:
        time.sleep(0.25)
        began = time.perf_counter()
        command = f"/run/pols/bin/pols-guest hook claude {event} $PPID || exit 2"
        subprocess.run(["sh", "-c", command], input=json.dumps(call).encode(), check=True)
        print((time.perf_counter() - began) * 1000)`;

export async function agents(lab: Lab): Promise<Result[]> {
  const models = await startModels({});
  lab.defer(models.close);
  const server = await lab.server(...NO_POOL, ...models.flags);
  await bindModelKeys(server);
  const variables = { ...cliOf(server), HOOKS };
  const toFirstRequest = async (start: () => Promise<unknown>) => {
    await sleep(SETTLE_MILLIS);
    const took = await millis(() => Promise.all([models.nextRequest(), start()]));
    await bash("pols rm bench --yes", variables);
    return took;
  };

  const results: Result[] = [];
  for (const [kind, { prepare, command }] of Object.entries(BY_HAND)) {
    const { samples, byHand } = await byTurns(11, {
      samples: () =>
        toFirstRequest(() => bash(`pols agent start ${kind} --name bench --detach Hello`, variables)),
      byHand: async () => {
        const create = await settled(
          "pols new bench --secret ANTHROPIC_API_KEY --secret OPENAI_API_KEY &>/dev/null && pols exec bench -- echo hello",
          variables,
        );
        // A terminal of pols answers the agent's queries, as a person's does.
        await bash('pols exec bench -- sh -c "$PREPARE"', {
          ...variables,
          PREPARE: `${prepare}\necho 'exec ${command}' >.bash_profile`,
        });
        const terminals = `${server.url}/api/v1/sandboxes/bench/terminals`;
        return (
          create +
          (await toFirstRequest(() =>
            bash(`curl -fsS -X POST --oauth2-bearer $POLS_API_KEY ${terminals}`, variables),
          ))
        );
      },
    });
    const peer = { name: "a cold create, and its own start", samples: byHand };
    results.push({
      work: `\`pols agent start ${kind}\` to its first model request`,
      unit: "ms",
      samples,
      peer,
      target: { most: 1 },
    });
  }

  await server.sql("UPDATE orgs SET tool_rules = 'deny command git push *'");
  await bash("pols agent start claude --name bench Hello", variables);
  await sleep(5000);
  const times = (await bash('pols exec bench -- python3 -c "$HOOKS"', variables)).split("\n").map(Number);
  const hook = (work: string, place: number): Result => ({
    work,
    unit: "ms",
    samples: times.filter((_, index) => index % 2 === place),
    target: { most: 10 },
  });
  return [
    ...results,
    hook("An agent's hook before a command, with a rule to judge", 0),
    hook("Its hook after the command", 1),
  ];
}
