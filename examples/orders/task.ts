import { defineTask, tool, z } from "rollgym";
import orders from "./orders.json" with { type: "json" };

export default defineTask({
  name: "orders",
  data: { train: "data/orders_train.jsonl", test: "data/orders_test.jsonl" },
  example: z.object({ question: z.string(), answer: z.string() }),
  prompt: (example) => [
    {
      role: "system",
      content: "Look the order up. Reply with the status or the city that was asked for, and nothing else.",
    },
    { role: "user", content: example.question },
  ],
  tools: {
    find_order: tool({
      description: "Look an order up by its id.",
      input: z.object({ id: z.string() }),
      run: ({ id }) => orders.find((order) => order.id === id) ?? `There is no order ${id}.`,
    }),
  },
  scorers: {
    correct: ({ example, rollout }) =>
      rollout.answer?.toLowerCase().replace(/\.$/, "") === example.answer.toLowerCase(),
  },
  // A known success. `audit` holds cheats against it, and `train` begins by imitating it.
  solve: ({ example, turn }) => (turn === 0 ? lookUp(example.question) : example.answer),
  demonstrate: ({ example, turn }) => (turn === 0 ? lookUp(example.question) : example.answer),
  maxTurns: 3,
});

const lookUp = (question: string) => ({ tool: "find_order", input: { id: /A\d+/.exec(question)?.[0] } });
