import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { readRun } from "../../src/runs/folder.js";
import { readGroups } from "../../src/runs/read.js";
import { cli, cliJson } from "../support/cli.js";
import { tempFolder } from "../support/folders.js";
import { openaiStub } from "../support/openai-stub.js";
import { describeShared, shared } from "../support/shared.js";
import { cancel, dataFolder, sourceTask } from "./support.js";

const small = ["--set", `data=${dataFolder()}`];
const membersOf = (cwd: string, run: string) =>
  [...readGroups(readRun(join(cwd, ".rollgym/runs", run)), "eval")].flatMap((group) => group.members);

describe("eval", () => {
  it("talks to a simulated customer, who alone knows the scenario", async () => {
    const { env, requests } = await openaiStub(({ model, messages }) => {
      const last = messages.at(-1);
      if (model === "agent") {
        return last.role === "tool" ? "Sent." : [{ tool: "send_certificate", input: { user_id: "c1", amount: 50 } }];
      }
      return JSON.stringify(messages).includes("Sent.") ? "END_CONVERSATION" : "I would like a certificate.";
    });
    const args = ["eval", "tau2/airline", ...small, "--model", "agent", "--user", "customer", "--limit", "1"];
    const result = await cliJson([...args, "--set", "persona=You are in a hurry."], { cwd: tempFolder(), env });
    expect(result.scores.correct.mean).toBe(1);
    const seenBy = (name: string) => JSON.stringify(requests.filter(({ model }) => model === name));
    expect(seenBy("customer")).toMatch(/^(?=.*You are in a hurry)(?=.*You have request certificate)/);
    expect(seenBy("agent")).toContain("Never cancel without a reason.");
    expect(seenBy("agent")).not.toContain("You have request");
  });

  it.each([
    [["tau2/airline"], "--user <model>, or --set user=scripted"],
    [["tau2/retail", "--set", "user=scripted"], "Example price: its assertions need a judge"],
  ])("refuses %j before any model is called", async (args, message) => {
    const { env, requests } = await openaiStub(() => "Hello.");
    const { status, stderr } = await cli(["eval", ...args, ...small, "--model", "agent"], { cwd: tempFolder(), env });
    expect([status, stderr, requests]).toEqual([2, expect.stringContaining(message), []]);
  });
});

describe("score --import", () => {
  const tasks = [sourceTask("1", { actions: [cancel] })];
  const simulation = (termination_reason: string) => ({
    task_id: 1,
    termination_reason,
    messages: [
      { role: "user", content: "Please cancel." },
      {
        role: "assistant",
        content: null,
        tool_calls: [
          { id: "same", name: "invented" },
          { id: "same", ...cancel },
        ],
      },
      { role: "tool", content: "Error: no such tool" },
      { role: "tool", content: "{}" },
      { role: "assistant", content: "Done." },
    ],
  });
  const importing = (cwd: string, path: string) =>
    cli(["score", "tau2/airline", "--import", path, ...small, "--json"], { cwd });

  it("scores the agent's failures, leaves out tau2's own, and reports outputs that differ", async () => {
    const endings = ["user_stop", "max_steps", "infrastructure_error"];
    const files = endings.map((ending, index) => [
      `saved/simulations/${index}.json`,
      JSON.stringify(simulation(ending)),
    ]);
    const cwd = tempFolder({ "saved/results.json": JSON.stringify({ tasks }), ...Object.fromEntries(files) });
    const { stdout, stderr } = await importing(cwd, "saved");
    const result = JSON.parse(stdout);
    expect(result).toMatchObject({ examples: 1, rollouts: 3, scores: { correct: { mean: 0.5, missing: 1 } } });
    expect(stderr).toContain("6 of 6 recorded tool outputs came out differently (cancel_reservation, invented)");
    expect(membersOf(cwd, result.run)[0].rollout.messages[3].content).toBe("{}");
  });

  it.each([
    [{ info: { environment_info: { domain_name: "retail" } } }, "Name tau2/retail."],
    [{ tasks: [], simulations: [simulation("user_stop")] }, "task 1, which is not among its tasks"],
    [{ tasks, simulations: [simulation("bored")] }, "At simulations.0.termination_reason"],
  ])("refuses file %#", async (content, message) => {
    const { status, stderr } = await importing(tempFolder({ "r.json": JSON.stringify(content) }), "r.json");
    expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
  });
});

describeShared("the recorded gpt-4.1 runs", () => {
  const airline = {
    "wrong write: send_certificate": ["2"],
    "wrong write: update_reservation_flights": ["22"],
    "wrong write: book_reservation": ["24", "25", "35"],
    "extra write: cancel_reservation": ["26", "37", "48"],
    "missing write: update_reservation_flights": ["32"],
    "missing write: cancel_reservation": ["44"],
  };
  const retail = {
    "wrong write: return_delivered_order_items": ["55"],
    "wrong write: modify_pending_order_items": ["79"],
    "extra write: cancel_pending_order": ["36"],
    "extra write: modify_pending_order_items": ["62"],
    "missing write: modify_pending_order_items": ["86"],
    "missing write: modify_pending_order_address": ["101"],
  };

  it.each([
    ["airline", 148, airline],
    ["retail", 299, retail],
  ])(
    "%s: every reward is reproduced without being read, and every failure has a cause",
    async (domain, outputs, causes) => {
      const recording = JSON.parse(readFileSync(shared("tau2", "recorded", `gpt41_${domain}.json`), "utf8"));
      const rewards = Object.fromEntries(recording.simulations.map((run) => [run.task_id, run.reward_info.reward]));
      for (const [index, run] of recording.simulations.entries()) {
        run.reward_info = index % 2 ? undefined : { reward: 1 - run.reward_info.reward };
      }
      const cwd = tempFolder({ "r.json": JSON.stringify(recording) });
      const args = ["score", `tau2/${domain}`, "--import", "r.json", "--set", `data=${shared("tau2")}`];
      const result = await cliJson(args, { cwd });
      expect(result).toMatchObject({ model: "gpt-4.1", replayed: { outputs, different: 0 } });

      const members = membersOf(cwd, result.run);
      expect(
        Object.fromEntries(members.map(({ rollout, scores }) => [rollout.exampleId, scores.reward.value])),
      ).toEqual(rewards);
      const found = members.flatMap(({ rollout, cause }) => (cause ? [`${rollout.exampleId} ${cause.name}`] : []));
      expect(found.sort()).toEqual(
        Object.entries(causes)
          .flatMap(([name, ids]) => ids.map((id) => `${id} ${name}`))
          .sort(),
      );
    },
  );
});
