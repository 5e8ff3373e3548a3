import { fileURLToPath } from "node:url";
import { defineTask, mcpTools, z } from "rollgym";

const server = fileURLToPath(new URL("server.mjs", import.meta.url));

export default defineTask({
  name: "mcp-stock",
  data: {
    test: [
      { part: "bolts", count: 120 },
      { part: "hinges", count: 0 },
      { part: "washers", count: 37 },
    ],
  },
  example: z.object({ part: z.string(), count: z.number() }),
  prompt: ({ part }) => `How many ${part} are in stock? Answer with the number alone.`,
  // This server only reads, so the rollouts can share it. Over HTTP: mcpTools({ url, headers }).
  toolSources: [mcpTools({ command: process.execPath, args: [server] }, { shared: true })],
  scorers: { correct: ({ example, rollout }) => rollout.answer === String(example.count) },
});
