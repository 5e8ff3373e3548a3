import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { jsonl, tempFolder } from "../support/folders.js";
import type { StubRequest } from "../support/openai-stub.js";

export const ORDERS_TASK = `import { defineTask, tool, z } from "rollgym";
import { statusOf } from "./shop.js";

export default defineTask({
  name: "orders",
  data: { test: "data/orders_test.jsonl" },
  example: z.object({ question: z.string(), answer: z.string() }),
  prompt: (example) => [{ role: "user", content: example.question }],
  tools: {
    find_order: tool({
      description: "Look an order up by its id.",
      input: z.object({ id: z.string() }),
      run: ({ id }) => statusOf(id),
    }),
  },
  scorers: { correct: ({ example, rollout }) => rollout.answer === example.answer },
  reward: { correct: 1 },
  maxTurns: 6,
});
`;

/** A task in a subfolder, with no package.json or node_modules. Every fourth reference answer differs from the shop's. */
export const ordersFolder = (count = 8, files = {}) =>
  tempFolder({
    "shop/task.ts": ORDERS_TASK,
    "shop/shop.ts": 'enum Status { Sent = "sent" }\nexport const statusOf = (_id: string): string => Status.Sent;\n',
    "shop/data/orders_test.jsonl": jsonl(
      Array.from({ length: count }, (_, id) => ({ id: `o${id}`, question: `${id}`, answer: id % 4 ? "sent" : "lost" })),
    ),
    ...files,
  });

export function ordersAgent({ messages }: StubRequest) {
  const last = messages.at(-1);
  return last.role === "tool" ? last.content : [{ tool: "find_order", input: { id: last.content } }];
}

export const onlyRun = (cwd: string) => join(cwd, ".rollgym/runs", readdirSync(join(cwd, ".rollgym/runs"))[0]);

export const linesOf = (run: string, file: string) =>
  readFileSync(join(run, file), "utf8")
    .split("\n")
    .filter(Boolean)
    .map((line) => JSON.parse(line));
