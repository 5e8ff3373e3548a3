import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { cliJson } from "../support/cli.js";
import { tempFolder } from "../support/folders.js";
import { describeShared, shared } from "../support/shared.js";
import { codeBlocks, commandsIn, hostedModels, toolSandboxServer } from "./support.js";

describeShared("the paper's eight runs", () => {
  it("go through from the commands in the docs", async () => {
    const cwd = tempFolder();
    cpSync(shared("ted/datasets"), join(cwd, "paper_experiments/datasets"), { recursive: true });
    cpSync(shared("tau2/airline"), join(cwd, "agent_runners/tau2-bench/data/tau2/domains/airline"), {
      recursive: true,
    });
    const models = await hostedModels({
      // The non-expert needs a turn more to get to the point.
      user: (said, { messages }) =>
        [...(messages[0].content.includes("new to this") ? ["Hi."] : []), "Do it. END_CONVERSATION"][said],
      agent: (messages) =>
        messages.at(-1).content === "Do it." ? [{ tool: "list_all_airports", input: {} }] : "Well?",
      judge: ({ conversation }) => /Do it.*"role":"tool"/s.test(conversation),
    });
    const sandbox = await toolSandboxServer();

    const sizes = [];
    for (const args of commandsIn(codeBlocks("from-ted.md", "The paper's eight runs")[0])) {
      const at = args.indexOf("--n-trials") + 1;
      if (!process.env.ROLLGYM_TED_FULL) args[at] = "2";
      const isSandbox = args.includes("toolsandbox");
      const { rows } = await cliJson(args, {
        cwd,
        env: { ...models.env, SERVER_ENDPOINT: isSandbox ? sandbox.url : "" },
      });
      models.requests.length = 0;
      for (const { folder, persona, examples } of rows) {
        const read = (name: string) => JSON.parse(readFileSync(join(folder, name), "utf8"));
        const auc = persona === "expert" ? 1 : isSandbox ? 0.9286 : 0.9643;
        expect(read("aggregate_metrics_results.json")).toMatchObject({
          user_proxy_persona: persona,
          summary: { successful: examples * Number(args[at]), failed: 0 },
          metrics: { auc_score: { avg_max: auc }, "pass^k": { k: Number(args[at]), avg: 1, count: examples } },
        });
        expect(read(`trial_${args[at]}_results.json`).samples).toHaveLength(examples);
        sizes.push(examples);
      }
    }
    expect(sizes).toEqual([5, 5, 16, 16, 21, 21, 37, 37]);
  });
});
