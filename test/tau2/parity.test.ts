import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { runToolCalls } from "../../src/core/tool.js";
import { tau2Environment } from "../../src/tasks/tau2/environment.js";
import { targetOf } from "../../src/tasks/tau2/world.js";
import { describeShared, shared } from "../support/shared.js";

const read = (name: string) => JSON.parse(readFileSync(shared("tau2", name), "utf8"));

describeShared("tau2's own results", () => {
  for (const [domain, tasks, outputs] of [
    ["airline", 50, 148],
    ["retail", 114, 299],
  ] as const) {
    let loaded: ReturnType<typeof tau2Environment>;
    const environment = () => (loaded ??= tau2Environment({ domain, data: shared("tau2") }));

    it(`${domain}: the reference actions reach all ${tasks} gold states`, async () => {
      const gold = read("gold_states.json")[domain].tasks;
      expect(gold).toHaveLength(tasks);
      for (const { id, evaluation_criteria } of read(`${domain}/tasks.json`)) {
        const { actions } = evaluation_criteria;
        const { changed, failed_actions } = gold.find((task) => task.task_id === id);
        const target = targetOf(domain, await environment().setup(), actions);
        const records = Object.entries(changed).flatMap(([table, items]) =>
          Object.entries(items).map(([key, item]) => [`${table}/${key}`, item]),
        );
        expect(target.changed, `task ${id}`).toEqual(Object.fromEntries(records));
        expect(target.failed.map(({ index }) => actions[index].action_id)).toEqual(
          failed_actions.map((action) => action.action_id),
        );
      }
    });

    it(`${domain}: all ${outputs} recorded tool outputs come out byte for byte`, async () => {
      let compared = 0;
      for (const { messages } of read(`recorded/gpt41_${domain}.json`).simulations) {
        const tools = environment().tools({ state: await environment().setup() });
        const calls = messages
          .flatMap((message) => message.tool_calls ?? [])
          .map((call) => ({ ...call, arguments: JSON.stringify(call.arguments) }));
        const results = await runToolCalls(tools, calls, new AbortController().signal);
        expect(results.map(({ message }) => message.content)).toEqual(
          messages.filter((message) => message.role === "tool").map((message) => message.content),
        );
        compared += results.length;
      }
      expect(compared).toBe(outputs);
    });
  }
});
