import { defineTask, serverTools, z } from "rollgym";

export default ({ url = "http://127.0.0.1:8787" }: { url?: string }) =>
  defineTask({
    name: "server-tools-stock",
    data: {
      test: [
        { part: "bolts", count: 120 },
        { part: "hinges", count: 0 },
        { part: "washers", count: 37 },
      ],
    },
    example: z.object({ part: z.string(), count: z.number() }),
    prompt: ({ part }) => `How many ${part} are in stock? Answer with the number alone.`,
    toolSources: [
      serverTools([
        {
          name: "count_stock",
          description: "How many of a part are in the warehouse.",
          parameters: { type: "object", properties: { part: { type: "string" } }, required: ["part"] },
          server_url: `${url}/count_stock`,
        },
      ]),
    ],
    scorers: { correct: ({ example, rollout }) => rollout.answer === String(example.count) },
  });
