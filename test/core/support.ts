import { defineTask, evaluate, loadRun, type Model, type Reply } from "../../src/index.js";

type Step = string | [name: string, args: string][] | Error | Partial<Reply>;

/** A model that gives these replies in turn, and repeats the last. */
export function replying(...steps: Step[]): Model {
  return {
    id: "fake",
    open() {
      let turn = 0;
      return async () => {
        const step = steps[Math.min(turn++, steps.length - 1)];
        if (step instanceof Error) throw step;
        const reply = {
          message: { role: "assistant", content: typeof step === "string" ? step : "" },
          finish: "stop",
          usage: { inputTokens: 5, outputTokens: 10 },
          latencyMs: 1,
        } as Reply;
        if (!Array.isArray(step)) return typeof step === "string" ? reply : { ...reply, ...step };
        reply.message.toolCalls = step.map(([name, args], index) => ({
          id: `${turn}.${index}`,
          name,
          arguments: args,
        }));
        return reply;
      };
    },
  };
}

export const simpleTask = (fields: object = {}) =>
  defineTask({
    name: "simple",
    data: { test: [{ id: "1", question: "What is 6 x 7?", answer: "42" }] },
    prompt: (example) => String(example.question),
    scorers: { correct: ({ example, rollout }) => rollout.answer === example.answer },
    ...fields,
  });

/** Evaluates one example, and reads its rollout back from disk. */
export async function once(fields: object, model: Model) {
  const result = await evaluate({ task: simpleTask(fields), model });
  const [group] = loadRun(result.run).groups();
  return { result, ...group.members[0] };
}
